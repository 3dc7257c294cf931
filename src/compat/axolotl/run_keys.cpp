// Steps, the optimizer, the layout, and what a run saves and reports.

#include <cstdlib>
#include <filesystem>
#include <regex>

#include <fmt/format.h>

#include "compat/axolotl/keys.h"
#include "compat/launchers/keys.h"
#include "core/strings.h"
#include "io/formats/json.h"

namespace burnish::compat::axolotl {
namespace {

void set_batch(Translator& to, const Option& key) {
  const int64_t rows = std::stoll(key.value);
  const int64_t micro = std::stoll(to.peek("micro_batch_size").value);
  if (rows % micro != 0) {
    refuse_key(key, fmt::format("batch_size {} is no multiple of micro_batch_size {}.", rows, micro),
               "Set gradient_accumulation_steps in its place.");
  }
  to.set(key, "gradient_accumulation_steps", std::to_string(rows / micro));
}

void set_optimizer(Translator& to, const Option& key) {
  const bool is_torchao =
      is_among(key.value, {"adamw_torch_8bit", "adamw_torch_4bit", "ao_adamw_8bit", "ao_adamw_4bit"});
  if (is_torchao) {
    to.result().remarks.push_back(
        fmt::format("The optimizer {} runs as adamw_8bit, whose state is quantised as in bitsandbytes.", key.value));
  }
  to.set(key, "optim", is_torchao ? "adamw_8bit" : key.value);
}

void set_schedule(Translator& to, const Option& key) {
  if (key.value != "cosine" || !to.is_given("cosine_min_lr_ratio")) return to.set(key, "lr_scheduler_type", key.value);
  const Option& floor = to.read("cosine_min_lr_ratio");
  to.set(floor, "lr_scheduler_type", "cosine_with_min_lr");
  to.set(floor, "lr_scheduler_kwargs", fmt::format(R"({{"min_lr_rate": {}}})", floor.value));
}

void set_warmup(Translator& to, const Option& ratio) {
  if (to.is_given("warmup_steps")) return same_as("warmup_steps")(to, to.read("warmup_steps"));
  if (ratio.given || to.peek("lr_scheduler").value != "constant") to.set(ratio, "warmup_ratio", ratio.value);
}

void set_epochs(Translator& to, const Option& key) {
  if (key.given || std::stod(to.job_value("max_steps")) <= 0) to.set(key, "num_train_epochs", key.value);
}

KeyTable step_keys() {
  return {
      heading("Steps"),
      rename("micro_batch_size", "per_device_train_batch_size", 1).at_least(1).even_if_unset(),
      convert("batch_size", std::optional<int64_t>(), set_batch, "A rank's rows in a step.").at_least(1),
      convert("num_epochs", 1.0, set_epochs, "Sets num_train_epochs.").at_least(1e-9).even_if_unset(),
      convert("optimizer", "adamw_torch_fused", set_optimizer, "Sets optim. torchao's AdamW runs as adamw_8bit."),
      convert("lr_scheduler", "cosine", set_schedule, "Sets lr_scheduler_type.").even_if_unset(),
      input("cosine_min_lr_ratio", std::optional<double>(), "The share of the peak at which a cosine ends."),
      convert("warmup_ratio", 0.03, set_warmup, "The warm-up as a share of all steps.").even_if_unset(),
      input("warmup_steps", std::optional<double>(), "In its place, a number of steps."),
  };
}

void recompute(Translator& to, const Option& key) {
  const bool offloads = key.value.starts_with("offload");
  to.set(key, "gradient_checkpointing", offloads ? "true" : key.value);
  if (offloads) to.set(key, "activation_offloading", "true");
}

void offload_activations(Translator& to, const Option& key) {
  if (key.value != "false") to.set(key, "activation_offloading", "true");
}

/// `axolotl fetch` writes these files, and their names say all that counts in them.
void set_deepspeed(Translator& to, const Option& key) {
  static const std::regex stock(
      R"((?:.*/)?deepspeed_configs/zero([123])(?:_torch_compile|_bf16)?(_cpuoffload_(?:all|params))?\.json)");
  std::smatch found;
  if (std::error_code ignored;
      std::filesystem::exists(key.value, ignored) || !std::regex_match(key.value, found, stock))
    return to.set(key, "deepspeed", key.value);
  to.set(key, "zero_stage", found.str(1));
  if (found[2].matched) to.set(key, "offload_params", "true");
  if (found.str(2).ends_with("all")) to.set(key, "offload_optimizer", "true");
}

/// A config alone turns FSDP on.
void set_fsdp(Translator& to, const Option& key) {
  Json config = parse_json(key.value, key.name);
  if (!config.is_object()) refuse_key(key, "fsdp_config is not a mapping.", "Indent its keys below it.");
  for (const char* name : {"final_state_dict_type", "cpu_offload_pin_memory", "mixed_precision_policy"}) {
    if (config.erase(name) > 0) to.result().without_effect.emplace_back(name);
  }
  const Json version = config.value("fsdp_version", Json(std::stod(to.read("fsdp_version").value)));
  config["fsdp_version"] = version == 1 ? "1" : "2";
  to.set(key, "fsdp_config", to_line(config));
  to.imply("fsdp", "true");
}

void shard(Translator& to, const Option& ranks) {
  if (ranks.value != "1" && !to.is_given("fsdp_config")) to.imply("zero_stage", "3");
}

/// sequence_parallel_degree is the older name, which the newer one beats.
void divide_rows(Translator& to) {
  const bool is_older = !to.is_given("context_parallel_size");
  share_rows(to, {{"tensor", "tensor_parallel_size"},
                  {"context", is_older ? "sequence_parallel_degree" : "context_parallel_size"}});
}

KeyTable layout_keys() {
  return {
      heading("Layout"),
      convert("gradient_checkpointing", "false", recompute, "When unset, Burnish recomputes where it must.")
          .one_of({"true", "false", "offload", "offload_disk"})
          .or_bare(),
      convert("activation_offloading", "false", offload_activations, "Any kind offloads to the host's memory.")
          .one_of({"true", "false", "legacy", "disk", "hidden_states"})
          .or_bare(),
      convert("layer_offloading", false, if_true("offload_params"), "Sets offload_params."),
      convert("deepspeed", "", set_deepspeed, "DeepSpeed's config. Axolotl's deepspeed_configs need not be there."),
      convert("fsdp_config", "", set_fsdp, "FSDP's settings, which also turn it on."),
      input("fsdp_version", 2, "How to read them.").at_least(1).at_most(2),
      convert("dp_shard_size", 1, shard, "Above 1, the model is sharded, and then over all ranks."),
      input("context_parallel_size", "auto", "The ranks that share each row."),
      input("sequence_parallel_degree", 1, "Its older name."),
      input("tensor_parallel_size", 1, "Multiplies context_parallel_size, which keeps the global batch."),
      rule(divide_rows),
  };
}

/// Sets `what`_steps or `what`_strategy. As in Axolotl, a number of times in each epoch beats both.
void set_interval(Translator& to, const std::string& what, const Option& times) {
  const Option& steps = to.read(what + "_steps");
  const Option& strategy = to.read(what + "_strategy");
  const double count = times.value.empty() ? 0 : std::stod(times.value);
  const double all = count * std::stod(to.peek("num_epochs").value);
  if (strategy.value == "no") return to.set(strategy, strategy.name, "no");
  if (count > 1 && all > 1) {
    to.set(times, what + "_strategy", "steps");
    to.set(times, what + "_steps", fmt::to_string(1 / all));
  } else if (count > 0) {
    to.set(times, what + "_strategy", "epoch");
  } else if (!steps.value.empty()) {
    to.set(steps, what + "_strategy", "steps");
    to.set(steps, what + "_steps", steps.value);
  } else if (!strategy.value.empty()) {
    to.set(strategy, what + "_strategy", strategy.value);
  }
}

void set_evaluations(Translator& to) {
  if (!has_evaluation_rows(to)) return;
  const size_t before = to.result().entries.size();
  set_interval(to, "eval", to.read("evals_per_epoch"));
  if (to.result().entries.size() == before || to.peek("eval_strategy").value == "no") return;
  same_as("eval_on_start")(to, to.read("eval_on_start"));
  if (const Option& patience = to.read("early_stopping_patience"); patience.value != "0") {
    to.set(patience, patience.name, patience.value);
    to.imply("load_best_model_at_end", "true");
  }
}

void set_saves(Translator& to, const Option& times) { set_interval(to, "save", times); }

void push_to_hub(Translator& to, const Option& key) {
  to.set(key, "hub_model_id", key.value);
  to.imply("push_to_hub", "true");
  to.imply("hub_private_repo", "true");
}

void choose_dashboards(Translator& to) {
  const auto is_on = [&](const char* flag, const char* project) {
    const std::string& value = to.read(flag).value;
    return value.empty() ? !to.peek(project).value.empty() : value == "true";
  };
  const auto pass_on = [&](const char* name, const char* option) {
    if (to.is_given(name)) same_as(option)(to, to.read(name));
  };
  // The dashboards' own clients read these, as they do under Axolotl.
  const auto put_in_environment = [&](const char* name, const char* variable) {
    if (to.is_given(name)) ::setenv(variable, to.read(name).value.c_str(), 1);
  };
  Words dashboards;
  if (to.read("use_tensorboard").value == "true") dashboards.emplace_back("tensorboard");
  const bool uses_wandb = is_on("use_wandb", "wandb_project") && to.read("wandb_mode").value != "disabled";
  if (uses_wandb) {
    dashboards.emplace_back("wandb");
    pass_on("wandb_project", "project");
    pass_on("wandb_name", "run_name");
    put_in_environment("wandb_entity", "WANDB_ENTITY");
    put_in_environment("wandb_mode", "WANDB_MODE");
  }
  if (is_on("use_mlflow", "mlflow_experiment_name")) {
    dashboards.emplace_back("mlflow");
    put_in_environment("mlflow_tracking_uri", "MLFLOW_TRACKING_URI");
    put_in_environment("mlflow_experiment_name", "MLFLOW_EXPERIMENT_NAME");
    if (!uses_wandb) pass_on("mlflow_run_name", "run_name");
  }
  if (!dashboards.empty()) to.set({}, "report_to", std::move(dashboards));
}

KeyTable output_keys() {
  return {
      heading("Output"),
      rename("output_dir", "output_dir", "./model-out").even_if_unset(),
      input("auto_resume_from_checkpoints", false, "Go on from the last checkpoint there, if there is one."),
      convert("saves_per_epoch", std::optional<double>(), set_saves, "Checkpoints in each epoch.")
          .at_least(0)
          .even_if_unset(),
      input("save_steps", std::optional<double>(), "Without that, the steps between checkpoints."),
      input("save_strategy", "epoch", "Without either, when to write one."),
      rename("save_total_limit", "save_total_limit", 4).even_if_unset(),
      rule(set_evaluations),
      input("evals_per_epoch", std::optional<double>(), "Evaluations in each epoch, if there are rows for them.")
          .at_least(0),
      input("eval_steps", std::optional<double>(), "Without that, the steps between evaluations."),
      input("eval_strategy", "", "Without either, when to evaluate.").alias("evaluation_strategy"),
      input("eval_on_start", true, "A job that evaluates also does so before its first step."),
      input("early_stopping_patience", 0, "The option of that name. The best model is then the result."),
      convert("hub_model_id", "", push_to_hub, "Upload to this repository, which is private if it is new."),
      rule(choose_dashboards),
      input("use_tensorboard", false, "Adds tensorboard to report_to."),
      input("use_wandb use_mlflow", std::optional<bool>(),
            "The same. When unset, naming a project or an experiment does."),
      input("wandb_project wandb_name wandb_entity wandb_mode", "", "As in Weights & Biases."),
      input("mlflow_experiment_name mlflow_run_name mlflow_tracking_uri", "", "As in MLflow."),
  };
}

}  // namespace

KeyTable run_keys() { return step_keys() + layout_keys() + output_keys(); }

}  // namespace burnish::compat::axolotl
