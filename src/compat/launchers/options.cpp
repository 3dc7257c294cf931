#include "compat/launchers/options.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compat/launchers/keys.h"
#include "compat/settings.h"
#include "core/error.h"
#include "ops/kernels/gpu/device.h"

namespace burnish::compat {
namespace {

std::vector<Setting> read_config(Translator& to, const Option& option) {
  to.result().config_names.push_back(names_file(as_given(option)) ? option.value : option.name);
  return read_nested_settings(as_given(option));
}

void read_accelerate(Translator& to, const Option& option) {
  if (option.value.empty()) return;
  const std::vector<Setting> config = read_config(to, option);
  const auto type = std::ranges::find(config, "distributed_type", &Setting::name);
  if (type == config.end() || is_left_open(*type)) {
    throw InputError(fmt::format("{}: has no distributed_type, so it is not a config of accelerate.", option.value),
                     "A job's own YAML goes right after the command, and DeepSpeed's JSON in --deepspeed.");
  }
  to.translate_config(accelerate_keys(), config);
}

void read_deepspeed(Translator& to, const Option& option) {
  if (!option.value.empty()) to.translate_config(deepspeed_keys(), read_config(to, option));
}

void read_parallelism(Translator& to, const Option& option) {
  if (!option.value.empty()) to.translate_config(parallelism_keys(), read_config(to, option));
}

/// fsdp_config counts if this option or accelerate's config asks for FSDP.
void read_fsdp(Translator& to, const Option& option) {
  const Words words = items_of(option);
  const bool is_on = !words.empty() && as_boolean(words[0]) != false;
  if (is_on) use_fsdp(to, option, words);
  if (!to.result().uses_fsdp) return;
  if (const Option& config = to.read("fsdp_config"); !config.value.empty()) {
    to.translate_config(fsdp_keys(), read_config(to, config));
  } else if (is_on) {
    to.result().config_names.push_back(option.name);
  }
}

KeyTable config_options() {
  return {
      heading("Other tools' configs"),
      convert("config_file", "", read_accelerate, "A YAML file of accelerate. The job's own options beat it."),
      convert("deepspeed", "", read_deepspeed, "DeepSpeed's config, as a JSON file or as JSON.")
          .alias("deepspeed_config_file"),
      convert("fsdp", Words(), read_fsdp,
              "true, or transformers' words: full_shard, shard_grad_op, no_shard, offload and so on.")
          .or_bare()
          .even_if_unset(),
      input("fsdp_config", "", "FSDP's settings, as a JSON file or as JSON."),
      convert("parallelism_config", "", read_parallelism, "accelerate's sizes, such as cp_size, as a file or as JSON."),
  };
}

/// As in DeepSpeed, train_batch_size decides a factor that is left open, and must agree when none is.
std::optional<Setting> settle_rows_per_step(const Option& key, const OptionTable& table, int64_t ranks) {
  const std::string batch = "per_device_train_batch_size";
  const std::string accumulation = "gradient_accumulation_steps";
  const auto is_set_other_than = [&](const char* name, std::string_view value) {
    return table.given(name) && table.find(name)->value != value;
  };
  if (is_set_other_than("pipeline_stages", "1") || is_set_other_than("device_map", "cpu")) {
    refuse_key(key, "train_batch_size counts on every rank taking rows of its own, but the model is split into stages.",
               "Write \"auto\" there.");
  }
  if (is_set_other_than("context_parallel_size", ""))
    ranks = std::max<int64_t>(ranks / std::stoll(table.find("context_parallel_size")->value), 1);
  const int64_t rows = std::stoll(key.value);
  const auto factor = [&](const std::string& name) {
    return table.given(name) ? std::stoll(table.find(name)->value) : 1;
  };
  const int64_t per_rank = factor(batch) * factor(accumulation);
  const bool has_open_factor = !table.given(batch) || !table.given(accumulation);
  if (rows % ranks != 0 || rows / ranks % per_rank != 0 || (!has_open_factor && rows / ranks != per_rank)) {
    refuse_key(key,
               fmt::format("train_batch_size is {}, which does not fit {} x {} rows on each of {} replicas.", rows,
                           factor(batch), factor(accumulation), ranks),
               fmt::format("Write \"auto\" there, or change --{} or --{}.", batch, accumulation));
  }
  if (!has_open_factor) return std::nullopt;
  return Setting{.name = table.given(batch) ? accumulation : batch,
                 .values = {std::to_string(rows / ranks / per_rank)},
                 .place = key.place};
}

void require_gpus(const Option& key, OptionTable& table, bool computes) {
  if (computes && gpu::count() == 0) {
    refuse_key(key, fmt::format("{} {} asks for GPUs, but Burnish finds none that it can use.", key.name, key.value),
               "Pass --device cpu to run the same layout on the CPU, or --device sim to try it out.");
  }
  table.apply({.name = "device", .values = {"cuda"}, .place = key.place});
}

}  // namespace

void declare_launcher_options(OptionTable& table) { declare(config_options() + launch_flags(), table); }

ConfigSummary apply_launcher_options(OptionTable& table, int ranks, bool computes) {
  // The flags come first, since one of them may name a config.
  table.apply_all(Translator::translate(launch_flags(), table, table, Precedence::equal).settle(table));

  const Translation configs = Translator::translate(config_options(), table, table, Precedence::job);
  const std::string names = fmt::to_string(fmt::join(configs.config_names, " and "));
  if (configs.uses_fsdp && configs.uses_deepspeed) {
    throw InputError(names + " ask for both FSDP and DeepSpeed.",
                     "Keep one of the two. In Burnish, both become --zero_stage.");
  }
  std::vector<Setting> settings = configs.settle(table);
  table.apply_all(settings);
  if (configs.rows_per_step) {
    const int64_t count = std::max<int64_t>(ranks, std::stoll(table.find("num_processes")->value));
    if (const auto factor = settle_rows_per_step(*configs.rows_per_step, table, count))
      table.apply(settings.emplace_back(*factor));
  }
  if (configs.wants_gpus && !table.given("device")) require_gpus(*configs.wants_gpus, table, computes);

  ConfigSummary summary{.without_effect = configs.without_effect};
  if (names.empty()) return summary;
  summary.note = names + " became";
  for (const Setting& setting : settings) summary.note += fmt::format(" --{} {}", setting.name, setting.values[0]);
  summary.note += settings.empty() ? " nothing that the job does not say itself." : ".";
  for (const std::string& remark : configs.remarks) summary.note += " " + remark;
  return summary;
}

}  // namespace burnish::compat
