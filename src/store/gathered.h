#pragma once

#include <span>
#include <vector>

#include "store/weight_store.h"

namespace burnish {

/// While it lives, these weights are whole on the device, so that leases of them move nothing and need no other rank.
/// A sampler, which leases each once for every token, gains the most. No update may happen meanwhile.
class Gathered {
 public:
  /// All peers must make it alike. Unless all have the room, none gathers anything.
  Gathered(WeightStore& store, std::span<const Weight> weights);
  Gathered(const Gathered&) = delete;
  Gathered& operator=(const Gathered&) = delete;
  ~Gathered();

  [[nodiscard]] bool empty() const { return weights_.empty(); }

 private:
  std::vector<StoredWeight*> weights_;
};

}  // namespace burnish
