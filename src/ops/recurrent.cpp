#include "ops/recurrent.h"

#include "ops/autograd.h"
#include "ops/kernels/trace.h"
#include "ops/parallel/shared_recurrence.h"

namespace burnish {
namespace {

/// One of a layer's two tensors in the recurrent pool, with rows of this shape.
const Tensor& cached_state(const Pass& pass, int64_t layer, Tensor std::pair<Tensor, Tensor>::* which,
                           std::vector<int64_t> shape, at::TensorOptions options) {
  Tensor& rows = pass.cache->layers[{recurrent_kind, layer}].*which;
  shape.insert(shape.begin(), pass.cache->rows.at(recurrent_kind));
  if (!rows.defined()) rows = at::empty(shape, options);
  return rows;
}

/// `passes` is its cost in forward passes.
void count_delta_rule(const DeltaRule& inputs, double passes) {
  Trace* const trace = Trace::current();
  if (trace == nullptr) return;
  constexpr int64_t chunk = 64;
  const auto [key_heads, key_width, heads, value_width] = inputs.shape;
  const int64_t per_token = heads * (3 * key_width * value_width + 2 * chunk * (key_width + value_width));
  trace->work.recurrent += passes * static_cast<double>(inputs.qkv_TC.size(0) * per_token);
}

Tensor convolve_along(const Recurrence& recurrence, const Pass& pass, const ShortConvolution& convolution,
                      int64_t layer, const Tensor& x_TC) {
  const int64_t tokens = x_TC.size(0);
  const auto inputs_for = [convolution, history_T3 = recurrence.history().narrow(0, 0, tokens)](const Tensor& x_LC) {
    const auto& [weight, bias, then_silu] = convolution;
    return Convolution{x_LC, history_T3, weight.value().squeeze(1).t().to(at::kFloat).contiguous(),
                       bias ? bias.value().to(at::kFloat) : Tensor(), then_silu};
  };
  Tensor x_LC = detached(x_TC).contiguous();
  if (pass.cache != nullptr) {
    const Tensor& tails_L3C =
        cached_state(pass, layer, &std::pair<Tensor, Tensor>::first, {convolution_reach, x_TC.size(1)}, x_LC.options());
    const Tensor& from_S = recurrence.from_S;
    const Tensor before_S3C =
        tails_L3C.index_select(0, from_S.clamp_min(0)).masked_fill_(from_S.lt(0).view({-1, 1, 1}), 0);
    x_LC = at::cat({x_LC, before_S3C.flatten(0, 1)});
    const Tensor last = recurrence.history().slice(0, tokens).flatten();
    tails_L3C.index_copy_(0, recurrence.to_S, x_LC.index_select(0, last).view_as(before_S3C));
  }
  const auto backward = [&pass, convolution, inputs_for, x_LC](const Tensor& grad_TC) {
    const auto [dx_TC, taps_WC, bias_C] = pass.kernels.convolve_backward(grad_TC, inputs_for(x_LC));
    if (convolution.weight.trained()) convolution.weight.gradient().squeeze(1).add_(taps_WC.t());
    if (convolution.bias.trained()) convolution.bias.gradient().add_(bias_C);
    return std::vector{dx_TC};
  };
  return record(pass.kernels.convolve(inputs_for(x_LC)), {x_TC},
                convolution.weight.trained() || convolution.bias.trained(), backward);
}

Tensor run_delta_rule(const Pass& pass, DeltaRule inputs) {
  std::vector<Tensor> given;
  for (Tensor* x : {&inputs.qkv_TC, &inputs.g_TH, &inputs.beta_TH}) *x = detached(given.emplace_back(*x)).contiguous();
  count_delta_rule(inputs, 1);
  return record(pass.kernels.delta_rule(inputs), std::move(given), false, [&pass, inputs](const Tensor& grad_THU) {
    count_delta_rule(inputs, 3);
    const auto [qkv, g, beta] = pass.kernels.delta_rule_backward(grad_THU, inputs);
    return std::vector{qkv, g, beta};
  });
}

}  // namespace

Tensor convolve(const Pass& pass, const ShortConvolution& convolution, int64_t layer, const Tensor& x_TC) {
  const auto along = [&](const Recurrence& recurrence, const Tensor& x_LC) {
    return convolve_along(recurrence, pass, convolution, layer, x_LC);
  };
  return pass.layout.shard ? convolve_shard(pass, x_TC, along) : along(pass.layout.recurrence, x_TC);
}

Tensor delta_rule(const Pass& pass, const DeltaShape& shape, int64_t layer, const Tensor& qkv_TC, const Tensor& g_TH,
                  const Tensor& beta_TH) {
  DeltaRule inputs{shape, qkv_TC, g_TH, beta_TH, &pass.layout.recurrence};
  if (pass.cache != nullptr) {
    inputs.states_LHKU = cached_state(pass, layer, &std::pair<Tensor, Tensor>::second,
                                      {shape.value_heads, shape.key_width, shape.value_width}, g_TH.options());
  }
  const auto run = [&](const DeltaRule& some) { return run_delta_rule(pass, some); };
  return pass.layout.shard ? delta_rule_shard(pass, inputs, run) : run(inputs);
}

}  // namespace burnish
