#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/batch.h"
#include "io/formats/json.h"

namespace burnish {

/// A prompt with one completion.
struct Rollout {
  /// The completion's tokens are its targets.
  Example example;
  /// The completion without its stop token and other special tokens.
  std::string text;
  /// Whether it stopped by itself, and not at a limit on its length.
  bool ended = false;
  /// As it was sampled. Empty for one that the user brings, and where they would differ from a training pass's.
  std::vector<float> log_probs;

  [[nodiscard]] std::span<const TokenId> completion() const {
    return std::span(example.tokens).last(example.target_count());
  }
  /// The prompt's row, which has "prompt" as text or as messages.
  [[nodiscard]] Json row() const { return Json::parse(example.record); }
};

using Rollouts = std::span<const Rollout>;

inline std::vector<const Example*> examples_of(Rollouts rollouts) {
  std::vector<const Example*> examples;
  for (const Rollout& rollout : rollouts) examples.push_back(&rollout.example);
  return examples;
}

}  // namespace burnish
