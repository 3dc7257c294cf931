#pragma once

#include <array>
#include <cmath>

#include <ATen/CPUGeneratorImpl.h>

#include "ops/kernels/adapter_kernels.h"
#include "ops/kernels/group_kernels.h"
#include "ops/kernels/self_check.h"

// What the self-check runs of each part of a set of kernels. Only self_check.cpp includes it.

namespace burnish::self_check {

using Results = std::vector<Tensor>;

/// Gives the same inputs whenever it is made anew. A GPU has one kernel for widths that divide by 8 and one for the
/// others, so both kinds are here. Other sizes divide by nothing.
class Trial {
 public:
  Trial(const Kernels& kernels, at::Device device, DType dtype, const KernelShapes* shapes)
      : kernels_(kernels), device_(device), dtype_(dtype), shapes_(shapes) {}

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
    if (shapes_ != nullptr) {
      const int64_t count = std::clamp<int64_t>(shapes_->experts, 1, 1023);
      const Tensor ends_E = at::arange(1, count + 1).mul(301).div(count, "floor").to(device_, at::kInt);
      const Tensor x_MI = activations({301, 16});
      return {groups.multiply(x_MI, activations({count, 24, 16}).mT(), ends_E),
              groups.multiply_across(x_MI, x_MI, ends_E)};
    }
    const Tensor ends_E = at::tensor({1, 1, 38, 301}, at::kInt).to(device_);
    const auto with_room = [&](int64_t width) { return activations({301, width + 24}).narrow(1, 0, width); };
    const Tensor stack_EOI = activations({4, 152, 96}).slice(1, 0, 144).slice(2, 0, 72);
    Quantized packed = four_bits(int64_t{4} * 144, 72);
    packed.members = 8;
    packed.scales = integers(256, {packed.members * (72 * 72 / 64)}, at::kByte);
    packed.scale_levels = floats({packed.members * 256});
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

  Results adapters() {
    const AdapterKernels& fused =
        kernels_.for_adapters(dtype_) != nullptr ? *kernels_.for_adapters(dtype_) : plain_adapter_kernels();
    const int64_t width = shapes_ != nullptr ? (shapes_->width + 7) / 8 * 8 : 584;
    const int64_t tokens = shapes_ != nullptr ? 37 : 531;
    // Factors in eighths keep the hidden states clear of ties, at which the two might round apart.
    const auto eighths = [&](at::IntArrayRef shape) { return (integers(17, shape, at::kLong) - 8).to(dtype_) / 8; };
    const Tensor x_TI = eighths({tokens, width});
    const Tensor keys_T = integers(int64_t{1} << 32, {tokens}, at::kLong);
    std::vector<LowRank> all;
    std::vector<Multiplication> sums;
    Results grads_TO;
    for (const auto& [rank, outputs, rate] :
         {std::tuple<int64_t, int64_t, double>{16, 72, 0}, {8, 136, 0}, {24, 8, 0.5}}) {
      all.push_back({eighths({rank, width}),
                     eighths({outputs, rank}),
                     0.5,
                     {rate, 7},
                     floats({rank, width}),
                     floats({outputs, rank})});
      sums.push_back({activations({tokens, outputs}), {}, rank == 8 ? Into::add : Into::overwrite});
      grads_TO.push_back(eighths({tokens, outputs}));
    }
    Results results = fused.forward(x_TI, keys_T, all, sums);
    results.push_back(fused.backward(x_TI, keys_T, all, Results(results), grads_TO, true));
    for (size_t i = 0; i < all.size(); ++i)
      results.insert(results.end(), {sums[i].out, all[i].down_gradient, all[i].up_gradient});
    return results;
  }

  Results norms() {
    Results results;
    for (const int64_t width : widths({37, 1531, 128, 1096}, &KernelShapes::width)) {
      const bool centred = width == 37 || width == 1096;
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
    const auto run = [&](const std::vector<AttentionSpan>& spans, Visibility visibility,
                         KernelShapes::Heads heads = {4, 2, 64}) {
      const int64_t queries = spans.back().queries.row + spans.back().queries.length;
      const AttentionInputs inputs{.q_THK = activations({queries, heads.count, heads.width}),
                                   .k_LGK = activations({141, heads.kv_count, heads.width}),
                                   .v_LGK = activations({141, heads.kv_count, heads.width}),
                                   .spans = spans,
                                   .settings = {1.2 / std::sqrt(heads.width), visibility, {}, heads.soft_cap},
                                   .shows_log_sums = heads.shows_log_sums};
      const Attended attended = kernels_.attend(inputs);
      results.push_back(attended.out_THK);
      if (heads.shows_log_sums) results.push_back(attended.log_sums.to(dtype_));
      if (&spans == &decoding) return;
      const auto [dq, dk, dv] = kernels_.attend_backward(activations(inputs.q_THK.sizes()), inputs, attended);
      results.insert(results.end(), {dq, dk, dv});
    };
    const std::set<KernelShapes::Heads> usual = {
        {6, 2, 128}, {10, 2, 128, 0, true}, {4, 2, 256}, {4, 2, 256, 2}, {3, 1, 576}};
    for (const KernelShapes::Heads& heads : shapes_ != nullptr ? shapes_->attention : usual) {
      run(sharing, {}, heads);
      run(decoding, {}, heads);
    }
    if (shapes_ != nullptr) return results;
    run(apart, {});
    run(apart, {.causal = false});
    run(apart, {.window = 5}, {6, 2, 64, 2});
    run(sharing, {.window = 5});
    run(decoding, {.causal = false});
    run(decoding, {.window = 5});
    return results;
  }

  Results recurrent() {
    Results results;
    const Recurrence tree({{{0, 37, 0}}, {{37, 2, 37}, 0}, {{39, 31, 37}, 0}}, {}, {}, device_);
    for (const auto& [channels, taps] : {std::pair<int64_t, int64_t>{37, 3}, {72, 4}}) {
      const Convolution inputs{activations({70, channels}), tree.history().narrow(0, 0, 70), floats({taps, channels}),
                               taps == 3 ? floats({channels}) : Tensor(), taps == 4};
      const auto [dx_TC, taps_WC, bias_C] = kernels_.convolve_backward(activations({70, channels}), inputs);
      results.insert(results.end(), {kernels_.convolve(inputs), dx_TC, taps_WC});
      if (bias_C.defined()) results.push_back(bias_C);
    }
    // A sequence that starts, one that leaves its prefix, and one that goes on in place.
    const Recurrence step({{{0, 1, 0}}, {{1, 1, 9}}, {{2, 1, 9}}}, {-1, 3, 2}, {0, 1, 2}, device_);
    const DeltaShape own = shapes_ != nullptr && shapes_->delta ? *shapes_->delta : DeltaShape{2, 16, 4, 24};
    for (const DeltaShape& shape : {own, DeltaShape{1, 7, 3, 5}}) {
      const DeltaRule inputs{shape,
                             activations({3, 2 * shape.keys() + shape.values()}),
                             -floats({3, shape.value_heads}).abs(),
                             floats({3, shape.value_heads}).sigmoid(),
                             &step,
                             floats({4, shape.value_heads, shape.key_width, shape.value_width})};
      results.insert(results.end(), {kernels_.delta_rule(inputs), inputs.states_LHKU});
    }
    return results;
  }

  /// The kinds of kernel that a decoding step has, replayed on other inputs than they were recorded with.
  Results graphs() {
    const std::vector<AttentionSpan> spans = {{{0, 1, 68}, {{0, 69, 0}}}, {{1, 1, 8}, {{128, 9, 0}}}};
    const SpanIndex index(spans, device_);
    const Tensor x_SD = activations({2, 128}), gain_D = activations({128}), cache_LGK = activations({141, 1, 64});
    const Tensor stack_EDD = activations({2, 128, 128}) / 8;
    const Tensor ends_E = at::tensor({1, 2}, at::kInt).to(device_);
    const GroupKernels* const groups = kernels_.for_groups(dtype_);
    Tensor out_SD;
    const auto step = [&] {
      const Tensor q_SD = at::empty_like(x_SD);
      kernels_.multiply(q_SD, {{kernels_.normalize(x_SD, gain_D, {}, {}), stack_EDD[0].t()}}, Into::overwrite);
      const Tensor y_SD =
          kernels_.attend({q_SD.view({2, 2, 64}), cache_LGK, cache_LGK, spans, {0.1}, {}, &index}).out_THK.flatten(1);
      out_SD = groups != nullptr ? groups->multiply(y_SD, stack_EDD.mT(), ends_E)
                                 : y_SD.unsqueeze(1).bmm(stack_EDD.mT()).squeeze(1);
    };
    step();
    // A twin asks the host, and a job that has one makes no graph.
    const bool is_recorded = kernels_.decodes_from_index(64);
    const std::function<void()> replay = is_recorded ? kernels_.capture(device_, step) : step;
    x_SD.copy_(activations({2, 128}));
    replay();
    return {out_SD.clone()};
  }

  Results scores() {
    Results results;
    for (const int64_t width : widths({5003, 20'008}, &KernelShapes::vocabulary)) {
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
  [[nodiscard]] std::vector<int64_t> widths(std::vector<int64_t> usual, int64_t KernelShapes::* own) const {
    return shapes_ != nullptr ? std::vector{shapes_->*own} : std::move(usual);
  }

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
  /// Null for the usual sizes.
  const KernelShapes* shapes_;
  at::Generator generator_ = at::detail::createCPUGenerator(0);
};

}  // namespace burnish::self_check
