#pragma once

#include "engine/batch.h"
#include "engine/cost/stage_cost.h"
#include "sampler/sampling.h"
#include "sampler/scheduler.h"

namespace burnish {

struct SamplerLimits {
  /// The device memory for the cache, for gathered weights and for the passes. It is the same on all replicas of a
  /// stage.
  int64_t free_bytes = int64_t{1} << 30;
  int64_t pass_tokens = 1024;
  /// How often memory has run out. Each time halves those two, and the sequences that run at once.
  int halvings = 0;
};

/// The first of some completions that a replica draws. Runs of neighbours keep the samples of a prompt together, and
/// the first replica is never the one with none.
inline size_t first_completion_of(size_t replica, size_t replicas, size_t completions) {
  return (completions * replica + replicas - 1) / replicas;
}

/// The most tokens that can follow a prompt, in a model with this many positions.
int64_t most_new_tokens(const Example& prompt, const Sampling& sampling, std::optional<int64_t> position_limit);

/// How one stage of a replica divides its memory while it samples.
struct SamplerMemory {
  /// It has the same answer on all replicas, but for the pages.
  SamplerMemory(const StageCost& stage, Examples prompts, size_t samples, const Sampling& sampling,
                std::optional<int64_t> position_limit, const SamplerLimits& limits);

  /// Each pool has no more pages than could be used, and no fewer than the longest sequence needs.
  Scheduler::Limits schedule;
  /// The share that the pools have of the pages which would hold no sequence back.
  double useful_share = 1;
  /// Whether the weights stay leased for the whole call.
  bool gathers = false;
  /// Whether they are then made dense, with their adapters folded in. Only a GPU gains by that.
  bool folds = false;
  Footprint memory;
};

}  // namespace burnish
