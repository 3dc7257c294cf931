#include "ops/self_check.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <ATen/CPUGeneratorImpl.h>
#include <fmt/format.h>

#include "core/error.h"

namespace burnish {
namespace {

using Results = std::vector<Tensor>;

/// Gives the same inputs whenever it is made anew. Their sizes divide by nothing, unless a kernel needs them to.
class Trial {
 public:
  Trial(const Kernels& kernels, at::Device device, DType dtype) : kernels_(kernels), device_(device), dtype_(dtype) {}

  Results products() {
    const Tensor x = activations({37, 67});
    const Tensor out = activations({37, 45});
    kernels_.multiply(out, {{x, activations({45, 67}).t()}, {activations({37, 8}), activations({8, 45})}},
                      Into::overwrite);
    const Tensor gradient = floats({45, 67});
    kernels_.multiply(gradient, {{activations({37, 45}).t(), x}}, Into::add);
    const Tensor row = floats({1, 67});
    kernels_.multiply(row, {{activations({1, 37}), x}}, Into::add);
    return {out, gradient, row};
  }

  Results quantized_products() {
    constexpr int64_t rows = 45;
    constexpr int64_t columns = 67;
    const Quantized four{integers(256, {(rows * columns + 1) / 2}, at::kByte),
                         floats({16}),
                         floats({rows * columns / 64 + 1}),
                         64,
                         rows,
                         columns};
    const Quantized eight{integers(255, {rows * columns}, at::kLong).sub(127).to(at::kChar),
                          {},
                          floats({rows}) / 64,
                          columns,
                          rows,
                          columns};
    Results results;
    for (const Matrix& b : {Matrix(four, true), Matrix(four, false), Matrix(eight, true)}) {
      kernels_.multiply(results.emplace_back(activations({13, b.size(1)})), {{activations({13, b.size(0)}), b}},
                        Into::overwrite);
    }
    return results;
  }

  Results grouped_products() {
    Results results;
    for (const bool transposes : {true, false}) {
      std::vector<Multiplication> all;
      for (const int64_t rows : {1, 37, 150}) {
        const Product base{activations({rows, 72}), transposes ? activations({40, 72}).t() : activations({72, 40})};
        all.push_back({results.emplace_back(activations({rows, 40})),
                       {base, {activations({rows, 8}), activations({8, 40})}},
                       rows == 37 ? Into::add : Into::overwrite});
      }
      kernels_.multiply_each(all);
    }
    return results;
  }

  Results norms() {
    Results results;
    for (const auto& [width, centred] : {std::pair<int64_t, bool>{37, true}, {1531, false}}) {
      const Tensor x = activations({67, width}) + 0.5;
      const Tensor gain = activations({width});
      results.push_back(kernels_.normalize(x, gain, centred ? activations({width}) : Tensor(), {1e-5, centred}));
      const Tensor gain_gradient = results.emplace_back(floats({width}));
      results.push_back(kernels_.normalize_backward(activations({67, width}), x, gain, {1e-5, centred}, gain_gradient));
    }
    return results;
  }

  Results rotation() {
    const Tensor angles_TJ = floats({37, 11});
    return {kernels_.rotate(activations({37, 3, 22}), angles_TJ.cos(), angles_TJ.sin())};
  }

  Results swiglu() {
    const Tensor gate = activations({37, 67}) * 4;
    const Tensor up = activations({37, 67});
    const auto [grad_gate, grad_up] = kernels_.swiglu_backward(activations({37, 67}), gate, up);
    return {kernels_.swiglu(gate, up), grad_gate, grad_up};
  }

  Results dropout() {
    const Tensor keys_T = integers(int64_t{1} << 32, {37}, at::kLong);
    return {kernels_.drop(activations({37, 67}), keys_T, {.rate = 0.3, .site = 7})};
  }

  Results attention() {
    const Run prefix{0, 70, 0};
    const auto after = [&](Run own) { return AttentionSpan{own, {prefix, own}}; };
    const std::vector<AttentionSpan> apart = {{prefix, {prefix}}, {{70, 71, 0}, {{70, 71, 0}}}};
    const std::vector<AttentionSpan> sharing = {{prefix, {prefix}}, after({70, 3, 70}), after({73, 68, 70})};
    const std::vector<AttentionSpan> decoding = {{{0, 1, 68}, {{64, 64, 0}, {0, 5, 64}}}, {{1, 1, 8}, {{128, 9, 0}}}};
    Results results;
    const auto run = [&](const std::vector<AttentionSpan>& spans, Visibility visibility) {
      const int64_t queries = spans.back().queries.row + spans.back().queries.length;
      const Tensor q_THK = activations({queries, 4, 64});
      const Tensor k_LGK = activations({141, 2, 64});
      const AttentionInputs inputs{q_THK, k_LGK, activations({141, 2, 64}), spans, {0.15, visibility}};
      const Attended attended = kernels_.attend(inputs);
      results.push_back(attended.out_THK);
      if (&spans == &decoding) return;
      const auto [dq, dk, dv] = kernels_.attend_backward(activations(q_THK.sizes()), inputs, attended);
      results.insert(results.end(), {dq, dk, dv});
    };
    run(apart, {});
    run(apart, {.causal = false});
    run(sharing, {});
    run(sharing, {.window = 5});
    run(decoding, {});
    run(decoding, {.window = 5});
    return results;
  }

  Results scores() {
    const Tensor logits_NV = activations({13, 5003}) * 3;
    const Tensor targets_N = integers(5003, {13}, at::kLong);
    const TokenScores scores = kernels_.score(logits_NV, targets_N, floats({13}));
    return {scores.log_probs_N,   scores.entropy_N,    scores.top_tokens_N,
            scores.mean_logits_N, scores.collisions_N, logits_NV};
  }

  Results adamw() {
    Results state = {floats({1531}), floats({1531}), floats({1531}).square()};
    kernels_.adamw(state[0], floats({1531}), state[1], state[2],
                   {.learning_rate = 0.5, .beta2 = 0.8, .weight_decay = 0.1, .number = 3, .gradient_scale = 0.7});
    return state;
  }

  Results sum_of_squares() { return {kernels_.sum_of_squares(floats({20011}))}; }

 private:
  Tensor floats(at::IntArrayRef shape) { return at::randn(shape, generator_).to(device_); }
  Tensor activations(at::IntArrayRef shape) { return floats(shape).to(dtype_); }
  Tensor integers(int64_t end, at::IntArrayRef shape, DType type) {
    return at::randint(end, shape, generator_, type).to(device_);
  }

  const Kernels& kernels_;
  at::Device device_;
  DType dtype_;
  at::Generator generator_ = at::detail::createCPUGenerator(0);
};

struct Part {
  const char* name;
  Results (Trial::*run)();
};

constexpr std::array<Part, kernel_parts> parts = {{{"products", &Trial::products},
                                                   {"quantised products", &Trial::quantized_products},
                                                   {"grouped products", &Trial::grouped_products},
                                                   {"norms", &Trial::norms},
                                                   {"RoPE", &Trial::rotation},
                                                   {"SwiGLU", &Trial::swiglu},
                                                   {"dropout", &Trial::dropout},
                                                   {"attention", &Trial::attention},
                                                   {"log-probs", &Trial::scores},
                                                   {"AdamW", &Trial::adamw},
                                                   {"sum of squares", &Trial::sum_of_squares}}};

/// A few units in the last place of a result of this type.
double bound_for(DType type) { return type == at::kBFloat16 ? 0x1p-5 : type == at::kHalf ? 0x1p-8 : 1e-4; }

void compare(const Results& found, const Results& wanted, KernelCheck& check) {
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
    if (error > bound_for(wanted[i].scalar_type()))
      check.fault = fmt::format("differs from its plain twin by {:.1e}", check.error);
  }
}

std::string first_line_of(const std::exception& error) {
  const std::string_view text = error.what();
  return std::string(text.substr(0, text.find('\n')));
}

}  // namespace

std::vector<KernelCheck> check_kernels(const Kernels& fast, at::Device device, DType dtype) {
  std::vector<KernelCheck> checks;
  for (const auto& [name, run] : parts) {
    KernelCheck& check = checks.emplace_back(KernelCheck{name});
    const Results wanted = std::invoke(run, Trial(plain_kernels(), device, dtype));
    try {
      compare(std::invoke(run, Trial(fast, device, dtype)), wanted, check);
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
