#pragma once

#include <map>
#include <utility>

#include "ops/tensor.h"

namespace burnish {

/// The keys and values of tokens that a sampler has already run, in rows that the sampler assigns.
class KvCache {
 public:
  explicit KvCache(int64_t rows) : rows_(rows) {}

  /// Stores a layer's new keys and values, and returns all of that layer's.
  std::pair<Tensor, Tensor> extend(int64_t layer, const Tensor& rows_T, const Tensor& k_TGK, const Tensor& v_TGK);

  void clear() { layers_.clear(); }

 private:
  int64_t rows_;
  std::map<int64_t, std::pair<Tensor, Tensor>> layers_;
};

}  // namespace burnish
