#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/example.h"
#include "core/options.h"
#include "core/random.h"
#include "ops/kernels/kernels.h"

namespace burnish {

/// How tokens are drawn, and where a completion ends.
struct Sampling {
  int64_t max_new_tokens = 256;
  int64_t min_new_tokens = 0;
  /// Of a prompt and its completion together.
  std::optional<int64_t> max_length;
  double temperature = 0;
  int64_t top_k = 0;
  double top_p = 1;
  double min_p = 0;
  double repetition_penalty = 1;
  /// OpenAI's: taken off the logit of each token that the completion has, once and for each time.
  double presence_penalty = 0;
  double frequency_penalty = 0;
  /// Added to the logits of these tokens.
  std::map<TokenId, float> logit_bias;
  std::vector<TokenId> stop_tokens;
  /// Whether a completion ends here for another reason, such as its text.
  std::function<bool(std::span<const TokenId> completion)> ends;
  /// The most sequences that a replica decodes at once, and the most memory for their keys and values. These and the
  /// next change no result.
  std::optional<int64_t> most_running;
  std::optional<int64_t> cache_bytes;
  /// Whether sharded or offloaded weights may stay whole on the device for a whole call.
  bool gathers = true;
  /// Whether a sequence may be any mixture of prompt and own tokens up to its length, as one with several turns is.
  bool has_turns = false;
  /// With it, a completion has rankings: each token's log-prob at temperature 1, and this many of the likeliest.
  std::optional<int64_t> top_log_probs;
  /// Whether the tokens of the prompt, from its second, are ranked too.
  bool ranks_prompt = false;

  /// Declares all but the two limits on length and the temperature, which each command names and bounds in its way.
  void declare(OptionTable& table);

  /// Whether draws follow anything but the softmax at the temperature.
  [[nodiscard]] bool distorts() const;

  /// Whether one call of choose_tokens serves both.
  [[nodiscard]] bool draws_like(const Sampling& other) const;
  /// How many Choices a token's ranking has, the token's own first.
  [[nodiscard]] int64_t ranking_size() const { return top_log_probs ? *top_log_probs + 1 : 0; }

  /// Whether a completion, which must have a token, stops at its last.
  [[nodiscard]] bool stops(std::span<const TokenId> completion) const;

  /// The completion up to its stop token, if it has one.
  [[nodiscard]] std::span<const TokenId> without_stop(std::span<const TokenId> completion) const;
};

/// A sequence that is about to draw its next token.
struct PendingDraw {
  RandomKey key;
  std::span<const TokenId> prompt;
  std::span<const TokenId> completion;
};

/// Draws a token for each of the rows, on the device that has their logits.
std::vector<Choice> choose_tokens(const Kernels& kernels, const Tensor& logits_SV, const Sampling& sampling,
                                  std::span<const PendingDraw> rows);

/// Appends a ranking for each row: its own token, and then the `top` likeliest.
void rank_tokens(const Tensor& logits_SV, std::span<const TokenId> tokens, int64_t top, std::vector<Choice>& rankings);

}  // namespace burnish
