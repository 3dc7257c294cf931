#include "ops/kernels/plain/recurrent.h"

#include <cmath>

#include <c10/core/GradMode.h>

#include "ops/autograd.h"
#include "ops/kernels/kernels.h"

namespace burnish {
namespace {

/// Rows of `x_LC` in fp32, and zeros for -1.
Tensor rows_or_zeros(const Tensor& x_LC, const Tensor& rows_T) {
  return at::where(rows_T.ge(0).unsqueeze(1), x_LC.index_select(0, rows_T.clamp_min(0)).to(at::kFloat), 0);
}

/// The rows that a tap reads, other than the last one, which reads the token itself.
Tensor rows_for(const Convolution& inputs, int64_t tap) {
  return inputs.history_T3.select(1, convolution_reach + 1 - inputs.taps_WC.size(0) + tap);
}

Tensor before_activation(const Convolution& inputs) {
  const auto& [x_LC, history_T3, taps_WC, bias_C, then_silu] = inputs;
  Tensor sum_TC = x_LC.narrow(0, 0, history_T3.size(0)) * taps_WC[-1];
  for (int64_t tap = 0; tap + 1 < taps_WC.size(0); ++tap)
    sum_TC.addcmul_(rows_or_zeros(x_LC, rows_for(inputs, tap)), taps_WC[tap]);
  return bias_C.defined() ? sum_TC.add_(bias_C) : sum_TC;
}

/// For each value head, in fp32. The queries and keys have their final length.
struct Heads {
  Heads(const DeltaShape& shape, const Tensor& qkv_TC) {
    const auto parts = qkv_TC.to(at::kFloat).split_with_sizes({shape.keys(), shape.keys(), shape.values()}, 1);
    const auto unit = [&](const Tensor& x) {
      const Tensor x_TGK = x.unflatten(1, {shape.key_heads, -1});
      const Tensor unit_TGK = x_TGK * (x_TGK.square().sum(-1, true) + DeltaRule::norm_epsilon).rsqrt();
      return unit_TGK.unsqueeze(2).expand({-1, -1, shape.value_heads / shape.key_heads, -1}).flatten(1, 2);
    };
    q_THK = unit(parts[0]) / std::sqrt(shape.key_width);
    k_THK = unit(parts[1]);
    v_THU = parts[2].unflatten(1, {shape.value_heads, -1});
  }

  Tensor q_THK;
  Tensor k_THK;
  Tensor v_THU;
};

/// The states that this many roots start from.
Tensor first_states(const DeltaRule& inputs, int64_t roots) {
  const DeltaShape& shape = inputs.shape;
  const std::array sizes = {roots, shape.value_heads, shape.key_width, shape.value_width};
  if (!inputs.states_LHKU.defined()) return at::zeros(sizes, inputs.g_TH.options());
  return rows_or_zeros(inputs.states_LHKU.flatten(1), inputs.recurrence->from_S).view(sizes);
}

/// The inverse of I + A, for a strictly lower triangle A whose size is a power of two. It doubles the size of the
/// inverted blocks on the diagonal, which is as stable as substitution and takes a few batched products.
Tensor inverse_of_unit_lower(const Tensor& a) {
  const Tensor places = at::arange(a.size(-1), a.options().dtype(at::kLong));
  const Tensor apart = places.unsqueeze(1).bitwise_xor(places);
  Tensor inverse = apart.eq(0).to(at::kFloat) - a * apart.eq(1);
  for (int64_t size = 2; size < a.size(-1); size *= 2)
    inverse = inverse - inverse.matmul(a * (apart.ge(size) & apart.lt(2 * size))).matmul(inverse);
  return inverse;
}

}  // namespace

Tensor Kernels::convolve(const Convolution& inputs) const {
  const Tensor sum_TC = before_activation(inputs);
  return (inputs.then_silu ? at::silu(sum_TC) : sum_TC).to(inputs.x_LC.dtype());
}

ConvolutionGradients Kernels::convolve_backward(const Tensor& grad_TC, const Convolution& inputs) const {
  const auto& [x_TC, history_T3, taps_WC, bias_C, then_silu] = inputs;
  const Tensor wide_TC = grad_TC.to(at::kFloat);
  const Tensor slope_TC = then_silu ? at::silu_backward(wide_TC, before_activation(inputs)) : wide_TC;
  const Tensor dx_TC = slope_TC * taps_WC[-1];
  std::vector<Tensor> taps;
  for (int64_t tap = 0; tap + 1 < taps_WC.size(0); ++tap) {
    const Tensor rows_T = rows_for(inputs, tap);
    taps.push_back((slope_TC * rows_or_zeros(x_TC, rows_T)).sum(0));
    dx_TC.index_add_(0, rows_T.clamp_min(0), slope_TC * taps_WC[tap] * rows_T.ge(0).unsqueeze(1));
  }
  taps.push_back((slope_TC * x_TC).sum(0));
  return {dx_TC.to(x_TC.dtype()), at::stack(taps), bias_C.defined() ? slope_TC.sum(0) : Tensor()};
}

/// Within a chunk, the updates solve a triangular system (Yang et al., 2024), so only the state passes from chunk to
/// chunk. Tensors here are chunks by heads by the tokens of a chunk by a width. Padding has g = beta = 0, and so leaves
/// the state as it is.
Tensor Kernels::delta_rule(const DeltaRule& inputs) const {
  const ChunkIndex& chunks = inputs.recurrence->chunks();
  const auto in_chunks = [&](const Tensor& x_THW) {
    const Tensor padded = at::cat({x_THW, at::zeros_like(x_THW.narrow(0, 0, 1))});
    return padded.index_select(0, chunks.tokens).unflatten(0, {-1, chunks.length}).transpose(1, 2).contiguous();
  };
  const Heads heads(inputs.shape, inputs.qkv_TC);
  const Tensor q = in_chunks(heads.q_THK), k = in_chunks(heads.k_THK), v = in_chunks(heads.v_THU);
  const Tensor g = in_chunks(inputs.g_TH.unsqueeze(2)), beta = in_chunks(inputs.beta_TH.unsqueeze(2));

  const Tensor places = at::arange(chunks.length, g.options());
  const Tensor is_earlier = places.unsqueeze(1).gt(places), is_seen = places.unsqueeze(1).ge(places);
  // Each stretch is summed by itself, since a difference of two long sums would lose its digits.
  const Tensor decays = (g * is_earlier).cumsum(2).exp() * is_seen;
  const Tensor from_start = g.cumsum(2).exp();
  const Tensor inverse = inverse_of_unit_lower(k.matmul(k.mT()) * decays * beta * is_earlier);
  const auto by_level = [&](const Tensor& x) { return x.split_with_sizes(chunks.counts); };
  const auto own_updates = by_level(inverse.matmul(v * beta));
  const auto erasers = by_level(inverse.matmul(k * (beta * from_start)));
  const auto readers = by_level(q * from_start);
  const auto weights = by_level(q.matmul(k.mT()) * decays);
  const auto writers = by_level(k.mT() * decays.slice(2, -1));
  const auto kept = by_level(from_start.slice(2, -1));

  std::vector<Tensor> outputs, states;
  Tensor state = first_states(inputs, chunks.counts[0]);
  for (size_t level = 0; level < chunks.counts.size(); ++level) {
    if (level > 0) state = state.index_select(0, chunks.parents[level]);
    const Tensor updates = own_updates[level] - erasers[level].matmul(state);
    outputs.push_back(readers[level].matmul(state) + weights[level].matmul(updates));
    state = state * kept[level] + writers[level].matmul(updates);
    if (inputs.states_LHKU.defined()) states.push_back(state);
  }
  if (!states.empty()) {
    inputs.states_LHKU.index_copy_(0, inputs.recurrence->to_S,
                                   states.size() == 1 ? state : at::cat(states).index_select(0, chunks.last_S));
  }
  return at::cat(outputs).transpose(1, 2).flatten(0, 1).index_select(0, chunks.places_T).to(inputs.qkv_TC.dtype());
}

DeltaGradients Kernels::delta_rule_backward(const Tensor& grad_THU, const DeltaRule& inputs) const {
  const c10::AutoGradMode graph(true);
  DeltaRule leaves = inputs;
  for (Tensor* x : {&leaves.qkv_TC, &leaves.g_TH, &leaves.beta_TH}) *x = x->detach().requires_grad_();
  backpropagate({delta_rule(leaves)}, {grad_THU});
  return {leaves.qkv_TC.grad(), leaves.g_TH.grad(), leaves.beta_TH.grad()};
}

Tensor plain::delta_rule_by_token(const DeltaRule& inputs) {
  const Heads heads(inputs.shape, inputs.qkv_TC);
  const auto q = heads.q_THK.unsqueeze(2).unbind(), k = heads.k_THK.unsqueeze(2).unbind();
  const auto v = heads.v_THU.unsqueeze(2).unbind();
  const auto kept = inputs.g_TH.exp().unflatten(1, {-1, 1, 1}).unbind();
  const auto beta = inputs.beta_TH.unflatten(1, {-1, 1, 1}).unbind();
  const std::span<const SegmentNode> segments = inputs.recurrence->segments();
  std::vector<Tensor> states = first_states(inputs, std::ssize(segments)).unbind();
  std::vector<Tensor> outputs;
  for (size_t i = 0; i < segments.size(); ++i) {
    const auto& [run, parent] = segments[i];
    Tensor state = states[parent.value_or(i)];
    for (int64_t t = run.row; t < run.row + run.length; ++t) {
      state = state * kept[t];
      state = state + k[t].mT() * (beta[t] * (v[t] - k[t].bmm(state)));
      outputs.push_back(q[t].bmm(state).squeeze(1));
    }
    states[i] = state;
  }
  if (inputs.states_LHKU.defined()) inputs.states_LHKU.index_copy_(0, inputs.recurrence->to_S, at::stack(states));
  return at::stack(outputs).to(inputs.qkv_TC.dtype());
}

}  // namespace burnish
