#include "ops/kv_cache.h"

namespace burnish {

std::pair<Tensor, Tensor> KvCache::extend(int64_t layer, const Tensor& rows_T, const Tensor& k_TGK,
                                          const Tensor& v_TGK) {
  auto& [k_LGK, v_LGK] = layers_[layer];
  if (!k_LGK.defined()) {
    k_LGK = at::empty({rows_, k_TGK.size(1), k_TGK.size(2)}, k_TGK.options());
    v_LGK = at::empty_like(k_LGK);
  }
  return {k_LGK.index_copy_(0, rows_T, k_TGK), v_LGK.index_copy_(0, rows_T, v_TGK)};
}

}  // namespace burnish
