#include <numeric>

#include "ops/kernels/gpu/support.h"

namespace burnish::gpu {
namespace {

static_assert(Taps::most == convolution_reach + 1);

Format format_of(const Convolution& inputs, const Tensor& grad_TC = {}) {
  return format_for(inputs.x_LC.size(1), {inputs.x_LC, grad_TC}, {inputs.taps_WC, inputs.bias_C});
}

Taps taps_of(const Convolution& inputs, Format format) {
  return {.x = elements(inputs.x_LC),
          .history = elements<int64_t>(inputs.history_T3),
          .weights = elements<float>(inputs.taps_WC),
          .bias = elements<float>(inputs.bias_C),
          .absent = Taps::most - static_cast<int>(inputs.taps_WC.size(0)),
          .packs = static_cast<uint32_t>(inputs.x_LC.size(1) / format.pack),
          .then_silu = inputs.then_silu};
}

}  // namespace

Tensor convolve(const Backend& backend, const Convolution& inputs) {
  Tensor y_TC = at::empty({inputs.history_T3.size(0), inputs.x_LC.size(1)}, inputs.x_LC.options());
  const Format format = format_of(inputs);
  backend.for_each(Convolve{taps_of(inputs, format), elements(y_TC)}, format, y_TC.numel() / format.pack);
  return y_TC;
}

ConvolutionGradients convolve_backward(const Backend& backend, const Tensor& grad_TC, const Convolution& inputs) {
  const int64_t tokens = grad_TC.size(0);
  const Format format = format_of(inputs, grad_TC);
  const Taps taps = taps_of(inputs, format);
  const int64_t runs = (tokens + ConvolveSlopes::run - 1) / ConvolveSlopes::run;
  const Tensor slopes_TC = at::empty_like(grad_TC);
  const Tensor parts = floats_beside(grad_TC, {runs, Taps::most + 1, grad_TC.size(1)});
  backend.for_each(ConvolveSlopes{taps, elements(grad_TC), tokens, elements(slopes_TC), elements<float>(parts)}, format,
                   runs * taps.packs);

  const auto [rows, readers] = inputs.history_T3.flatten().to(at::kInt).sort(std::optional(true), 0);
  const Tensor starts = at::searchsorted(rows, at::arange(tokens + 1, rows.options()), /*out_int32=*/true);
  const Tensor dx_TC = at::empty_like(grad_TC);
  backend.for_each(ConvolveBackward{taps, elements(slopes_TC), elements<int64_t>(readers), elements<int32_t>(starts),
                                    elements(dx_TC)},
                   format, tokens * taps.packs);
  const Tensor sums = parts.sum(0);
  return {dx_TC, sums.slice(0, taps.absent, Taps::most), inputs.bias_C.defined() ? sums[Taps::most] : Tensor()};
}

Tensor delta_step(const Backend& backend, const DeltaRule& inputs) {
  const auto [key_heads, key_width, heads, value_width] = inputs.shape;
  Tensor out_SHU = at::empty({inputs.qkv_TC.size(0), heads, value_width}, inputs.qkv_TC.options());
  const Format format =
      format_for(std::gcd(2 * inputs.shape.keys(), value_width), {inputs.qkv_TC}, {inputs.states_LHKU});
  backend.for_each(DeltaStep{.qkv = elements(inputs.qkv_TC),
                             .g = elements<float>(inputs.g_TH),
                             .beta = elements<float>(inputs.beta_TH),
                             .states = elements<float>(inputs.states_LHKU),
                             .from = elements<int64_t>(inputs.recurrence->from_S),
                             .to = elements<int64_t>(inputs.recurrence->to_S),
                             .out = elements(out_SHU),
                             .sequences = static_cast<uint32_t>(out_SHU.size(0)),
                             .key_heads = static_cast<uint32_t>(key_heads),
                             .heads = static_cast<uint32_t>(heads),
                             .key_width = static_cast<int>(key_width),
                             .packs = static_cast<uint32_t>(value_width / format.pack),
                             .epsilon = static_cast<float>(DeltaRule::norm_epsilon)},
                   format, out_SHU.numel() / format.pack);
  return out_SHU;
}

}  // namespace burnish::gpu
