#pragma once

#include <optional>

#include "core/options.h"
#include "objective/trajectory.h"

namespace burnish {

/// How to weigh tokens that another policy drew: by their probability under this one, over that under the other, and
/// within bounds (Yao et al., 2025).
struct ImportanceOptions {
  enum class Mode { token_truncate, token_mask, sequence_truncate, sequence_mask };

  bool corrects = true;
  Mode mode = Mode::sequence_mask;
  std::optional<double> least;
  std::optional<double> most = 3;

  void declare(OptionTable& table);
  [[nodiscard]] bool is_per_sequence() const { return mode == Mode::sequence_truncate || mode == Mode::sequence_mask; }
};

/// Those weights for a step's trajectories. One that is on policy has 1.
class ImportanceWeights {
 public:
  ImportanceWeights() = default;
  ImportanceWeights(const ImportanceOptions& options, Trajectories trajectories);

  /// Whether any may be other than 1.
  explicit operator bool() const { return sampled_N_.defined(); }
  [[nodiscard]] bool is_per_sequence() const { return options_.is_per_sequence(); }

  // These take the policy's log-probs from before its first update on the trajectories, at the positions of `scores`.

  /// Those of whichever policy drew each token.
  [[nodiscard]] Tensor sampled_N(const Scores& scores, const Tensor& before_N) const;
  [[nodiscard]] Tensor weights_N(const Scores& scores, const Tensor& before_N) const;
  [[nodiscard]] Metrics metrics(const Scores& scores, const Tensor& before_N) const;

 private:
  ImportanceOptions options_;
  /// NaN where a trajectory is on policy.
  Tensor sampled_N_;
};

}  // namespace burnish
