#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/batch.h"
#include "engine/cost/batch_shape.h"
#include "ops/layout.h"
#include "store/placement.h"

namespace burnish {

/// Indices of groups.
using MicroBatch = std::vector<size_t>;

/// Tokens from an example's last target on predict nothing, so only a loss on the routers needs them to run.
enum class Extent { to_last_target, whole };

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
};

struct MicroBatching {
  int64_t max_tokens = 1024;
  int replicas = 1;
  /// A pipeline needs several micro-batches to keep its stages busy.
  int64_t least_rounds = 1;

  static MicroBatching among(const Ranks& ranks, int64_t max_tokens) {
    const int64_t stages = ranks.stages.size();
    return {max_tokens, ranks.replicas.size(), stages > 1 ? 2 * stages : 1};
  }
};

BatchShape shape_of(const Batch& batch, std::span<const size_t> groups, Extent extent);

/// Batch::group_ends for rollouts: neighbours with the same prompt form a group. It is cut where it would pass both
/// `max_tokens` and twice the longest example, and so that there are `least_groups`.
std::vector<size_t> group_by_prompt(Examples examples, int64_t max_tokens, int64_t least_groups);

/// The batch as this model runs it: with those groups, if it asks for them.
Batch regrouped(Batch batch, const Workload& workload, int64_t max_tokens, const Ranks& ranks);

/// Cuts a batch into micro-batches of at most `max_tokens`, and deals them to the replicas; a longer group goes
/// alone. All get the same number, some perhaps empty, and about the same work both in all and in each round.
/// A group without a target is left out, since it adds nothing.
std::vector<std::vector<MicroBatch>> deal(const Batch& batch, const Workload& workload, const MicroBatching& batching);

/// Lays out the chosen groups, with their scored positions in the order of their examples. A group's dropout follows
/// from the key and its index in the batch, and so not from how it was dealt.
Layout lay_out(const Batch& batch, std::span<const size_t> chosen, std::optional<RandomKey> dropout_key,
               Extent extent = Extent::to_last_target, at::Device device = at::kCPU);

}  // namespace burnish
