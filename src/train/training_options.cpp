#include "train/training_options.h"

#include <fmt/format.h>

#include "core/error.h"

namespace burnish {
namespace {

using Unit = Interval::Unit;

Option& declare_unit(OptionTable& table, std::string name, Unit& unit, std::string help) {
  return table.choice(std::move(name), unit, {{"no", Unit::never}, {"steps", Unit::steps}, {"epoch", Unit::epoch}},
                      std::move(help));
}

std::vector<std::string> given_among(const OptionTable& table, std::vector<std::string> names) {
  std::erase_if(names, [&](const std::string& name) { return !table.given(name); });
  return names;
}

}  // namespace

bool Interval::due(int64_t step, const StepPlan& plan) const {
  if (!recurs()) return false;
  if (step == plan.total_steps()) return true;
  return unit == Unit::epoch ? plan.ends_epoch(step) : steps > 0 && step % as_steps(steps, plan.total_steps()) == 0;
}

double Interval::count_after(int64_t done, const StepPlan& plan) const {
  // The first stretch stands for all.
  const int64_t left = plan.total_steps() - done;
  const int64_t looked_at = std::min<int64_t>(left, 1'000'000);
  double count = 0;
  for (int64_t step = done + 1; step <= done + looked_at; ++step) count += due(step, plan) ? 1 : 0;
  return count * static_cast<double>(left) / static_cast<double>(std::max<int64_t>(looked_at, 1));
}

void TrainingOptions::declare(OptionTable& table, const std::function<void()>& declare_method) {
  table.section("Model");
  model.declare(table);
  runtime.declare(table);
  table.option("disable_dropout", tuning.disable_dropout, "Turn off all dropout, the model's own included.");
  table.option("router_aux_loss_coef", tuning.balance_weight, "The weight of a mixture of experts' balance loss.")
      .at_least(0);
  table
      .option("neftune_noise_alpha", tuning.embedding_noise,
              "In training, add uniform noise of up to this / sqrt(tokens of the row * width) to the embeddings.")
      .at_least(0);
  declare_method();
  format.declare(table);

  table.section("LoRA");
  tuning.declare(table);

  table.section("Steps");
  steps.declare(table);
  table.option("seed", seed, "Decides the order of rows, a new adapter's first values, and dropout.");
  table.option("data_seed", data_seed, "Decides the order and the split of rows, in place of seed.");

  table.section("Layout");
  placement.declare(table);
  engine.declare(table);

  table.section("Optimizer");
  schedule.declare(table);
  optimizer.declare(table);

  table.section("Output");
  output.declare(table);
  table.option("keep_earlier_checkpoints", output.keeps_earlier_checkpoints,
               "When overwriting, replace only the result and the checkpoints whose numbers this job saves.");
  declare_unit(table, "logging_strategy", logging.unit, "When to write a line of metrics.");
  table.option("logging_steps", logging.steps, "Steps between those lines; below 1, a share of all steps.").above(0);
  table.option("logging_first_step", log_first_step, "Write one for the first step too.");
  table.choice("save_strategy", saving.unit,
               {{"no", Unit::never}, {"steps", Unit::steps}, {"epoch", Unit::epoch}, {"best", Unit::best}},
               "When to write a checkpoint; best is after each evaluation that beats all before it. The result is "
               "saved in any case.");
  table.option("save_steps", saving.steps, "Steps between checkpoints; below 1, a share of all steps.")
      .alias("save_freq")
      .at_least(0);
  table.option("save_total_limit", save_total_limit, "Keep only this many of the newest checkpoints; 0 keeps all.");
  table.option("save_only_model", save_only_model, "Leave out of checkpoints what only a resume needs.");
  table.option("resume_from_checkpoint", resume, "A checkpoint's folder, or true for the last whole one in output_dir.")
      .or_bare();
  table.option("keep_layout", keep_layout,
               "On a resume, keep the checkpoint's layout and threads where they fit, so that no bit changes.");
  table.option("max_restarts", max_restarts, "How often to start again from the last checkpoint after a process dies.")
      .at_least(0);

  table.section("Evaluation");
  declare_unit(table, "eval_strategy", evaluation.unit,
               "When to evaluate. Evaluation rows, when named, are always scored after the last step.")
      .alias("evaluation_strategy");
  table.option("eval_steps", evaluation.steps, "Steps between evaluations; 0 takes logging_steps.").at_least(0);
  table.option("eval_on_start", eval_on_start, "Evaluate before the first step too.");
  table.option("do_eval", do_eval, "Evaluate after the last step.");
  best.declare(table);
  table.option("preview_prompt", preview_prompt, "Show the model's greedy answer to this, before and after training.");
  table.option("preview_max_new_tokens", preview_tokens, "The most tokens of that answer.")
      .at_least(1)
      .at_most(1 << 24);

  report.declare(table);
  push.declare(table);
}

void TrainingOptions::settle(const Invocation& call, bool has_adapter) {
  const OptionTable& table = call.table;
  const auto overridden = [&](bool condition, const std::vector<std::string>& names, std::string_view reason) {
    if (condition) call.warn_without_effect(names, reason);
  };

  std::vector<std::string> lora = {"lora_r",
                                   "lora_alpha",
                                   "lora_dropout",
                                   "lora_target_modules",
                                   "lora_modules_to_save",
                                   "use_rslora",
                                   "trainable_token_indices"};
  if (tuning.lora.decomposed) lora.emplace_back("use_dora");
  if (as_boolean(tuning.lora.start) != true) lora.emplace_back("init_lora_weights");
  // false is a way to name no parameters.
  std::erase_if(tuning.lora.parameters, [](const std::string& name) { return as_boolean(name) == false; });
  if (!tuning.lora.parameters.empty()) lora.emplace_back("lora_target_parameters");
  if (has_adapter && table.given("use_peft") && !tuning.use_peft) {
    throw InputError("use_peft is false, but the model has an adapter.",
                     "Remove use_peft to train the adapter, or fold it in with `burnish merge` to train all weights.");
  }
  if (const auto given = given_among(table, lora); !given.empty() && !has_adapter && !table.given("use_peft")) {
    throw InputError(fmt::format("{} is set but use_peft is not, so all weights would be trained.", given[0]),
                     "Pass --use_peft to train an adapter, or --use_peft false if that is what you mean.");
  }
  const bool is_new = has_adapter ? tuning.lora.goes_on_top : tuning.use_peft;
  overridden(has_adapter && !is_new, lora, "the adapter's own config holds");
  overridden(!has_adapter && tuning.lora.goes_on_top, {"create_new_adapter"}, "the model has no adapter");
  overridden(!has_adapter && !tuning.use_peft, lora, "use_peft is false");
  overridden(is_new && tuning.disable_dropout && tuning.lora.dropout > 0, {"lora_dropout"}, "disable_dropout is on");

  if (optimizer.up_rate && !has_adapter && !tuning.use_peft)
    throw InputError("loraplus_lr_ratio is set, but the job trains no adapter.", "Pass --use_peft, or leave it out.");
  overridden(!optimizer.up_rate, {"loraplus_lr_embedding"}, "there is no loraplus_lr_ratio");
  optimizer.peak_rate = schedule.learning_rate;

  if (push.is_on) static_cast<void>(push.hub.repository_for(output.folder));
  if (table.given("eval_steps") && !table.given("eval_strategy")) evaluation.unit = Unit::steps;
  if (evaluation.steps == 0) evaluation.steps = logging.steps;
  overridden(evaluation.unit != Unit::steps, {"eval_steps"}, "eval_strategy is not steps");
  overridden(saving.unit != Unit::steps, {"save_steps"}, "save_strategy is not steps");
  overridden(steps.max_steps > 0, {"num_train_epochs"}, "max_steps is set");
  overridden(schedule.type == "constant" && schedule.warmup_steps + schedule.warmup_ratio > 0,
             {"warmup_steps", "warmup_ratio"}, "lr_scheduler_type is constant, and not constant_with_warmup");
  overridden(schedule.warmup_steps > 0, {"warmup_ratio"}, "warmup_steps is set");
  overridden(!optimizer.uses_adamw(), {"adam_beta1", "adam_beta2", "adam_epsilon"}, "optim is " + optimizer.name());
  overridden(optimizer.algorithm() != optimizer.kind, {"optim"}, "adafactor is on");
  overridden(placement.pipeline_stages.has_value(), {"device_map"}, "pipeline_stages is set");
  overridden(placement.device_map == "cpu" && !runtime.device().is_cpu(), {"device_map"}, "device is set");
  const bool on_cpu = runtime.device().is_cpu();
  overridden(on_cpu && placement.offload_params.value_or(false), {"offload_params"}, "the device is the host");
  overridden(on_cpu && placement.offload_optimizer.value_or(false), {"offload_optimizer"}, "the device is the host");
  overridden(engine.offloads() && engine.recomputed_layers == 0, {"activation_offloading"},
             "gradient_checkpointing_layers is 0");
  const bool never_recomputes = engine.recompute == EngineOptions::Recompute::never;
  overridden(never_recomputes && engine.recomputed_layers, {"gradient_checkpointing"},
             "gradient_checkpointing_layers is set");
  overridden(never_recomputes && engine.offloads(), {"gradient_checkpointing"},
             "activation_offloading keeps only each block's input");
  const bool callbacks_see_best =
      call.driver_does(Driver::Role::follows) && !best.metric_for_best_model.empty() && evaluation.recurs();
  best.is_tracked = saving.unit == Unit::best || callbacks_see_best;
  overridden(!best.is_wanted(), {"metric_for_best_model", "greater_is_better"},
             "no best model is kept, and nothing stops early");
  overridden(best.patience == 0, {"early_stopping_threshold"}, "early_stopping_patience is 0");
  overridden(!best.watchdog_threshold, {"loss_watchdog_patience"}, "there is no loss_watchdog_threshold");
  if (best.is_wanted() && evaluation.unit == Unit::never) {
    throw InputError(
        fmt::format("{} compares evaluations, but eval_strategy is no.", best.patience > 0 ? "early_stopping_patience"
                                                                         : best.is_tracked ? "save_strategy best"
                                                                                           : "load_best_model_at_end"),
        "Pass --eval_steps N or --eval_strategy epoch.");
  }
  overridden(preview_prompt.empty(), {"preview_max_new_tokens"}, "there is no preview_prompt");
  overridden(!report.names("tensorboard"), {"logging_dir"}, "report_to does not have tensorboard");
  overridden(!report.names("wandb"), {"report_python"}, "report_to does not have wandb");
  overridden(!report.names("wandb") && !report.names("mlflow"), {"project"}, "report_to has neither wandb nor mlflow");
  overridden(report.dashboards().empty(), {"report_timeout"}, "report_to has no dashboard");
}

bool TrainingOptions::wants_evaluation() const { return evaluation.unit != Unit::never || do_eval || eval_on_start; }

}  // namespace burnish
