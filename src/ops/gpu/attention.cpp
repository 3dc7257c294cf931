// Flash attention knows no shared prefix and no pages, so each span's keys are gathered for the length of a call.

#include "ops/plain/attention.h"

#include "ops/gpu/support.h"

namespace burnish::gpu {
namespace {

class Call {
 public:
  explicit Call(const AttentionInputs& inputs)
      : inputs_(inputs),
        index_(inputs.index != nullptr ? *inputs.index : SpanIndex(inputs.spans, inputs.q_THK.device())) {}

  /// Its own dropout would not draw our masks.
  [[nodiscard]] bool suits(const Backend& backend) const {
    return backend.has_flash(inputs_.q_THK.scalar_type(), inputs_.q_THK.size(2)) && index_.most_queries > 0 &&
           !inputs_.dropout_keys_T.defined() && index_.in_order &&
           (index_.end_with_keys || !inputs_.settings.visibility.causal);
  }

  [[nodiscard]] Flash flash() const {
    const auto gathered = [&](const Tensor& x_LGK) {
      return index_.key_rows.defined() ? x_LGK.index_select(0, index_.key_rows) : x_LGK.narrow(0, 0, index_.keys);
    };
    const auto& [causal, window] = inputs_.settings.visibility;
    return {.q_THK = inputs_.q_THK,
            .k_LGK = gathered(inputs_.k_LGK),
            .v_LGK = gathered(inputs_.v_LGK),
            .query_starts = index_.query_starts,
            .key_starts = index_.key_starts,
            .most_queries = index_.most_queries,
            .most_keys = index_.most_keys,
            .scale = inputs_.settings.scale,
            .causal = causal,
            .reach = causal && window < index_.most_keys ? std::optional(window - 1) : std::nullopt};
  }

  /// From the gradient of the gathered keys or values to that of the given ones.
  [[nodiscard]] Tensor scattered(const Tensor& grad_LGK) const {
    const bool gathers = index_.key_rows.defined();
    if (!gathers && index_.keys == inputs_.k_LGK.size(0)) return grad_LGK;
    const Tensor sum_LGK = at::zeros_like(inputs_.k_LGK, at::kFloat);
    if (gathers) {
      sum_LGK.index_add_(0, index_.key_rows, grad_LGK.to(at::kFloat));
    } else {
      sum_LGK.narrow(0, 0, index_.keys).copy_(grad_LGK);
    }
    return sum_LGK.to(grad_LGK.dtype());
  }

 private:
  const AttentionInputs& inputs_;
  SpanIndex index_;
};

}  // namespace

Attended attend(const Backend& backend, const AttentionInputs& inputs) {
  const Call call(inputs);
  if (!call.suits(backend)) return plain::attend(inputs);
  const auto [out_THK, log_sum_HT] = backend.flash(call.flash());
  return {out_THK, log_sum_HT.t()};
}

AttentionGradients attend_backward(const Backend& backend, const Tensor& grad_THK, const AttentionInputs& inputs,
                                   const Attended& attended) {
  const Call call(inputs);
  if (!call.suits(backend)) return plain::attend_backward(grad_THK, inputs, attended);
  const auto [dq, dk, dv] =
      backend.flash_backward(call.flash(), grad_THK, attended.out_THK, attended.log_sum_TH.t().contiguous());
  return {dq, call.scattered(dk), call.scattered(dv)};
}

}  // namespace burnish::gpu
