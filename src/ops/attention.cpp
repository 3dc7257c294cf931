#include "ops/attention.h"

#include "ops/autograd.h"
#include "ops/kernels/trace.h"

namespace burnish {
namespace {

/// Stores new keys or values, and returns all of that layer's.
Tensor extended(Tensor& cached_LGK, int64_t capacity, const Tensor& rows_T, const Tensor& x_TGK) {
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

Tensor attend_to(KvKind kind, const Pass& pass, const AttentionSettings& settings, int64_t layer,
                 const std::vector<Tensor>& qkv) {
  const KeyMap& keys = pass.layout.keys_for(kind);
  AttentionInputs inputs{.q_THK = detached(qkv[0]).contiguous(),
                         .k_LGK = detached(qkv[1]).contiguous(),
                         .v_LGK = detached(qkv[2]).contiguous(),
                         .spans = keys.spans,
                         .settings = settings,
                         .dropout_keys_T = settings.dropout.rate > 0 ? pass.layout.dropout_keys_T : Tensor(),
                         .index = keys.index.get()};
  if (pass.cache != nullptr) {
    auto& [k_LGK, v_LGK] = pass.cache->layers[{kind, layer}];
    inputs.k_LGK = extended(k_LGK, pass.cache->rows.at(kind), keys.cache_rows_L, inputs.k_LGK);
    inputs.v_LGK =
        qkv[2].is_same(qkv[1]) ? k_LGK : extended(v_LGK, pass.cache->rows.at(kind), keys.cache_rows_L, inputs.v_LGK);
  }
  count_attention(inputs, 2);
  const Attended attended = pass.kernels.attend(inputs);
  return record(attended.out_THK, qkv, false, [&pass, inputs, attended](const Tensor& grad_THK) {
    count_attention(inputs, 5);
    const auto [dq, dk, dv] = pass.kernels.attend_backward(grad_THK, inputs, attended);
    return std::vector{dq, dk, dv};
  });
}

}  // namespace

Tensor attend(const Pass& pass, const AttentionSettings& settings, int64_t layer, const Tensor& q_THK,
              const Tensor& k_TGK, const Tensor& v_TGK) {
  return attend_to({.window = settings.visibility.window}, pass, settings, layer, {q_THK, k_TGK, v_TGK});
}

Tensor attend_to_side_input(const Pass& pass, const AttentionSettings& settings, int64_t layer, const Tensor& q_THK,
                            const Tensor& k_LGK, const Tensor& v_LGK) {
  return attend_to({.of_side_input = true}, pass, settings, layer, {q_THK, k_LGK, v_LGK});
}

}  // namespace burnish
