#include "ops/kernels/gpu/kernels.h"

#include <algorithm>
#include <numeric>

#include "ops/kernels/gpu/adapter_kernels.h"
#include "ops/kernels/gpu/device.h"
#include "ops/kernels/gpu/group_kernels.h"
#include "ops/kernels/gpu/support.h"

namespace burnish::gpu {
namespace {

/// The most elements of experts' matrices that are dequantised at once.
constexpr int64_t bundle_elements = int64_t{1} << 27;

/// What a norm's kernel does besides.
struct Fused {
  /// The residual branch's output in the forward pass, and the residual stream's gradient in the backward pass.
  Tensor added;
  Rotation rotation;
};

/// Weights may be narrower than fp32 activations.
Tensor in_type_of(const Tensor& x, const Tensor& weight) { return weight.defined() ? weight.to(x.dtype()) : weight; }

Angles angles_for(const Tensor& x_THK, const Rotation& rotation, Format format, float direction) {
  if (!rotation.cos_TJ.defined()) return {};
  return {elements<float>(rotation.cos_TJ),
          elements<float>(rotation.sin_TJ),
          static_cast<uint32_t>(x_THK.size(1)),
          static_cast<uint32_t>(x_THK.size(2) / format.pack),
          static_cast<uint32_t>(rotation.cos_TJ.size(1) / format.pack),
          direction};
}

/// A pack must not reach across the middle or the end of the channels that are turned.
Format format_for_rows(at::TensorList arrays, const Rotation& rotation) {
  return format_for(std::gcd(arrays[0].size(-1), rotation.cos_TJ.defined() ? rotation.cos_TJ.size(1) : 0), arrays,
                    {rotation.cos_TJ, rotation.sin_TJ});
}

NormShape shape_of(const Tensor& x, NormSettings settings, Format format) {
  return {static_cast<int>(x.size(-1) / format.pack), static_cast<float>(settings.epsilon), settings.centred,
          settings.gain_offset};
}

class GpuKernels final : public Kernels {
 public:
  explicit GpuKernels(const Backend& backend) : backend_(backend), groups_(backend), adapters_(backend) {}

  void run_jobs(int64_t count, const std::function<void(int64_t)>& work) const override {
    for (int64_t i = 0; i < count; ++i) work(i);
  }

  void multiply(const Tensor& out, const std::vector<Product>& products, Into into) const override {
    const Multiplication only{out, products, into};
    multiply_each({&only, 1});
  }

  void multiply_each(std::span<const Multiplication> all) const override { gpu::multiply_each(backend_, all); }

  [[nodiscard]] int64_t experts_at_once(int64_t count) const override {
    return std::max<int64_t>(1, bundle_elements / count);
  }

  [[nodiscard]] const GroupKernels* for_groups(DType dtype) const override {
    return backend_.has_groups(dtype) ? &groups_ : nullptr;
  }

  [[nodiscard]] const AdapterKernels* for_adapters(DType dtype) const override {
    return backend_.has_tiles(dtype) ? &adapters_ : nullptr;
  }

  [[nodiscard]] Tensor widen(const Quantized& packed, DType dtype) const override {
    return widened(backend_, {&packed, 1}, dtype)[0];
  }

  [[nodiscard]] Tensor normalize(const Tensor& x, const Tensor& gain, const Tensor& bias,
                                 NormSettings settings) const override {
    return norm(x, gain, bias, settings, {}).normal;
  }

  [[nodiscard]] Tensor normalize_backward(const Tensor& grad, const Tensor& x, const Tensor& gain,
                                          NormSettings settings, const Tensor& gain_gradient) const override {
    return norm_backward(grad, x, gain, settings, gain_gradient, {});
  }

  [[nodiscard]] Residual add_normalize(const Tensor& x, const Tensor& delta, const Tensor& gain, const Tensor& bias,
                                       NormSettings settings) const override {
    return norm(x, gain, bias, settings, {.added = delta});
  }

  [[nodiscard]] Tensor add_normalize_backward(const Residual& grads, const Tensor& sum, const Tensor& gain,
                                              NormSettings settings, const Tensor& gain_gradient) const override {
    return norm_backward(grads.normal, sum, gain, settings, gain_gradient, {.added = grads.sum});
  }

  [[nodiscard]] Tensor normalize_rotate(const Tensor& x_THK, const Tensor& gain, const Tensor& bias,
                                        NormSettings settings, const Rotation& rotation) const override {
    return norm(x_THK, gain, bias, settings, {.rotation = rotation}).normal;
  }

  [[nodiscard]] Tensor normalize_rotate_backward(const Tensor& grad_THK, const Tensor& x_THK, const Tensor& gain,
                                                 NormSettings settings, const Rotation& rotation) const override {
    return norm_backward(grad_THK, x_THK, gain, settings, {}, {.rotation = rotation});
  }

  [[nodiscard]] Tensor rotate(const Tensor& x_THK, const Tensor& cos_TJ, const Tensor& sin_TJ) const override {
    Tensor y = at::empty_like(x_THK);
    const Rotation rotation{cos_TJ, sin_TJ};
    const Format format = format_for_rows({x_THK}, rotation);
    backend_.for_each(Rotate{elements(y), elements(x_THK), angles_for(x_THK, rotation, format, 1)}, format,
                      y.numel() / format.pack);
    return y;
  }

  [[nodiscard]] Tensor glu(const Tensor& gate, const Tensor& up, Activation activation) const override {
    Tensor y = at::empty_like(gate);
    const Format format = format_for(y.numel(), {gate, up});
    backend_.for_each(Glu{elements(y), elements(gate), elements(up), GateCurve::of(activation)}, format,
                      y.numel() / format.pack);
    return y;
  }

  [[nodiscard]] std::pair<Tensor, Tensor> glu_backward(const Tensor& grad, const Tensor& gate, const Tensor& up,
                                                       Activation activation) const override {
    Tensor grad_gate = at::empty_like(gate);
    Tensor grad_up = at::empty_like(up);
    const Format format = format_for(gate.numel(), {grad, gate, up});
    backend_.for_each(GluBackward{elements(grad_gate), elements(grad_up), elements(grad), elements(gate), elements(up),
                                  GateCurve::of(activation)},
                      format, gate.numel() / format.pack);
    return {grad_gate, grad_up};
  }

  [[nodiscard]] Tensor drop(const Tensor& x_TD, const Tensor& keys_T, Dropout dropout) const override {
    Tensor y = at::empty_like(x_TD);
    const Format format = format_for(x_TD.size(1), {x_TD});
    const auto packs = static_cast<uint32_t>(x_TD.size(1) / format.pack);
    backend_.for_each(Drop{elements(y), elements(x_TD), packs, mask_for(keys_T, dropout)}, format,
                      y.numel() / format.pack);
    return y;
  }

  [[nodiscard]] Attended attend(const AttentionInputs& inputs) const override { return gpu::attend(backend_, inputs); }

  [[nodiscard]] AttentionGradients attend_backward(const Tensor& grad_THK, const AttentionInputs& inputs,
                                                   const Attended& attended) const override {
    return gpu::attend_backward(backend_, grad_THK, inputs, attended);
  }

  [[nodiscard]] bool decodes_from_index(int64_t head_width) const override { return reads_pages(head_width); }

  [[nodiscard]] std::function<void()> capture(at::Device device, std::function<void()> work) const override {
    return device.is_cuda() ? gpu::capture(work) : work;
  }

  [[nodiscard]] Tensor convolve(const Convolution& inputs) const override { return gpu::convolve(backend_, inputs); }

  [[nodiscard]] ConvolutionGradients convolve_backward(const Tensor& grad_TC,
                                                       const Convolution& inputs) const override {
    return gpu::convolve_backward(backend_, grad_TC, inputs);
  }

  [[nodiscard]] Tensor delta_rule(const DeltaRule& inputs) const override {
    const bool decodes = inputs.states_LHKU.defined() && inputs.qkv_TC.size(0) == inputs.recurrence->to_S.size(0);
    return decodes ? delta_step(backend_, inputs) : Kernels::delta_rule(inputs);
  }

  TokenScores score(const Tensor& logits_NV, const Tensor& targets_N, const Tensor& grad_N) const override {
    const auto column = [&] { return floats_beside(logits_NV, {logits_NV.size(0)}); };
    TokenScores scores{column(), column(), at::empty_like(targets_N), column(), column()};
    const Format format = format_for(logits_NV.size(1), {logits_NV});
    const auto packs = static_cast<int>(logits_NV.size(1) / format.pack);
    backend_.for_rows(ScoreLogits{.logits = elements(logits_NV),
                                  .packs = packs,
                                  .targets = elements<int64_t>(targets_N),
                                  .grads = elements<float>(grad_N),
                                  .log_probs = elements<float>(scores.log_probs_N),
                                  .entropies = elements<float>(scores.entropy_N),
                                  .top_tokens = elements<int64_t>(scores.top_tokens_N),
                                  .mean_logits = elements<float>(scores.mean_logits_N),
                                  .collisions = elements<float>(scores.collisions_N)},
                      format, logits_NV.size(0), packs);
    return scores;
  }

  [[nodiscard]] std::vector<Choice> draw(const Tensor& logits_SV, const Tensor& adjusted_SV,
                                         std::span<const RandomKey> keys, const DrawSettings& settings) const override {
    const Tensor drawn_SV =
        adjusted_SV.defined() ? adjusted_SV : logits_SV.to(at::kFloat, /*non_blocking=*/false, /*copy=*/true);
    const Tensor keys_S = table_on(logits_SV.device(), keys);
    std::vector<Choice> choices(keys.size());
    const Tensor on_host = at::from_blob(choices.data(), {std::ssize(choices), sizeof(Choice)}, at::kByte);
    const Tensor on_device = at::empty_like(on_host, logits_SV.device());
    const Format format = format_for(logits_SV.size(1), {logits_SV}, {drawn_SV});
    const auto packs = static_cast<int>(logits_SV.size(1) / format.pack);
    backend_.for_rows(DrawToken{.choices = elements<Choice>(on_device),
                                .logits = elements(logits_SV),
                                .drawn = elements<float>(drawn_SV),
                                .packs = packs,
                                .keys = elements<RandomKey>(keys_S),
                                .sharpness = static_cast<float>(settings.sharpness()),
                                .is_greedy = settings.temperature == 0,
                                .top_k = static_cast<float>(settings.top_k < logits_SV.size(1) ? settings.top_k : 0),
                                .top_p = static_cast<float>(settings.top_p),
                                .min_p = static_cast<float>(settings.min_p)},
                      format, logits_SV.size(0), packs);
    on_host.copy_(on_device);
    return choices;
  }

  void adamw(const Tensor& weight, const Tensor& gradient, const Tensor& mean, const Tensor& variance,
             const AdamWStep& step) const override {
    const AdamWShard only{weight, gradient, mean, variance};
    adamw_each({&only, 1}, step);
  }

  void adamw_each(std::span<const AdamWShard> all, const AdamWStep& step) const override {
    gpu::adamw_each(backend_, all, step);
  }

  [[nodiscard]] Tensor sum_of_squares(const Tensor& x) const override { return sum_of_squares_of_all({&x, 1}); }

  [[nodiscard]] Tensor sum_of_squares_of_all(std::span<const Tensor> all) const override {
    return gpu::sum_of_squares_of_all(backend_, all);
  }

 private:
  [[nodiscard]] Residual norm(const Tensor& x, const Tensor& stored_gain, const Tensor& stored_bias,
                              NormSettings settings, const Fused& fused) const {
    const Tensor gain = in_type_of(x, stored_gain);
    const Tensor bias = in_type_of(x, stored_bias);
    Residual result{fused.added.defined() ? at::empty_like(x) : x, at::empty_like(x)};
    const Format format = format_for_rows({x, gain, bias, fused.added}, fused.rotation);
    const Normalize kernel{.shape = shape_of(x, settings, format),
                           .y = elements(result.normal),
                           .x = elements(x),
                           .gain = elements(gain),
                           .bias = elements(bias),
                           .delta = elements(fused.added),
                           .sum = elements(result.sum),
                           .angles = angles_for(x, fused.rotation, format, 1)};
    backend_.for_rows(kernel, format, x.numel() / x.size(-1), kernel.shape.packs);
    return result;
  }

  [[nodiscard]] Tensor norm_backward(const Tensor& grad, const Tensor& x, const Tensor& stored_gain,
                                     NormSettings settings, const Tensor& gain_gradient, const Fused& fused) const {
    const int64_t rows = x.numel() / x.size(-1);
    const Tensor gain = in_type_of(x, stored_gain);
    Tensor grad_x = at::empty_like(x);
    const Tensor moments = gain_gradient.defined() ? floats_beside(x, {rows, 2}) : Tensor();
    const Format format = format_for_rows({x, grad, gain, fused.added}, fused.rotation);
    const NormalizeBackward kernel{.shape = shape_of(x, settings, format),
                                   .grad_x = elements(grad_x),
                                   .grad = elements(grad),
                                   .x = elements(x),
                                   .gain = elements(gain),
                                   .moments = elements<Moments>(moments),
                                   .grad_residual = elements(fused.added),
                                   .angles = angles_for(x, fused.rotation, format, -1)};
    backend_.for_rows(kernel, format, rows, kernel.shape.packs);
    if (!gain_gradient.defined()) return grad_x;
    const Tensor parts = floats_beside(x, {(rows + GainGradient::run - 1) / GainGradient::run, x.size(-1)});
    backend_.for_each(GainGradient{elements<float>(parts), kernel.grad, kernel.x, kernel.moments, rows,
                                   static_cast<uint32_t>(kernel.shape.packs)},
                      format, parts.numel() / format.pack);
    gain_gradient.add_(parts.sum(0));
    return grad_x;
  }

  const Backend& backend_;
  GpuGroupKernels groups_;
  GpuAdapterKernels adapters_;
};

}  // namespace

std::shared_ptr<const Kernels> kernels_for(const Backend& backend) { return std::make_shared<GpuKernels>(backend); }

}  // namespace burnish::gpu
