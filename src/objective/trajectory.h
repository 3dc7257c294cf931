#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/example.h"
#include "ops/loss.h"

namespace burnish {

/// A prompt with what the policy made of it, and all that the updates on it need.
struct Trajectory {
  /// The tokens that the policy drew are its targets. Between its turns it may have others, such as a tool's result.
  Example example;
  /// Where a chat template has rewritten the earlier turns, the sequences in which those were drawn.
  std::vector<Example> earlier_branches;
  /// The answer without its stop token and other special tokens.
  std::string text;
  /// After tools were offered, all messages that follow the prompt, as a line of JSON.
  std::string messages;
  /// Which of the job's environments it has used.
  std::optional<int64_t> environment;
  struct ToolUse {
    int64_t calls = 0;
    int64_t failures = 0;
    /// Whether it ended because their results left no room for another turn.
    bool lacked_room = false;
  } tool_use;
  /// Whether it stopped by itself, and not at a limit on its length.
  bool ended = false;
  /// Whether it is left out of the loss. Its reward still counts in its group's mean.
  bool is_masked = false;
  /// GRPO and RLOO have one for all its tokens.
  double advantage = 0;

  /// Whether its sampler had another policy, or a temperature other than that of the loss.
  bool is_off_policy = false;

  // One number for each target, from before any update. Each is empty when the method does not need it.

  /// As its sampler gave them.
  std::vector<double> sampled_log_probs;
  /// Of the policy.
  std::vector<double> log_probs;
  std::vector<double> reference_log_probs;
  std::vector<double> values;
  std::vector<double> advantages;
  std::vector<double> returns;

  /// Adds the tokens that were drawn after `prompt`. That opens a branch unless it continues the example.
  void add_turn(std::span<const TokenId> prompt, std::span<const TokenId> drawn,
                std::span<const float> drawn_log_probs);
  /// Goes on with the branches of another.
  void append(Trajectory later);

  /// The earlier ones, and then the example.
  [[nodiscard]] std::vector<const Example*> branches() const;
  /// How many tokens the policy drew.
  [[nodiscard]] int64_t target_count() const;
  /// The tokens of each branch from its first target on.
  [[nodiscard]] std::vector<TokenId> completion() const;
  /// The example's last turn if there are messages, and else all from its first target on. And what comes before that.
  [[nodiscard]] std::span<const TokenId> answer() const;
  [[nodiscard]] std::span<const TokenId> before_answer() const;
};

using Trajectories = std::span<const Trajectory>;
using PerToken = std::vector<double> Trajectory::*;

// These pass over the trajectories that are masked.

/// All their branches.
std::vector<const Example*> examples_of(Trajectories trajectories);
/// From the scores of those to scores with one sequence for each trajectory.
Scores by_trajectory(const Scores& scores, Trajectories trajectories);
/// From an objective of the latter to one of the former.
Objective over_branches(const Objective& objective, Trajectories trajectories);
int64_t target_count(Trajectories trajectories);
/// A field of one trajectory after another, as Scores has their positions.
Tensor column_N(Trajectories trajectories, PerToken field);
/// Of the policy that drew each token to the reference.
inline Tensor log_ratios_N(Trajectories trajectories) {
  return column_N(trajectories, &Trajectory::log_probs) - column_N(trajectories, &Trajectory::reference_log_probs);
}
/// The inverse of `column_N`, for trajectories with these numbers of positions.
void set_column(std::span<Trajectory> trajectories, PerToken field, const Tensor& x_N, const Tensor& lengths_S);

}  // namespace burnish
