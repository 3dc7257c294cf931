#pragma once

#include "ops/parallel/shared_rows.h"

namespace burnish {

/// All the keys that a rank's queries see, brought together for one call of attention. Each query then has the softmax
/// that it has on a single rank, and so the same rounding. Packed rows and windows seldom need more than this.
struct GatheredKeys {
  /// Null where some rank would need too many of the others' keys, which must then pass in a ring. It is made once for
  /// a micro-batch.
  static const GatheredKeys* of(const ContextShard& shard, KvKind kind, Visibility visibility);

  RowRoute route;
  /// Its keys are the rows that the route brings.
  KeyMap keys;
  std::vector<SpanOrigin> origins;
};

}  // namespace burnish
