#include "ops/kernels/self_check.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include "core/error.h"
#include "ops/kernels/trial.h"

namespace burnish {
namespace {

using self_check::Results;
using self_check::Trial;

struct Part {
  const char* name;
  Results (Trial::*run)();
  bool depends_on_shapes = false;
  bool multiplies = false;
};

constexpr std::array<Part, kernel_parts> tried_parts = {
    {{"products", &Trial::products, false, true},
     {"quantised products", &Trial::quantized_products, false, true},
     {"grouped products", &Trial::grouped_products, false, true},
     {"stacked experts", &Trial::stacked_experts, true, true},
     {"adapters", &Trial::adapters, true, true},
     {"norms", &Trial::norms, true},
     {"RoPE", &Trial::rotation},
     {"SwiGLU and GeGLU", &Trial::glu},
     {"dropout", &Trial::dropout},
     {"attention", &Trial::attention, true, true},
     {"recurrent layers", &Trial::recurrent, true},
     {"decoding graphs", &Trial::graphs, false, true},
     {"log-probs", &Trial::scores, true},
     {"sampling", &Trial::draws},
     {"AdamW", &Trial::adamw},
     {"sum of squares", &Trial::sum_of_squares}}};

/// A few units in the last place of a result of this type.
double bound_for(DType type) { return type == at::kBFloat16 ? 0x1p-5 : type == at::kHalf ? 0x1p-8 : 1e-4; }

void compare(const Results& found, const Results& wanted, DType factors, KernelCheck& check) {
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (found[i].sizes() != wanted[i].sizes() || found[i].dtype() != wanted[i].dtype()) {
      check.fault = "gives a result of another shape or type than its plain twin";
      return;
    }
    const Tensor expected = wanted[i].cpu().to(at::kDouble);
    const auto error = ((found[i].cpu().to(at::kDouble) - expected).abs().max() / expected.abs().max())
                           .nan_to_num(INFINITY)
                           .item<double>();
    check.error = std::max(check.error, error);
    if (error > std::max(bound_for(wanted[i].scalar_type()), bound_for(factors)))
      check.fault = fmt::format("differs from its plain twin by {:.1e}", check.error);
  }
}

std::string first_line_of(const std::exception& error) {
  const std::string_view text = error.what();
  return std::string(text.substr(0, text.find('\n')));
}

}  // namespace

std::vector<KernelCheck> check_kernels(const Kernels& fast, at::Device device, DType dtype, const KernelShapes* shapes,
                                       DType factors) {
  std::vector<KernelCheck> checks;
  for (const auto& [name, run, depends_on_shapes, multiplies] : tried_parts) {
    KernelCheck& check = checks.emplace_back(KernelCheck{name});
    if (shapes != nullptr && !depends_on_shapes) continue;
    const Results wanted = std::invoke(run, Trial(plain_kernels(), device, dtype, shapes));
    try {
      compare(std::invoke(run, Trial(fast, device, dtype, shapes)), wanted, multiplies ? factors : at::kFloat, check);
    } catch (const std::exception& error) {
      check.fault = "fails: " + first_line_of(error);
    }
    if (check.fault.empty()) continue;
    try {
      std::ignore = wanted[0].cpu();
    } catch (const std::exception&) {
      throw Error(fmt::format("the kernel for {} {}, and has left the device unusable.", name, check.fault),
                  "Pass --kernels plain, and report this with the output of `burnish doctor`.");
    }
  }
  return checks;
}

}  // namespace burnish
