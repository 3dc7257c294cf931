#include "ops/attention.h"

#include <tuple>

#include "ops/autograd.h"

namespace burnish {

Tensor attend(const Pass& pass, const AttentionSettings& settings, int64_t layer, const Tensor& q_THK,
              const Tensor& k_TGK, const Tensor& v_TGK) {
  AttentionInputs inputs{.q_THK = q_THK.detach().contiguous(),
                         .k_LGK = k_TGK.detach().contiguous(),
                         .v_LGK = v_TGK.detach().contiguous(),
                         .spans = pass.layout.spans,
                         .settings = settings,
                         .dropout_keys_T = settings.dropout.rate > 0 ? pass.layout.dropout_keys_T : Tensor()};
  if (pass.cache != nullptr) {
    std::tie(inputs.k_LGK, inputs.v_LGK) =
        pass.cache->extend(layer, pass.layout.cache_rows_T, inputs.k_LGK, inputs.v_LGK);
  }
  const Attended attended = pass.kernels.attend(inputs);
  return record(attended.out_THK, {q_THK, k_TGK, v_TGK}, false, [&pass, inputs, attended](const Tensor& grad_THK) {
    const auto [dq, dk, dv] = pass.kernels.attend_backward(grad_THK, inputs, attended);
    return std::vector{dq, dk, dv};
  });
}

}  // namespace burnish
