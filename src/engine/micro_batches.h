#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "engine/segment_tree.h"
#include "store/placement.h"

namespace burnish {

/// Indices of groups.
using MicroBatch = std::vector<size_t>;

/// What a group costs a model, in multiply-adds.
struct Workload {
  Extent extent = Extent::to_last_target;
  int64_t per_token = 1;
  /// In the head.
  int64_t per_target = 0;
  /// In attention, for each token and each one before it.
  int64_t per_pair = 0;
  /// See DecoderConfig.
  std::optional<int64_t> short_context;
  /// See Model.
  bool drops = false;
};

struct MicroBatching {
  /// Each tile reads all of a feed-forward's weights, and a shorter one would save next to nothing.
  static constexpr int64_t least_tile = 128;

  int64_t max_tokens = 1024;
  int replicas = 1;
  /// A pipeline needs several micro-batches to keep its stages busy.
  int64_t least_rounds = 1;
  /// The ranks of each replica, among which those tokens are divided.
  int sharers = 1;

  /// Where each rank runs up to this many tokens at once.
  static MicroBatching among(const Ranks& ranks, const Batch& batch, int64_t rank_tokens);

  /// A shape with no tokens that runs so.
  [[nodiscard]] BatchShape empty_shape() const {
    return {.sharers = sharers, .tile = std::max(max_tokens / sharers, least_tile)};
  }
};

/// Batch::group_ends for rollouts: neighbours with the same prompt form a group. It is cut where it would pass both
/// `max_tokens` and twice the longest example, and so that there are `least_groups`. The branches of one rollout
/// are a group by themselves.
std::vector<size_t> group_by_prompt(Examples examples, int64_t max_tokens, int64_t least_groups);

/// The batch as this model runs it, in passes that are given a dropout key or not.
Batch as_run_by(const Workload& workload, Batch batch, bool has_dropout_key);
/// The same with those groups, if it asks for them.
Batch regrouped(Batch batch, const Workload& workload, bool has_dropout_key, int64_t max_tokens, const Ranks& ranks);

/// Cuts a batch into micro-batches of at most `max_tokens`, and deals them to the replicas; a longer group goes
/// alone. All get the same number, some perhaps empty, and about the same work both in all and in each round.
/// A group without a target is left out, since it adds nothing.
std::vector<std::vector<MicroBatch>> deal(const Batch& batch, const Workload& workload, const MicroBatching& batching);

}  // namespace burnish
