#include "ops/kernels/self_check.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <ATen/CPUGeneratorImpl.h>
#include <fmt/format.h>

#include "core/error.h"
#include "ops/kernels/group_kernels.h"

namespace burnish {
namespace {

using Results = std::vector<Tensor>;

/// Gives the same inputs whenever it is made anew. A GPU has one kernel for widths that divide by 8 and one for the
/// others, so both kinds are here. Other sizes divide by nothing.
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
    Results results;
    for (const int64_t columns : {67, 72}) {
      constexpr int64_t rows = 45;
      const Quantized four = four_bits(rows, columns);
      const Quantized eight{integers(255, {rows * columns}, at::kLong).sub(127).to(at::kChar),
                            {},
                            floats({rows}) / 64,
                            columns,
                            rows,
                            columns};
      const int64_t blocks = rows * columns / 16 + 1;
      Quantized by_bytes = four;
      by_bytes.block = 16;
      by_bytes.scales = integers(256, {blocks}, at::kByte);
      by_bytes.scale_levels = floats({256});
      Quantized with_zeros = four;
      with_zeros.scales = floats({2 * blocks});
      with_zeros.has_zeros = true;
      // Codes 127 and 255 are NaN.
      const Tensor signs = integers(2, {rows * columns}, at::kByte);
      const Quantized fp8{integers(127, {rows * columns}, at::kByte).add(signs, 128),
                          fp8_levels().to(device_),
                          floats({blocks}) / 64,
                          16,
                          rows,
                          columns};
      for (const Matrix& b : {Matrix(four, true), Matrix(four, false), Matrix(eight, true), Matrix(by_bytes, true),
                              Matrix(with_zeros, false), Matrix(fp8, true), Matrix(fp8, false)}) {
        kernels_.multiply(results.emplace_back(activations({13, b.size(1)})), {{activations({13, b.size(0)}), b}},
                          Into::overwrite);
      }
    }
    return results;
  }

  Results grouped_products() {
    Results results;
    const std::array<std::function<Matrix()>, 3> weights = {[&] { return activations({40, 72}).t(); },
                                                            [&] { return activations({72, 40}); },
                                                            [&] { return Matrix(four_bits(40, 72), true); }};
    for (const auto& weight : weights) {
      std::vector<Multiplication> all;
      for (const int64_t rows : {1, 37, 150}) {
        const Product base{activations({rows, 72}), weight()};
        all.push_back({results.emplace_back(activations({rows, 40})),
                       {base, {activations({rows, 8}), activations({8, 40})}},
                       rows == 37 ? Into::add : Into::overwrite});
      }
      kernels_.multiply_each(all);
    }
    return results;
  }

  /// The second of the four groups is empty.
  Results stacked_experts() {
    const GroupKernels& groups =
        kernels_.for_groups(dtype_) != nullptr ? *kernels_.for_groups(dtype_) : plain_group_kernels();
    const Tensor ends_E = at::tensor({1, 1, 38, 301}, at::kInt).to(device_);
    const auto with_room = [&](int64_t width) { return activations({301, width + 24}).narrow(1, 0, width); };
    const Tensor stack_EOI = activations({4, 152, 96}).slice(1, 0, 144).slice(2, 0, 72);
    Quantized packed = four_bits(4 * 144, 72);
    packed.members = 8;
    packed.scales = integers(256, {8 * (72 * 72 / 64)}, at::kByte);
    packed.scale_levels = floats({8 * 256});
    groups.widen(stack_EOI, {&packed, 1}, ends_E);
    stack_EOI[1].zero_();
    const Tensor x_MI = with_room(72);
    groups.sum_rows(x_MI, activations({50, 72}), integers(50, {301, 1}, at::kLong));
    const Tensor wide_MO = groups.multiply(x_MI, stack_EOI.mT(), ends_E);
    const Tensor sums_TO = activations({50, 144});
    groups.sum_rows(sums_TO, wide_MO, integers(301, {50, 6}, at::kLong));

    const Tensor grad_MO = activations({301, 144});
    Results results = {stack_EOI,
                       x_MI,
                       wide_MO,
                       sums_TO,
                       groups.multiply(grad_MO, stack_EOI, ends_E),
                       groups.multiply_across(activations({301, 8}), grad_MO, ends_E),
                       groups.multiply_across(grad_MO, x_MI, ends_E)};
    for (const RowGating& gating : {RowGating{{Activation::gelu_tanh}}, {{.limit = 1.5, .gain = 1.7}, true}}) {
      const Tensor given_MO = activations({301, 144});
      const Tensor shares_M = activations({301});
      groups.glu(results.emplace_back(with_room(72)), given_MO, shares_M, gating);
      const Tensor slopes_MO = results.emplace_back(with_room(144));
      results.push_back(groups.glu_backward(slopes_MO, activations({301, 72}), given_MO, shares_M, gating));
    }
    return results;
  }

  Results norms() {
    Results results;
    for (const auto& [width, centred] :
         {std::pair<int64_t, bool>{37, true}, {1531, false}, {128, false}, {1096, true}}) {
      const NormSettings settings{1e-5, centred, width == 128 || width == 37 ? 1.0F : 0.0F};
      const auto rows = [&] { return activations({67, width}); };
      const Tensor x = rows() + 0.5;
      const Tensor gain = activations({width});
      const Tensor bias = centred ? activations({width}) : Tensor();
      const Tensor gain_gradient = floats({width});
      const auto [sum, normal] = kernels_.add_normalize(x, rows(), gain, bias, settings);
      results.insert(results.end(), {sum, normal, gain_gradient, kernels_.normalize(x, gain, bias, settings),
                                     kernels_.normalize_backward(rows(), x, gain, settings, gain_gradient),
                                     kernels_.add_normalize_backward({rows(), rows()}, x, gain, settings, {})});
    }
    return results;
  }

  Results rotation() {
    Results results;
    for (const auto& [width, pairs] : {std::pair<int64_t, int64_t>{22, 11}, {128, 64}, {128, 48}}) {
      const Tensor angles_TJ = floats({37, pairs});
      const Rotation turn{angles_TJ.cos(), angles_TJ.sin()};
      const Tensor x_THK = activations({37, 3, width});
      const Tensor gain = activations({width});
      results.insert(
          results.end(),
          {kernels_.rotate(x_THK, turn.cos_TJ, turn.sin_TJ), kernels_.normalize_rotate(x_THK, gain, {}, {}, turn),
           kernels_.normalize_rotate_backward(activations(x_THK.sizes()), x_THK, gain, {}, turn)});
    }
    return results;
  }

  Results glu() {
    Results results;
    for (const Activation activation : {Activation::silu, Activation::gelu_tanh}) {
      for (const int64_t width : {67, 72}) {
        const Tensor gate = activations({37, width}) * 4;
        const Tensor up = activations({37, width});
        const auto [grad_gate, grad_up] = kernels_.glu_backward(activations({37, width}), gate, up, activation);
        results.insert(results.end(), {kernels_.glu(gate, up, activation), grad_gate, grad_up});
      }
    }
    return results;
  }

  Results dropout() {
    const Tensor keys_T = integers(int64_t{1} << 32, {37}, at::kLong);
    const auto dropped = [&](int64_t width) {
      return kernels_.drop(activations({37, width}), keys_T, {.rate = 0.3, .site = 7});
    };
    return {dropped(67), dropped(72)};
  }

  Results attention() {
    const Run prefix{0, 70, 0};
    const auto after = [&](Run own) { return AttentionSpan{own, {prefix, own}}; };
    const std::vector<AttentionSpan> apart = {{prefix, {prefix}}, {{70, 71, 0}, {{70, 71, 0}}}};
    const std::vector<AttentionSpan> sharing = {{prefix, {prefix}}, after({70, 3, 70}), after({73, 68, 70})};
    const std::vector<AttentionSpan> decoding = {{{0, 1, 68}, {{64, 64, 0}, {0, 5, 64}}}, {{1, 1, 8}, {{128, 9, 0}}}};
    Results results;
    const auto run = [&](const std::vector<AttentionSpan>& spans, Visibility visibility, int64_t heads = 4,
                         int64_t width = 64, double soft_cap = 0) {
      const int64_t queries = spans.back().queries.row + spans.back().queries.length;
      const Tensor q_THK = activations({queries, heads, width});
      const Tensor k_LGK = activations({141, 2, width});
      const AttentionInputs inputs{q_THK, k_LGK, activations({141, 2, width}), spans, {0.15, visibility, {}, soft_cap}};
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
    run(sharing, {}, 6, 128);
    run(decoding, {});
    run(decoding, {.causal = false}, 10, 128);
    run(decoding, {.window = 5});
    run(sharing, {}, 4, 256);
    run(decoding, {}, 4, 256, 2);
    run(sharing, {}, 4, 256, 2);
    run(apart, {.window = 5}, 6, 64, 2);
    return results;
  }

  Results scores() {
    Results results;
    for (const int64_t width : {5003, 20'008}) {
      const Tensor logits_NV = activations({13, width}) * 3;
      const Tensor targets_N = integers(width, {13}, at::kLong);
      const TokenScores scores = kernels_.score(logits_NV, targets_N, floats({13}));
      results.insert(results.end(), {scores.log_probs_N, scores.entropy_N, scores.top_tokens_N, scores.mean_logits_N,
                                     scores.collisions_N, logits_NV});
    }
    return results;
  }

  Results draws() {
    std::vector<RandomKey> keys(13, RandomKey(0));
    for (size_t i = 0; i < keys.size(); ++i) keys[i] = RandomKey(i);
    std::vector<int32_t> tokens;
    std::vector<float> log_probs;
    for (const int64_t width : {1531, 5000}) {
      for (const DrawSettings& settings : {DrawSettings{}, {0.7}, {1.5, 20}, {1, 0, 0.6}, {1, 50, 0.8, 0.05}}) {
        const Tensor logits_SV = activations({std::ssize(keys), width}) * 2;
        const Tensor adjusted_SV = settings.top_k > 0 ? floats(logits_SV.sizes()) : Tensor();
        for (const auto& [token, log_prob] : kernels_.draw(logits_SV, adjusted_SV, keys, settings)) {
          tokens.push_back(token);
          log_probs.push_back(log_prob);
        }
      }
    }
    return {at::tensor(tokens), at::tensor(log_probs)};
  }

  Results adamw() {
    Results results;
    for (const int64_t step : {1531, 4104}) {
      std::vector<AdamWShard> all;
      for (const int64_t size : {step, int64_t{0}, 5 * step}) {
        const AdamWShard& shard = all.emplace_back(
            AdamWShard{floats({size}), floats({size}), floats({size}), floats({size}).square(), size == step});
        if (size > 0) results.insert(results.end(), {shard.weight, shard.mean, shard.variance});
      }
      kernels_.adamw_each(
          all, {.learning_rate = 0.5, .beta2 = 0.8, .weight_decay = 0.1, .number = 3, .gradient_scale = 0.7});
    }
    return results;
  }

  Results sum_of_squares() {
    return {kernels_.sum_of_squares(floats({20011})),
            kernels_.sum_of_squares_of_all(std::array{floats({20016}), floats({0}), floats({4104})})};
  }

 private:
  Tensor floats(at::IntArrayRef shape) { return at::randn(shape, generator_).to(device_); }
  Tensor activations(at::IntArrayRef shape) { return floats(shape).to(dtype_); }
  Tensor integers(int64_t end, at::IntArrayRef shape, DType type) {
    return at::randint(end, shape, generator_, type).to(device_);
  }
  Quantized four_bits(int64_t rows, int64_t columns) {
    return {integers(256, {(rows * columns + 1) / 2}, at::kByte),
            floats({16}),
            floats({rows * columns / 64 + 1}),
            64,
            rows,
            columns};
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

constexpr std::array<Part, kernel_parts> tried_parts = {{{"products", &Trial::products},
                                                         {"quantised products", &Trial::quantized_products},
                                                         {"grouped products", &Trial::grouped_products},
                                                         {"stacked experts", &Trial::stacked_experts},
                                                         {"norms", &Trial::norms},
                                                         {"RoPE", &Trial::rotation},
                                                         {"SwiGLU and GeGLU", &Trial::glu},
                                                         {"dropout", &Trial::dropout},
                                                         {"attention", &Trial::attention},
                                                         {"log-probs", &Trial::scores},
                                                         {"sampling", &Trial::draws},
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
  for (const auto& [name, run] : tried_parts) {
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
