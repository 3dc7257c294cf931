#pragma once

#include <map>
#include <span>
#include <vector>

#include "ops/pass.h"
#include "sampler/scheduler.h"

namespace burnish {

/// What the cache had of one sequence when it ended, for a later prompt that starts alike. The weights must not change.
class KeptCache {
 public:
  /// Copies it out of the pools. The sequence must still hold its pages.
  void take(const Sequence& sequence, std::span<const KvKind> kinds, const KvCache& cache);

  /// Marks as cached as many of the prefix's tokens as it has. That comes before a scheduler gives it pages.
  void offer(Prefix& prefix, std::span<const KvKind> kinds);
  /// Copies those into the pages, and is then empty.
  void give(const Prefix& prefix, std::span<const KvKind> kinds, KvCache& cache);

  /// Of the last offer.
  [[nodiscard]] int64_t reused() const { return reused_; }

 private:
  std::vector<TokenId> tokens_;
  /// Each layer's rows from the first position that a later token sees.
  decltype(KvCache::layers) layers_;
  int64_t reused_ = 0;
};

}  // namespace burnish
