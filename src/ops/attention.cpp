#include "ops/attention.h"

#include "ops/autograd.h"
#include "ops/kernels/trace.h"
#include "ops/parallel/gathered_keys.h"
#include "ops/parallel/ring_attention.h"

namespace burnish {
namespace {

/// Stores new keys or values, and returns all of that layer's.
Tensor extended(const Pass& pass, Tensor& cached_LGK, KvKind kind, const Tensor& rows_T, const Tensor& new_TGK) {
  const Tensor x_TGK = new_TGK.to(pass.kernels.cache_dtype(new_TGK.scalar_type()));
  const int64_t capacity = pass.cache->rows.at(kind);
  if (!cached_LGK.defined()) cached_LGK = at::empty({capacity, x_TGK.size(1), x_TGK.size(2)}, x_TGK.options());
  return cached_LGK.index_copy_(0, rows_T, x_TGK);
}

/// `products` is how many it takes of the size of the scores.
void count_attention(const AttentionInputs& inputs, double products) {
  Trace* const trace = Trace::current();
  if (trace == nullptr) return;
  const Tensor& q_THK = inputs.q_THK;
  trace->work.attention.push_back({q_THK.size(0), q_THK.size(2),
                                   products * static_cast<double>(q_THK.size(1) * q_THK.size(2)),
                                   inputs.settings.visibility});
}

/// A sink only adds to the softmax's denominator. The backward pass rebuilds the weights from that, so no kernel needs
/// to know of sinks.
Attended with_sinks(const Attended& attended, const Tensor& sinks_H) {
  const Tensor log_sums_TH = at::logaddexp(attended.log_sums, sinks_H);
  return {attended.out_THK.mul_((attended.log_sums - log_sums_TH).exp_().unsqueeze(2)), log_sums_TH};
}

Tensor gradient_of_sinks(const Tensor& grad_THK, const Attended& attended, const Tensor& sinks_H) {
  return -((grad_THK * attended.out_THK).sum(2, false, at::kFloat) * (sinks_H - attended.log_sums).exp_()).sum(0);
}

Tensor attend_to(KvKind kind, const Pass& pass, const AttentionSettings& settings, int64_t layer,
                 std::vector<Tensor> qkv, const Tensor& sinks_H = {}) {
  const ContextShard* const shard = pass.layout.shard.get();
  const GatheredKeys* const gathered = shard != nullptr ? GatheredKeys::of(*shard, kind, settings.visibility) : nullptr;
  if (gathered != nullptr) {
    for (Tensor& x : std::span(qkv).last(2)) x = fetch_rows(*pass.context, gathered->route, x).second;
  }
  const bool in_ring = shard != nullptr && gathered == nullptr;
  const KeyMap none({}, at::kCPU);
  const KeyMap& keys = in_ring ? none : gathered != nullptr ? gathered->keys : pass.layout.keys_for(kind);
  AttentionInputs inputs{.q_THK = detached(qkv[0]).contiguous(),
                         .k_LGK = detached(qkv[1]).contiguous(),
                         .v_LGK = detached(qkv[2]).contiguous(),
                         .spans = keys.spans,
                         .settings = settings,
                         .dropout_keys_T = settings.dropout.rate > 0 ? pass.layout.dropout_keys_T : Tensor(),
                         .index = keys.index.get(),
                         .shows_log_sums = sinks_H.defined()};
  if (gathered != nullptr) inputs.origins = gathered->origins;
  if (pass.cache != nullptr) {
    auto& [k_LGK, v_LGK] = pass.cache->layers[{kind, layer}];
    inputs.k_LGK = extended(pass, k_LGK, kind, keys.cache_rows_L, inputs.k_LGK);
    inputs.v_LGK = qkv[2].is_same(qkv[1]) ? k_LGK : extended(pass, v_LGK, kind, keys.cache_rows_L, inputs.v_LGK);
  }
  count_attention(inputs, 2);
  Attended attended = in_ring ? attend_in_ring(pass, kind, inputs) : pass.kernels.attend(inputs);
  if (sinks_H.defined()) attended = with_sinks(attended, detached(sinks_H));
  const Tensor trained_H = sinks_H.defined() && sinks_H.requires_grad() ? detached(sinks_H) : Tensor();
  if (trained_H.defined()) qkv.push_back(sinks_H);
  return record(attended.out_THK, std::move(qkv), false,
                [&pass, kind, in_ring, inputs, attended, trained_H](const Tensor& grad_THK) {
                  count_attention(inputs, 5);
                  const auto [dq, dk, dv] = in_ring ? attend_in_ring_backward(pass, kind, grad_THK, inputs, attended)
                                                    : pass.kernels.attend_backward(grad_THK, inputs, attended);
                  if (!trained_H.defined()) return std::vector{dq, dk, dv};
                  return std::vector{dq, dk, dv, gradient_of_sinks(grad_THK, attended, trained_H)};
                });
}

}  // namespace

Tensor attend(const Pass& pass, const AttentionSettings& settings, int64_t layer, const Tensor& q_THK,
              const Tensor& k_TGK, const Tensor& v_TGK, const Tensor& sinks_H) {
  return attend_to({.window = settings.visibility.window}, pass, settings, layer, {q_THK, k_TGK, v_TGK}, sinks_H);
}

Tensor attend_to_side_input(const Pass& pass, const AttentionSettings& settings, int64_t layer, const Tensor& q_THK,
                            const Tensor& k_LGK, const Tensor& v_LGK) {
  return attend_to({.of_side_input = true}, pass, settings, layer, {q_THK, k_LGK, v_LGK});
}

}  // namespace burnish
