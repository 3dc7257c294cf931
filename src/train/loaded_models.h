#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/engine.h"
#include "train/executor.h"
#include "train/reference/reference_cache.h"

namespace burnish {

/// A job's models with their weights, placed alike and sharing the policy's frozen ones. Every rank calls it alike.
class LoadedModels {
 public:
  /// Takes the job's model specs. A reference that is precomputed is not loaded, and `reference_log_probs` stand in.
  /// `earlier` are those of a like job under the same plan, whose frozen weights it shares.
  LoadedModels(Job& job, const ExecutionPlan& plan, LogProbCache reference_log_probs,
               const LoadedModels* earlier = nullptr);

  [[nodiscard]] Policy& policy() const { return engine(ModelId::policy).policy(); }
  [[nodiscard]] Engine& engine(ModelId model) const { return models_[static_cast<size_t>(model)]->engine; }
  /// Those of the policy and of a value model.
  [[nodiscard]] std::vector<Engine*> trained_engines() const;

  /// For a sampler that runs between steps.
  [[nodiscard]] SamplerSettings sampler_settings();

  /// As in Executor.
  std::vector<Completion> sample(Examples prompts, size_t samples, const Sampling& sampling, RandomKey key,
                                 Dialogue* dialogue);
  [[nodiscard]] Scores score(const Batch& batch, ModelId model, std::optional<RandomKey> dropout_key) const;

  /// Moves a reference that follows the policy, if that is due.
  void sync_reference(int64_t steps_done);

  /// Writes the trained models, with their optimizers' state if `resumable`. Only the leading rank needs the folder.
  void save(const Path& folder, bool resumable) const;
  void restore(const Path& checkpoint);

 private:
  struct Loaded {
    Loaded(ModelSpec model_spec, const TrainingOptions& options, RandomKey key, const ExecutionPlan& plan,
           const Policy* lender);

    Policy model;
    Engine engine;
  };

  Console& console_;
  /// In the order of their ids, with null for a precomputed reference.
  std::vector<std::unique_ptr<Loaded>> models_;
  Loaded* value_model_ = nullptr;
  /// Of such a reference.
  WeightStore* follower_ = nullptr;
  ReferenceSync sync_;
  LogProbCache reference_log_probs_;
  int sampler_halvings_ = 0;
};

}  // namespace burnish
