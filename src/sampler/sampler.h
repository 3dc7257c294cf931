#pragma once

#include <functional>
#include <vector>

#include "engine/batch.h"
#include "engine/policy.h"
#include "sampler/kept_cache.h"
#include "sampler/sampler_memory.h"
#include "sampler/sampling.h"

namespace burnish {

struct Completion {
  /// With the stop token, if it drew one.
  std::vector<TokenId> tokens;
  /// See Choice.
  std::vector<float> log_probs;
  /// Whether it stopped by itself, and not at a limit on its length.
  bool ended = false;
};

struct SamplerSettings {
  /// The completions of each prompt.
  size_t samples = 1;
  /// What the first prompt counts as, for its draws.
  size_t first_prompt = 0;
  SamplerLimits limits;
  /// Is told when memory has run out, and the call starts again with its limits halved.
  std::function<void()> on_retry;
  /// Is told of each token that this replica draws, with the index of its completion.
  std::function<void(size_t index, const Completion& so_far)> watch;
  /// Optional, for a call with one completion. Its prompt starts from what this has, and it leaves its own cache there.
  KeptCache* kept = nullptr;
};

/// Continues each prompt, by continuous batching over a paged cache, and returns the completions prompt by prompt.
/// A draw follows from the key, the prompt's index, the sample and the position alone. Replicas divide the work. Every
/// rank must call it alike, and gets the same. Throws OutOfMemory when not even one sequence at a time fits.
std::vector<Completion> complete(Policy& policy, Examples prompts, const Sampling& sampling, RandomKey key,
                                 const SamplerSettings& settings = {});

}  // namespace burnish
