#pragma once

#include <functional>

#include "plan/job_profile.h"
#include "train/executor.h"

namespace burnish {

/// Stands in for a Trainer, to find out what a method's step asks of its models. It needs no weights.
///
/// Each completion is as long as it may be, and like no other. Scores are zero, and have only one position for each
/// example, so that a dry run costs no tensor work for each token. A step must therefore take the lengths of what is
/// scored from the Scores, and not from the examples.
class DryRun final : public Executor {
 public:
  /// Is told of each call, whose examples last only until it returns, and of how many such calls it stands for.
  using Listener = std::function<void(PlannedCall call, double times)>;

  DryRun(bool trains, Listener listener) : trains_(trains), listener_(std::move(listener)) {}

  [[nodiscard]] StepContext context() const override { return {.trains = trains_, .is_dry_run = true}; }
  std::vector<Completion> sample(Examples prompts, size_t samples, const Sampling& sampling, RandomKey key,
                                 Dialogue* dialogue) override;
  Scores score(const Batch& batch, ModelId model, std::optional<RandomKey> dropout_key) override;
  Metrics forward_backward(const Batch& batch, const Objective& objective, ModelId model) override;
  void repeat(int64_t times, const std::function<bool(int64_t index)>& work) override;

 private:
  bool trains_;
  Listener listener_;
  double times_ = 1;
};

}  // namespace burnish
