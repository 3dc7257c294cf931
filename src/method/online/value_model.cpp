#include "method/online/value_model.h"

#include "train/reference/reference_files.h"

namespace burnish {

ValueModel::ValueModel(const std::string& name, const Job& job) : job_(job) {
  TuningOptions tuning = job.options.tuning;
  tuning.use_peft = job.model_spec.tuning.lora.has_value();
  tuning.value_head = false;
  tuning.balance_weight.reset();
  if (job.model_spec.files.least_vocabulary == 0) tuning.tokens.clear();
  model_spec_.emplace(find_companion({.name = name}, job), &tuning, Head::score);
  if (model_spec_->config.quantized && model_spec_->tuning.trains && !model_spec_->tuning.lora) {
    throw InputError("the value model was saved in 4 bits, and quantised weights cannot be trained.",
                     "Pass --use_peft to train adapters on both models.");
  }
  check_reads_alike(*model_spec_, "the value model", job);
}

void ValueModel::load(const ExecutionPlan& plan, const Policy& lender) {
  const TrainingOptions& options = job_.options;
  model_.emplace(*std::exchange(model_spec_, {}), options.runtime, options.optimizer,
                 RandomKey(options.seed).with("value model"), plan, &lender);
  engine_.emplace(*model_, plan);
}

void ValueModel::save(const Path& folder, bool resumable) const {
  const Path own = folder / value_model_folder;
  if (model_->placement().ranks.leads()) make_folder(own);
  model_->save(own);
  if (resumable) model_->save_training_state(own);
}

void ValueModel::restore(const Path& checkpoint) { model_->restore(checkpoint / value_model_folder); }

}  // namespace burnish
