#pragma once

#include "train/loaded_models.h"
#include "train/method.h"

namespace burnish {

/// The verbs without gradients.
class Evaluator final : public Executor {
 public:
  explicit Evaluator(LoadedModels& models, int64_t steps_done = 0, int64_t total_steps = 0)
      : models_(models), context_{.trains = false, .steps_done = steps_done, .total_steps = total_steps} {}

  [[nodiscard]] StepContext context() const override { return context_; }
  std::vector<Completion> sample(Examples prompts, size_t samples, const Sampling& sampling, RandomKey key,
                                 Dialogue* dialogue) override {
    return models_.sample(prompts, samples, sampling, key, dialogue);
  }
  Scores score(const Batch& batch, ModelId model, std::optional<RandomKey> dropout_key) override {
    return models_.score(batch, model, dropout_key);
  }
  Metrics forward_backward(const Batch& batch, const Objective& objective, ModelId model) override {
    return models_.engine(model).evaluate(batch, objective);
  }

 private:
  LoadedModels& models_;
  StepContext context_;
};

/// The metrics of the method and of any task over all evaluation rows, with "eval_" before their names. Neither the
/// method nor a weight changes.
Metrics evaluate_models(const Method& method, const Job& job, LoadedModels& models, int64_t steps_done = 0,
                        int64_t total_steps = 0);

/// `burnish eval`: loads the job's models and scores its evaluation rows once. It writes no file.
Metrics evaluate_job(const Method& method, Job& job);

/// A mean over nothing has no place in JSON, nor in a mean over steps. A loss stays, since its absence would hide it.
Metrics without_nans(const Metrics& metrics, const std::string& prefix = "");

}  // namespace burnish
