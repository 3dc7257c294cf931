#include "ops/attention.h"

#include <tuple>

#include "ops/autograd.h"

namespace burnish {

namespace {

Tensor attend_over(const Pass& pass, std::span<const AttentionSpan> spans, const SpanIndex* index,
                   const Tensor& cache_rows_L, const AttentionSettings& settings, int64_t layer,
                   const std::vector<Tensor>& qkv) {
  AttentionInputs inputs{.q_THK = detached(qkv[0]).contiguous(),
                         .k_LGK = detached(qkv[1]).contiguous(),
                         .v_LGK = detached(qkv[2]).contiguous(),
                         .spans = spans,
                         .settings = settings,
                         .dropout_keys_T = settings.dropout.rate > 0 ? pass.layout.dropout_keys_T : Tensor(),
                         .index = index};
  if (pass.cache != nullptr) {
    std::tie(inputs.k_LGK, inputs.v_LGK) = pass.cache->extend(layer, cache_rows_L, inputs.k_LGK, inputs.v_LGK);
  }
  const Attended attended = pass.kernels.attend(inputs);
  return record(attended.out_THK, qkv, false, [&pass, inputs, attended](const Tensor& grad_THK) {
    const auto [dq, dk, dv] = pass.kernels.attend_backward(grad_THK, inputs, attended);
    return std::vector{dq, dk, dv};
  });
}

}  // namespace

Tensor attend(const Pass& pass, const AttentionSettings& settings, int64_t layer, const Tensor& q_THK,
              const Tensor& k_TGK, const Tensor& v_TGK) {
  return attend_over(pass, pass.layout.spans, pass.layout.index.get(), pass.layout.cache_rows_T, settings, layer,
                     {q_THK, k_TGK, v_TGK});
}

Tensor attend_to_source(const Pass& pass, const AttentionSettings& settings, int64_t layer, const Tensor& q_THK,
                        const Tensor& k_LGK, const Tensor& v_LGK) {
  const Layout& layout = pass.layout;
  return attend_over(pass, layout.source_spans, layout.source_index.get(), layout.source->cache_rows_T, settings, layer,
                     {q_THK, k_LGK, v_LGK});
}

}  // namespace burnish
