#pragma once

#include <vector>

#include "sampler/sampling.h"

namespace burnish {

struct Completion {
  /// With the stop token, if it drew one.
  std::vector<TokenId> tokens;
  /// See Choice.
  std::vector<float> log_probs;
  /// Whether it stopped by itself, and not at a limit on its length.
  bool ended = false;
  /// Where the sampling asks for them, one after another: those of these tokens, and of the prompt's.
  std::vector<Choice> rankings;
  std::vector<Choice> prompt_rankings;
};

/// One sequence that a Sampler has been asked for, in its present turn.
struct Generation {
  std::vector<TokenId> prompt;
  SideInput side_input;
  const Sampling* sampling = nullptr;
  /// A draw follows from this and from how many tokens the sequence has drawn before, in all its turns.
  RandomKey key{0};
  int64_t drawn_earlier = 0;
  int64_t most_tokens = 0;
  int replica = 0;
  Completion completion;

  [[nodiscard]] bool is_done() const { return completion.ended || std::ssize(completion.tokens) >= most_tokens; }
};

}  // namespace burnish
