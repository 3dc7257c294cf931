#include "compat/launchers/config_options.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compat/launchers/readers.h"
#include "compat/settings.h"
#include "core/error.h"
#include "ops/kernels/gpu/device.h"

namespace burnish {
namespace {

std::string value_of(const OptionTable& table, std::string_view name) { return table.find(name)->value; }

Setting as_given(const OptionTable& table, const std::string& name) {
  return {.name = name, .values = {value_of(table, name)}, .place = table.find(name)->place};
}

[[noreturn]] void contradict(const Setting& bound, const Setting& other) {
  throw InputError(fmt::format("{}: sets {} to {}, but {} sets it to {}.", bound.place, bound.name, bound.values[0],
                               other.place.empty() ? "the command line" : other.place, other.values[0]),
                   "Make the two agree, or write \"auto\" in DeepSpeed's config.");
}

/// One setting for each option that the job leaves to the configs.
std::vector<Setting> settle(const Translation& translation, const OptionTable& table) {
  const bool job_has_precision = value_of(table, "bf16") == "true" || value_of(table, "fp16") == "true";
  std::vector<Setting> settings;
  for (const auto& [setting, is_binding] : translation.entries) {
    const bool is_given = table.given(setting.name);
    const auto earlier = std::ranges::find(settings, setting.name, &Setting::name);
    if (is_binding && (is_given || earlier != settings.end())) {
      const Setting other = is_given ? as_given(table, setting.name) : *earlier;
      if (!same_value(setting.values[0], other.values[0])) contradict(setting, other);
    }
    // These come in pairs: a job that sets one has spoken for the other.
    const bool is_replaced = ((setting.name == "bf16" || setting.name == "fp16") && job_has_precision) ||
                             (setting.name == "lr_scheduler_kwargs" && table.given("lr_scheduler_type"));
    if (is_given || (is_replaced && !is_binding)) continue;
    if (earlier != settings.end()) settings.erase(earlier);
    settings.push_back(setting);
  }
  return settings;
}

/// As in DeepSpeed, train_batch_size decides a factor that is left open, and must agree when none is.
std::optional<Setting> settle_rows_per_step(const Setting& key, const OptionTable& table, int64_t ranks) {
  const std::string batch = "per_device_train_batch_size";
  const std::string accumulation = "gradient_accumulation_steps";
  const auto is_set_other_than = [&](const char* name, std::string_view value) {
    return table.given(name) && value_of(table, name) != value;
  };
  if (is_set_other_than("pipeline_stages", "1") || is_set_other_than("device_map", "cpu")) {
    throw InputError(fmt::format("{}: train_batch_size counts on every rank taking rows of its own, but the model is "
                                 "split into stages.",
                                 key.place),
                     "Write \"auto\" there.");
  }
  const int64_t rows = count_of(key);
  const auto factor = [&](const std::string& name) {
    return table.given(name) ? std::stoll(value_of(table, name)) : 1;
  };
  const int64_t per_rank = factor(batch) * factor(accumulation);
  const bool has_open_factor = !table.given(batch) || !table.given(accumulation);
  if (rows % ranks != 0 || rows / ranks % per_rank != 0 || (!has_open_factor && rows / ranks != per_rank)) {
    throw InputError(fmt::format("{}: train_batch_size is {}, which does not fit {} x {} rows on each of {} ranks.",
                                 key.place, rows, factor(batch), factor(accumulation), ranks),
                     fmt::format("Write \"auto\" there, or change --{} or --{}.", batch, accumulation));
  }
  if (!has_open_factor) return std::nullopt;
  return Setting{.name = table.given(batch) ? accumulation : batch,
                 .values = {std::to_string(rows / ranks / per_rank)},
                 .place = key.place};
}

void demand_gpus(const Setting& key, OptionTable& table, bool computes) {
  if (computes && gpu::count() == 0) {
    throw InputError(fmt::format("{}: {} {} asks for GPUs, but Burnish finds none that it can use.", key.place,
                                 key.name, key.values[0]),
                     "Pass --device cpu to run the same layout on the CPU, or --device sim to try it out.");
  }
  table.apply({.name = "device", .values = {"cuda"}, .place = key.place});
}

}  // namespace

void ConfigOptions::declare(OptionTable& table) {
  table.section("Other tools' configs");
  table.option("config_file", accelerate_, "A YAML file of accelerate. The job's own options beat it.");
  table.option("deepspeed", deepspeed_, "DeepSpeed's config, as a JSON file or as JSON.")
      .alias("deepspeed_config_file");
  table.option("fsdp", fsdp_, "true, or transformers' words: full_shard, shard_grad_op, no_shard, offload and so on.")
      .or_bare();
  table.option("fsdp_config", fsdp_config_, "FSDP's settings, as a JSON file or as JSON.");
  table.option("use_cpu", use_cpu_, "Set device to cpu, unless it is given.").alias("cpu");
  launcher_.declare(table);
}

ConfigOptions::Summary ConfigOptions::apply(OptionTable& table, int ranks, bool computes) const {
  launcher_.apply(table);
  if (use_cpu_ && !table.given("device")) table.apply({.name = "device", .values = {"cpu"}});

  Translation translation;
  std::vector<std::string> sources;
  const auto keys_of = [&](const std::string& name) {
    const Setting source = as_given(table, name);
    sources.push_back(source.values[0].empty() ? "fsdp" : names_file(source) ? source.values[0] : name);
    return Keys(source.values[0].empty() ? std::vector<Setting>() : read_nested_settings(source), translation);
  };
  if (!accelerate_.empty()) read_accelerate(keys_of("config_file"), as_given(table, "config_file"), translation);
  if (!deepspeed_.empty()) read_deepspeed(keys_of("deepspeed"), translation);
  const bool has_fsdp = !fsdp_.empty() && as_boolean(fsdp_[0]) != false;
  if (has_fsdp || (translation.uses_fsdp && !fsdp_config_.empty())) {
    const Setting words{"fsdp", has_fsdp ? fsdp_ : std::vector<std::string>(), false, table.find("fsdp")->place};
    read_fsdp(keys_of("fsdp_config"), words, translation);
  } else if (!fsdp_config_.empty()) {
    translation.without_effect.emplace_back("fsdp_config");
  }
  if (translation.uses_fsdp && translation.uses_deepspeed) {
    throw InputError(fmt::format("{} ask for both FSDP and DeepSpeed.", fmt::join(sources, " and ")),
                     "Keep one of the two. In Burnish, both become --zero_stage.");
  }

  std::vector<Setting> settings = settle(translation, table);
  table.apply_all(settings);
  if (translation.rows_per_step) {
    const int64_t count = std::max<int64_t>(ranks, std::stoll(value_of(table, "num_processes")));
    if (const auto factor = settle_rows_per_step(*translation.rows_per_step, table, count)) {
      table.apply(settings.emplace_back(*factor));
    }
  }
  if (translation.wants_gpus && !table.given("device")) demand_gpus(*translation.wants_gpus, table, computes);

  Summary summary;
  for (const std::string& name : translation.without_effect) {
    if (std::ranges::count(summary.without_effect, name) == 0) summary.without_effect.push_back(name);
  }
  if (sources.empty()) return summary;
  summary.note = fmt::format("{} became", fmt::join(sources, " and "));
  for (const Setting& setting : settings) summary.note += fmt::format(" --{} {}", setting.name, setting.values[0]);
  summary.note += settings.empty() ? " nothing that the job does not say itself." : ".";
  for (const std::string& remark : translation.remarks) summary.note += " " + remark;
  return summary;
}

}  // namespace burnish
