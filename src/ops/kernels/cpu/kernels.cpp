#include "ops/kernels/kernels.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "ops/kernels/cpu/attention.h"
#include "ops/kernels/cpu/matmul.h"
#include "ops/kernels/cpu/recurrent.h"
#include "ops/kernels/cpu/support.h"

namespace burnish {
namespace {

using cpu::ceil_div;
using cpu::floats;

/// Fewer elements than this are not worth a second thread.
constexpr int64_t grain = 8192;

/// Calls `work(row)` for each row, on all cores.
template <class Work>
void for_rows(int64_t rows, int64_t width, const Work& work) {
  if (Trace::current() != nullptr) return;
  const auto some = [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) work(row);
  };
  // Large work goes in several parts for each thread, so that none waits long for a slower one.
  const int64_t parts = std::min(rows, int64_t{8} * at::get_num_threads());
  if (rows * width <= 2 * grain * parts) return at::parallel_for(0, rows, ceil_div(grain, width), some);
  cpu::run_tasks(parts, [&](int64_t part) { some(rows * part / parts, rows * (part + 1) / parts); });
}

/// Calls `work(offset, count)` for each piece of `size` elements. The pieces are the same for any number of threads.
template <class Work>
void for_pieces(int64_t size, const Work& work) {
  for_rows(ceil_div(size, grain), grain, [&](int64_t i) { work(i * grain, std::min(grain, size - i * grain)); });
}

Tensor wide(const Tensor& x) { return x.defined() ? x.to(at::kFloat) : x; }

Tensor gain_of(const Tensor& stored, NormSettings settings) {
  return settings.gain_offset == 0 ? wide(stored) : wide(stored) + settings.gain_offset;
}

simd::Bf16* halves(const Tensor& x) {
  require(x.is_contiguous() && x.dtype() == at::kBFloat16, "a factor is contiguous, and in bf16");
  return static_cast<simd::Bf16*>(x.data_ptr());
}

/// Calls `work` with the loops for the type of a factor, and with the function that gives such a tensor's elements.
template <class Work>
void with_loops_for(const Tensor& factor, const Work& work) {
  factor.dtype() == at::kFloat ? work(simd::rows().exact, floats) : work(simd::rows().rounded, halves);
}

Tensor empty_factor(const Tensor& like) { return at::empty(like.sizes(), like.options().dtype(at::kBFloat16)); }

class CpuKernels final : public Kernels {
 public:
  CpuKernels(cpu::Multiplier multiplier, cpu::FewRows few_rows) : multiplier_(multiplier), few_rows_(few_rows) {}

  [[nodiscard]] const Kernels& for_sampling() const override {
    static const CpuKernels streaming(cpu::bf16_multiplier(), cpu::FewRows::stream);
    return in_bf16() ? streaming : *this;
  }

  void run_jobs(int64_t count, const std::function<void(int64_t)>& work) const override {
    // A job that has a core to itself meets no barrier and keeps its cache, but few jobs would leave cores idle.
    if (count >= int64_t{3} * at::get_num_threads() && Trace::current() == nullptr) return cpu::run_tasks(count, work);
    for (int64_t i = 0; i < count; ++i) work(i);
  }

  void multiply(const Tensor& out, const std::vector<Product>& products, Into into) const override {
    const Multiplication only{out, products, into};
    cpu::multiply({&only, 1}, multiplier_, few_rows_);
  }

  void multiply_siblings(std::span<const Multiplication> all) const override {
    cpu::multiply(all, multiplier_, few_rows_);
  }

  void scale(const Tensor& x, double factor) const override {
    for_pieces(x.numel(), [=, data = floats(x)](int64_t at, int64_t count) {
      simd::rows().scale(data + at, count, static_cast<float>(factor));
    });
  }

  [[nodiscard]] Tensor as_factor(const Tensor& x) const override {
    const bool is_read_once = few_rows_ == cpu::FewRows::stream && x.size(0) <= simd::few_rows;
    if (!in_bf16() || x.dtype() != at::kFloat || !x.is_contiguous() || is_read_once) return x;
    Tensor y = empty_factor(x);
    for_pieces(x.numel(), [to = halves(y), from = floats(x)](int64_t at, int64_t count) {
      simd::rows().rounded.round(to + at, from + at, count);
    });
    return y;
  }

  [[nodiscard]] Tensor normalize(const Tensor& x, const Tensor& gain, const Tensor& bias,
                                 NormSettings settings) const override {
    return add_normalize(x, {}, gain, bias, settings).normal;
  }

  [[nodiscard]] Residual add_normalize(const Tensor& x, const Tensor& delta, const Tensor& gain, const Tensor& bias,
                                       NormSettings settings) const override {
    const int64_t n = x.size(-1);
    const Tensor wide_gain = gain_of(gain, settings);
    const Tensor wide_bias = wide(bias);
    Residual result{delta.defined() ? at::empty_like(x) : x, at::empty_like(x)};
    for_rows(x.numel() / n, n,
             [=, sums = floats(result.sum), to = floats(result.normal), from = floats(x), deltas = floats(delta),
              gains = floats(wide_gain), biases = floats(wide_bias)](int64_t row) {
               const int64_t at = row * n;
               if (deltas != nullptr) simd::rows().add(sums + at, from + at, deltas + at, n);
               simd::rows().normalize(to + at, sums + at, gains, biases, n, settings);
             });
    return result;
  }

  [[nodiscard]] Tensor normalize_backward(const Tensor& grad, const Tensor& x, const Tensor& gain,
                                          NormSettings settings, const Tensor& gain_gradient) const override {
    return add_normalize_backward({.normal = grad}, x, gain, settings, gain_gradient);
  }

  [[nodiscard]] Tensor add_normalize_backward(const Residual& grad, const Tensor& x, const Tensor& gain,
                                              NormSettings settings, const Tensor& gain_gradient) const override {
    // Each run of rows sums its own part of the gain's gradient, so the order of the sum is fixed.
    constexpr int64_t run = 32;
    const int64_t n = x.size(-1);
    const int64_t rows = x.numel() / n;
    const Tensor wide_gain = gain_of(gain, settings);
    const Tensor parts = gain_gradient.defined() ? at::zeros({ceil_div(rows, run), n}, x.options()) : Tensor();
    Tensor dx = at::empty_like(x);
    for_rows(ceil_div(rows, run), run * n,
             [&, to = floats(dx), grads = floats(grad.normal), from = floats(x)](int64_t i) {
               float* part = parts.defined() ? floats(parts) + i * n : nullptr;
               const float* gains = floats(wide_gain);
               const float* stream = floats(grad.sum);
               for (int64_t at = i * run * n; at < std::min(rows, (i + 1) * run) * n; at += n) {
                 simd::rows().normalize_backward(to + at, part, grads + at, from + at, gains, n, settings);
                 if (stream != nullptr) simd::rows().add(to + at, to + at, stream + at, n);
               }
             });
    if (parts.defined())
      cpu_kernels().multiply(gain_gradient.unsqueeze(0), {{at::ones({1, parts.size(0)}, x.options()), parts}},
                             Into::add);
    return dx;
  }

  [[nodiscard]] Tensor rotate(const Tensor& x_THK, const Tensor& cos_TJ, const Tensor& sin_TJ) const override {
    const int64_t half = cos_TJ.size(1);
    const int64_t head = x_THK.size(2);
    const int64_t width = x_THK.size(1) * x_THK.size(2);
    Tensor y = at::empty_like(x_THK);
    for_rows(x_THK.size(0), width,
             [=, to = floats(y), from = floats(x_THK), cos = floats(cos_TJ), sin = floats(sin_TJ)](int64_t token) {
               const simd::Rows& rows = simd::rows();
               for (int64_t at = token * width; at < (token + 1) * width; at += head) {
                 rows.rotate(to + at, from + at, cos + token * half, sin + token * half, half);
                 std::copy(from + at + 2 * half, from + at + head, to + at + 2 * half);
               }
             });
    return y;
  }

  [[nodiscard]] Tensor glu(const Tensor& gate, const Tensor& up, Activation activation) const override {
    Tensor y = at::empty_like(gate);
    for_pieces(y.numel(), [&](int64_t at, int64_t count) {
      simd::rows().exact.glu(floats(y) + at, floats(gate) + at, floats(up) + at, count, GateCurve::of(activation));
    });
    return y;
  }

  [[nodiscard]] Gated glu_as_factors(const Tensor& gate, const Tensor& up, Activation activation,
                                     bool for_backward) const override {
    if (!in_bf16()) return Kernels::glu_as_factors(gate, up, activation, for_backward);
    Gated result{empty_factor(gate), for_backward ? empty_factor(gate) : Tensor(),
                 for_backward ? empty_factor(up) : Tensor()};
    for_pieces(gate.numel(), [&](int64_t at, int64_t count) {
      const auto& loops = simd::rows().rounded;
      loops.glu(halves(result.hidden) + at, floats(gate) + at, floats(up) + at, count, GateCurve::of(activation));
      if (!for_backward) return;
      loops.round(halves(result.gate) + at, floats(gate) + at, count);
      loops.round(halves(result.up) + at, floats(up) + at, count);
    });
    return result;
  }

  [[nodiscard]] std::pair<Tensor, Tensor> glu_backward(const Tensor& grad, const Tensor& gate, const Tensor& up,
                                                       Activation activation) const override {
    Tensor dgate = at::empty_like(gate);
    Tensor dup = at::empty_like(up);
    with_loops_for(gate, [&](const auto& loops, const auto& data) {
      for_pieces(gate.numel(), [&](int64_t at, int64_t count) {
        loops.glu_backward(data(dgate) + at, data(dup) + at, floats(grad) + at, data(gate) + at, data(up) + at, count,
                           GateCurve::of(activation));
      });
    });
    return {dgate, dup};
  }

  [[nodiscard]] Tensor drop(const Tensor& x_TD, const Tensor& keys_T, Dropout dropout) const override {
    const int64_t n = x_TD.size(1);
    Tensor y = at::empty_like(x_TD);
    with_loops_for(x_TD, [&](const auto& loops, const auto& data) {
      for_rows(x_TD.size(0), n,
               [&, to = data(y), from = data(x_TD), keys = keys_T.const_data_ptr<int64_t>()](int64_t row) {
                 loops.drop(to + row * n, from + row * n, n, cpu::row_dropout(dropout, keys[row]));
               });
    });
    return y;
  }

  [[nodiscard]] Attended attend(const AttentionInputs& inputs) const override { return cpu::attend(inputs, in_bf16()); }

  [[nodiscard]] AttentionGradients attend_backward(const Tensor& grad_THK, const AttentionInputs& inputs,
                                                   const Attended& attended) const override {
    return cpu::attend_backward(grad_THK, inputs, attended, in_bf16());
  }

  [[nodiscard]] DType cache_dtype(DType dtype) const override { return in_bf16() ? at::kBFloat16 : dtype; }

  [[nodiscard]] Tensor convolve(const Convolution& inputs) const override { return cpu::convolve(inputs); }

  [[nodiscard]] ConvolutionGradients convolve_backward(const Tensor& grad_TC,
                                                       const Convolution& inputs) const override {
    return cpu::convolve_backward(grad_TC, inputs);
  }

  [[nodiscard]] Tensor delta_rule(const DeltaRule& inputs) const override { return cpu::delta_rule(inputs); }

  [[nodiscard]] DeltaGradients delta_rule_backward(const Tensor& grad_THU, const DeltaRule& inputs) const override {
    return cpu::delta_rule_backward(grad_THU, inputs);
  }

  TokenScores score(const Tensor& logits_NV, const Tensor& targets_N, const Tensor& grad_N) const override {
    const int64_t rows = logits_NV.size(0);
    const int64_t n = logits_NV.size(1);
    const auto column = [&](DType type = at::kFloat) { return at::empty({rows}, logits_NV.options().dtype(type)); };
    TokenScores scores{column(), column(), column(at::kLong), column(), column()};
    for_rows(rows, n, [&, grads = floats(grad_N)](int64_t row) {
      const int64_t target = targets_N.const_data_ptr<int64_t>()[row];
      require(target >= 0 && target < n, "a target is in the vocabulary");
      const auto result =
          simd::rows().score(floats(logits_NV) + row * n, n, target, grads != nullptr ? grads + row : nullptr);
      floats(scores.log_probs_N)[row] = result.log_prob;
      floats(scores.entropy_N)[row] = result.entropy;
      scores.top_tokens_N.data_ptr<int64_t>()[row] = result.top_token;
      floats(scores.mean_logits_N)[row] = result.mean_logit;
      floats(scores.collisions_N)[row] = result.collision;
    });
    return scores;
  }

  [[nodiscard]] Divergences diverge(const Tensor& logits_NV, const Tensor& teacher_NV, double beta,
                                    const Tensor& grad_N) const override {
    const int64_t rows = logits_NV.size(0);
    const int64_t n = logits_NV.size(1);
    Divergences found{at::empty({rows}, logits_NV.options()), at::empty({rows}, logits_NV.options())};
    for_rows(rows, n, [&, grads = floats(grad_N)](int64_t row) {
      const auto result = simd::rows().diverge(floats(logits_NV) + row * n, floats(teacher_NV) + row * n, n, beta,
                                               grads != nullptr ? grads + row : nullptr);
      floats(found.divergence_N)[row] = result.divergence;
      floats(found.entropy_N)[row] = result.entropy;
    });
    return found;
  }

  void adamw(const Tensor& weight, const Tensor& gradient, const Tensor& mean, const Tensor& variance,
             const AdamWStep& step) const override {
    for_pieces(weight.numel(), [&](int64_t at, int64_t count) {
      simd::rows().adamw(floats(weight) + at, floats(gradient) + at, floats(mean) + at, floats(variance) + at, count,
                         step);
    });
  }

  [[nodiscard]] Tensor sum_of_squares(const Tensor& x) const override {
    std::vector<double> parts(ceil_div(x.numel(), grain));
    for_pieces(x.numel(), [&, from = floats(x)](int64_t at, int64_t count) {
      parts[at / grain] = simd::rows().dot(from + at, from + at, count);
    });
    return at::scalar_tensor(std::accumulate(parts.begin(), parts.end(), 0.0), at::kDouble);
  }

 private:
  [[nodiscard]] bool in_bf16() const { return multiplier_ != cpu::Multiplier::fp32; }

  cpu::Multiplier multiplier_;
  cpu::FewRows few_rows_;
};

}  // namespace

const Kernels& cpu_kernels() {
  static const CpuKernels kernels(cpu::Multiplier::fp32, cpu::FewRows::stream);
  return kernels;
}

const Kernels& cpu_bf16_kernels() {
  static const CpuKernels kernels(cpu::bf16_multiplier(), cpu::FewRows::tile);
  return kernels;
}

bool cpu_has_bf16() { return simd::has_bf16_instruction() && std::getenv("BURNISH_NO_BF16") == nullptr; }

}  // namespace burnish
