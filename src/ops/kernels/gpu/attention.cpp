// Lone queries read their keys in place. Flash attention, which takes the others, knows no shared prefix and no pages,
// so each span's keys are gathered for the length of a call.

#include "ops/kernels/plain/attention.h"

#include <numbers>

#include "ops/kernels/gpu/support.h"

namespace burnish::gpu {
namespace {

class Call {
 public:
  explicit Call(const AttentionInputs& inputs)
      : inputs_(inputs),
        index_(inputs.index != nullptr ? *inputs.index : SpanIndex(inputs.spans, inputs.q_THK.device())) {}

  /// Whether its spans are stretches of queries and of gathered keys, as those of any layout are.
  [[nodiscard]] bool is_in_stretches() const {
    return index_.most_queries > 0 && index_.in_order && (has_usual_mask() || inputs_.is_partial);
  }

  /// Flash attention's own dropout would not draw our masks, and libtorch's has no soft cap.
  [[nodiscard]] bool suits_flash(const Backend& backend) const {
    return backend.has_flash(inputs_.q_THK.scalar_type(), inputs_.q_THK.size(2), inputs_.shows_log_sums) &&
           !inputs_.dropout_keys_T.defined() && inputs_.settings.soft_cap == 0 && has_usual_mask();
  }

  [[nodiscard]] bool is_paged() const {
    return index_.pages_SP3.defined() && reads_pages(inputs_.q_THK.size(2)) && !inputs_.dropout_keys_T.defined();
  }

  [[nodiscard]] Attended attend_to_pages(const Backend& backend) const {
    const Tensor& q_SHK = inputs_.q_THK;
    const Tensor& pages_SP3 = index_.pages_SP3;
    const int64_t heads = q_SHK.size(1);
    const int64_t width = q_SHK.size(2);
    const int64_t pages = pages_SP3.size(0) * pages_SP3.size(1);
    const Format format = format_for(width, {q_SHK, inputs_.k_LGK, inputs_.v_LGK});
    const auto packs = static_cast<int>(width / format.pack);
    require(packs <= int64_t{widest_head_depth} * most_held_packs, "queries, keys and values are aligned");
    const Tensor outs = floats_beside(q_SHK, {pages, heads, width});
    const Tensor log_sums = floats_beside(q_SHK, {pages, heads});
    const PageResults results{elements<float>(outs), elements<float>(log_sums),
                              static_cast<uint32_t>(pages_SP3.size(1)), static_cast<uint32_t>(heads),
                              static_cast<uint32_t>(width)};

    const auto kv_heads = static_cast<uint32_t>(inputs_.k_LGK.size(1));
    const auto run = [&]<int together, int depth>(std::type_identity<AttendToPage<together, depth>>) {
      const uint32_t turns = (results.heads / kv_heads + together - 1) / together;
      backend.for_rows(
          AttendToPage<together, depth>{
              .results = results,
              .q = elements(q_SHK),
              .k = elements(inputs_.k_LGK),
              .v = elements(inputs_.v_LGK),
              .table = elements<KeyPage>(pages_SP3),
              .kv_heads = kv_heads,
              .turns = turns,
              .scale_to_bits = static_cast<float>(inputs_.settings.scale * std::numbers::log2e),
              .cap_in_bits = static_cast<float>(inputs_.settings.soft_cap * std::numbers::log2e),
              .visibility = inputs_.settings.visibility},
          format, pages * kv_heads * turns, packs);
    };
    if (packs > most_held_packs) {
      run(std::type_identity<AttendToPage<2, widest_head_depth>>());
    } else if (results.heads / kv_heads <= 2) {
      run(std::type_identity<AttendToPage<2>>());
    } else {
      run(std::type_identity<AttendToPage<4>>());
    }

    Attended attended{at::empty_like(q_SHK), floats_beside(q_SHK, {q_SHK.size(0), heads})};
    backend.for_each(MergePages{results, elements(attended.out_THK), elements<float>(attended.log_sums)}, format,
                     q_SHK.numel() / format.pack);
    return attended;
  }

  [[nodiscard]] AttentionInputs with_gathered_keys() const {
    AttentionInputs inputs = inputs_;
    inputs.k_LGK = gathered(inputs.k_LGK);
    inputs.v_LGK = gathered(inputs.v_LGK);
    return inputs;
  }

  [[nodiscard]] Flash flash() const {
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
            .reach = causal && window < index_.most_keys ? std::optional(window - 1) : std::nullopt,
            .is_partial = inputs_.is_partial};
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
  [[nodiscard]] bool has_usual_mask() const { return index_.end_with_keys || !inputs_.settings.visibility.causal; }

  [[nodiscard]] Tensor gathered(const Tensor& x_LGK) const {
    return index_.key_rows.defined() ? x_LGK.index_select(0, index_.key_rows) : x_LGK.narrow(0, 0, index_.keys);
  }

  const AttentionInputs& inputs_;
  SpanIndex index_;
};

}  // namespace

bool reads_pages(int64_t head_width) {
  return head_width / (head_width % full_pack == 0 ? full_pack : 1) <= int64_t{widest_head_depth} * most_held_packs;
}

Attended attend(const Backend& backend, const AttentionInputs& inputs) {
  const Call call(inputs);
  if (call.is_paged()) return call.attend_to_pages(backend);
  if (!call.is_in_stretches()) return plain::attend(inputs);
  if (!call.suits_flash(backend)) return attend_in_tiles(backend, call.with_gathered_keys());
  const auto [out_THK, log_sums] = backend.flash(call.flash());
  return {out_THK, log_sums};
}

AttentionGradients attend_backward(const Backend& backend, const Tensor& grad_THK, const AttentionInputs& inputs,
                                   const Attended& attended) {
  const Call call(inputs);
  if (!call.is_in_stretches()) return plain::attend_backward(grad_THK, inputs, attended);
  if (!call.suits_flash(backend)) {
    const auto [dq, dk, dv] = attend_in_tiles_backward(backend, grad_THK, call.with_gathered_keys(), attended);
    return {dq, call.scattered(dk), call.scattered(dv)};
  }
  const auto [dq, dk, dv] = backend.flash_backward(call.flash(), grad_THK, attended.out_THK, attended.log_sums);
  return {dq, call.scattered(dk), call.scattered(dv)};
}

}  // namespace burnish::gpu
