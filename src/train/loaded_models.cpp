#include "train/loaded_models.h"

#include "train/output/own_files.h"

namespace burnish {

LoadedModels::Loaded::Loaded(ModelSpec model_spec, const TrainingOptions& options, RandomKey key,
                             const ExecutionPlan& plan, const Policy* lender)
    : model(std::move(model_spec), options.runtime, options.optimizer, key, plan, lender), engine(model, plan) {}

LoadedModels::LoadedModels(Job& job, const ExecutionPlan& plan, LogProbCache reference_log_probs,
                           const LoadedModels* earlier)
    : console_(job.call.console), reference_log_probs_(std::move(reference_log_probs)) {
  const RandomKey key(job.options.seed);
  const auto lender = [&](size_t index) -> const Policy* {
    return earlier != nullptr ? &earlier->models_.at(index)->model : index > 0 ? &policy() : nullptr;
  };
  models_.push_back(
      std::make_unique<Loaded>(std::move(job.model_spec), job.options, key.with("adapter"), plan, lender(0)));
  for (OtherModel& other : job.other_models) {
    std::unique_ptr<Loaded>& loaded = models_.emplace_back();
    if (other.is_precomputed) continue;
    const bool is_value = other.role == OtherModel::Role::value;
    const bool follows = other.spec.tuning.follows;
    loaded = std::make_unique<Loaded>(std::move(other.spec), job.options,
                                      key.with(is_value ? "value model" : "adapter"), plan, lender(models_.size() - 1));
    if (is_value) value_model_ = loaded.get();
    if (follows) {
      follower_ = &loaded->model.store();
      sync_ = other.sync;
    }
    if (other.role == OtherModel::Role::teacher) engine(ModelId::policy).learn_from(loaded->model);
  }
}

std::vector<Engine*> LoadedModels::trained_engines() const {
  std::vector<Engine*> engines = {&engine(ModelId::policy)};
  if (value_model_ != nullptr) engines.push_back(&value_model_->engine);
  return engines;
}

SamplerSettings LoadedModels::sampler_settings() {
  const auto on_retry = [this] {
    if (++sampler_halvings_ > 1) return;
    console_.warn(
        "a rank ran out of memory, so fewer sequences are sampled at a time from now on. The result is the same.");
  };
  // The KV cache takes the memory that activations do in training.
  const Engine& own = engine(ModelId::policy);
  return {.limits = {own.free_bytes(), own.micro_batch_tokens(), sampler_halvings_}, .on_retry = on_retry};
}

std::vector<Completion> LoadedModels::sample(Examples prompts, size_t samples, const Sampling& sampling, RandomKey key,
                                             Dialogue* dialogue) {
  SamplerSettings settings = sampler_settings();
  settings.samples = samples;
  return complete(policy(), prompts, sampling, key, settings, dialogue);
}

Scores LoadedModels::score(const Batch& batch, ModelId model, std::optional<RandomKey> dropout_key) const {
  if (models_[static_cast<size_t>(model)]) return engine(model).score(batch, dropout_key);
  return {score_table(Score::log_prob, reference_log_probs_.log_probs_N(batch)), batch.counts()};
}

void LoadedModels::sync_reference(int64_t steps_done) {
  if (follower_ != nullptr && steps_done % sync_.steps == 0) follower_->move_towards(policy().store(), sync_.share);
}

void LoadedModels::save(const Path& folder, bool resumable) const {
  const auto write = [&](const Policy& model, const Path& own_folder) {
    model.save(own_folder);
    if (resumable) model.save_training_state(own_folder);
  };
  if (value_model_ != nullptr) {
    if (policy().placement().ranks.leads()) make_folder(folder / value_model_folder);
    write(value_model_->model, folder / value_model_folder);
  }
  if (follower_ != nullptr && resumable) follower_->save_weights(folder, reference_stem, at::kFloat);
  write(policy(), folder);
}

void LoadedModels::restore(const Path& checkpoint) {
  policy().restore(checkpoint);
  if (follower_ != nullptr) follower_->restore(std::array{TensorFiles(checkpoint, reference_stem)}, nullptr);
  if (value_model_ != nullptr) value_model_->model.restore(checkpoint / value_model_folder);
}

}  // namespace burnish
