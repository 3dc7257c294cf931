#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace burnish {

using TokenId = int32_t;

/// What a model reads beside a sequence: an encoder-decoder's source text. It runs through blocks of its own, whole and
/// once for all the sequences of a group, and has no targets.
struct SideInput {
  std::vector<TokenId> tokens;

  /// Of the hidden states that it becomes.
  [[nodiscard]] int64_t rows() const { return static_cast<int64_t>(tokens.size()); }
  [[nodiscard]] bool empty() const { return tokens.empty(); }

  bool operator==(const SideInput&) const = default;
};

/// One sequence as the model sees it. Examples never attend to each other.
struct Example {
  std::vector<TokenId> tokens;
  /// 1 where that token is predicted from those before it; never set for the first token.
  /// For a reward model, 1 at the token that is scored instead: the last, even if it is the first.
  std::vector<uint8_t> is_target;
  /// The line of the data file on which its row starts, for messages.
  int64_t line = 0;
  /// On the chosen example of a pair: by how much its reward should exceed the rejected one's.
  double margin = 0;
  /// KTO's label.
  bool desirable = false;
  /// Whether it is a branch of the same chat as the example before it. Their common start then runs once.
  bool branches_off = false;
  /// For KTO: the next tokens of a completion that max_length cut short, which may fit after another prompt.
  /// For a reward model: the pad tokens after the one that is scored.
  std::vector<TokenId> cut_off;
  SideInput side_input;
  /// For a prompt: its row as a line of JSON, for rewards.
  std::string record;

  [[nodiscard]] int64_t length() const { return static_cast<int64_t>(tokens.size()); }

  [[nodiscard]] int64_t total_length() const { return length() + side_input.rows(); }
  [[nodiscard]] int64_t target_count() const {
    int64_t count = 0;
    for (const uint8_t target : is_target) count += target;
    return count;
  }

  bool operator==(const Example&) const = default;
};

}  // namespace burnish
