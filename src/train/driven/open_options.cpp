#include "train/driven/open_loop.h"

namespace burnish {

void settle_open_loop(const Invocation& call, TrainingOptions& options) {
  call.warn_without_effect({"dataset_name",
                            "dataset_train_split",
                            "dataset_test_split",
                            "eval_dataset_name",
                            "eval_datasets",
                            "eval_names",
                            "val_size",
                            "max_samples",
                            "datasets",
                            "dataset_config",
                            "dataset_revision",
                            "dataset_encoding",
                            "dataset_field",
                            "dataset_weights",
                            "dataset_oversampling",
                            "dataset_cache_dir",
                            "num_train_epochs",
                            "train_sampling_strategy",
                            "dataloader_drop_last",
                            "data_seed",
                            "eval_strategy",
                            "eval_steps",
                            "eval_on_start",
                            "do_eval",
                            "loss_watchdog_threshold"},
                           "the loop is your own");
  if (call.table.find("shuffle_dataset") != nullptr)
    call.warn_without_effect({"shuffle_dataset"}, "the loop is your own");
  if (options.max_restarts > 0 || options.best.is_wanted() || options.saving.unit == Interval::Unit::best) {
    throw InputError("max_restarts, early stopping and keeping the best model need Burnish's own loop.",
                     "Leave them out.");
  }
  if (!call.table.given("logging_steps")) options.logging.steps = 1;
  if (options.steps.max_steps > 0) return;
  ScheduleOptions& schedule = options.schedule;
  if (!call.table.given("lr_scheduler_type")) schedule.type = "constant_with_warmup";
  const auto is_share = [](double steps) { return steps > 0 && steps < 1; };
  if ((!schedule.type.starts_with("constant") && schedule.type != "inverse_sqrt") || schedule.warmup_ratio > 0 ||
      is_share(schedule.warmup_steps) || is_share(options.logging.steps) || is_share(options.saving.steps)) {
    throw InputError("the schedule, or a share of all steps, needs to know how many there will be.", "Pass max_steps.");
  }
}

}  // namespace burnish
