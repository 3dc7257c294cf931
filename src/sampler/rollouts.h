#pragma once

#include <optional>
#include <span>
#include <vector>

#include "sampler/sampler.h"

namespace burnish {

/// The other side of rollouts that have several turns, such as their tools. Every rank calls it alike.
class Dialogue {
 public:
  struct NextTurn {
    /// All that the model reads in it. It need not start as the last turn's prompt did.
    std::vector<TokenId> prompt;
    int64_t most_tokens = 0;
  };

  virtual ~Dialogue() = default;

  /// Takes a rollout's turn, and starts any work on it. Returns whether the rollout waits for that.
  virtual bool end_turn(size_t rollout, const Completion& turn) = 0;
  /// Waits for the work of these rollouts. One that gets no next turn has ended.
  virtual std::vector<std::optional<NextTurn>> next_turns(std::span<const size_t> rollouts) = 0;
};

/// Continues each prompt, and returns the completions prompt by prompt. A draw follows from the key, the prompt's
/// index, the sample and the position alone. Replicas divide the work. Every rank must call it alike, and gets the
/// same. With a dialogue, the sampling must have turns, and only the dialogue gets them.
std::vector<Completion> complete(Policy& policy, Examples prompts, const Sampling& sampling, RandomKey key,
                                 const SamplerSettings& settings = {}, Dialogue* dialogue = nullptr);

}  // namespace burnish
