#include "compat/launchers/launcher_flags.h"

#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include "compat/launchers/keys.h"
#include "core/error.h"
#include "core/strings.h"
#include "io/formats/json.h"
#include "ops/kernels/gpu/device.h"

namespace burnish {
namespace {

/// What TRL's config of that name asks for, as JSON; any other name is a file.
std::string config_named(const std::string& name) {
  Json config = {{"mixed_precision", "bf16"}, {"num_processes", 8}};
  if (name == "zero1" || name == "zero2" || name == "zero3") {
    config.update({{"distributed_type", "DEEPSPEED"}, {"deepspeed_config", {{"zero_stage", name.substr(4)}}}});
  } else if (name == "fsdp1" || name == "fsdp2") {
    config["distributed_type"] = "FSDP";
  } else if (name == "multi_gpu") {
    config["distributed_type"] = "MULTI_GPU";
  } else if (name == "single_gpu") {
    config = {{"distributed_type", "NO"}, {"mixed_precision", "bf16"}};
  } else {
    return name;
  }
  return to_line(config);
}

}  // namespace

void LauncherFlags::declare(OptionTable& table) {
  table.option("accelerate_config", accelerate_config_,
               "As config_file, or one of TRL's names: single_gpu, multi_gpu, zero1, zero2, zero3, fsdp1, fsdp2.");
  table.option("nproc_per_node", nproc_per_node_, "The ranks on each machine, or gpu for one on each GPU.");
  table.option("mixed_precision", mixed_precision_, "Sets bf16 or fp16.").one_of({"no", "bf16", "fp16"});
  table.option("offload_optimizer_device", offload_optimizer_device_, "Sets offload_optimizer.")
      .one_of({"none", "cpu"});
  table.option("offload_param_device", offload_param_device_, "Sets offload_params.").one_of({"none", "cpu"});

  for (const char* name : {"downcast_bf16",
                           "dynamo_backend",
                           "dynamo_mode",
                           "enable_cpu_affinity",
                           "log_dir",
                           "monitor_interval",
                           "multi_gpu",
                           "num_cpu_threads_per_process",
                           "quiet",
                           "rdzv_backend",
                           "rdzv_conf",
                           "rdzv_id",
                           "redirects",
                           "role",
                           "same_network",
                           "standalone",
                           "tee",
                           "use_deepspeed",
                           "zero3_init_flag",
                           "zero3_save_16bit_model"})
    table.without_effect(name);
  table.refuse("rdzv_endpoint", {""}, "Pass --main_process_ip, --main_process_port and --machine_rank.");
  table.refuse("use_fsdp", {"false"}, "Pass --zero_stage 3, or put FSDP's settings in --config_file.");
  for (const char* name : {"use_megatron_lm", "use_parallelism_config", "tpu"})
    table.refuse(name, {"false"}, "Divide the model with --zero_stage or --pipeline_stages.");
}

void LauncherFlags::apply(OptionTable& table) const {
  const auto set = [&](const char* flag, const std::string& name, const std::string& value) {
    const Option& option = *table.find(name);
    const std::string& place = table.find(flag)->place;
    if (!option.given) return table.apply({.name = name, .values = {value}, .place = place});
    // The command line beats a file.
    if (same_value(option.value, value) || (option.place.empty() && !place.empty())) return;
    if (place.empty() && !option.place.empty()) return table.apply({.name = name, .values = {value}});
    throw InputError(fmt::format("{} sets {} to {}, but that is given as {}.", flag, name, in_quotes(value),
                                 in_quotes(option.value)),
                     "Leave one of them out.");
  };
  if (!accelerate_config_.empty()) {
    // A config given as JSON may be longer than any file's name.
    std::error_code ignored;
    const bool is_file = std::filesystem::exists(accelerate_config_, ignored);
    set("accelerate_config", "config_file", is_file ? accelerate_config_ : config_named(accelerate_config_));
  }
  if (!nproc_per_node_.empty()) {
    const int64_t each =
        nproc_per_node_ == "gpu" || nproc_per_node_ == "auto"
            ? std::max(gpu::count(), 1)
            : count_of({"nproc_per_node", {nproc_per_node_}, false, table.find("nproc_per_node")->place});
    set("nproc_per_node", "num_processes",
        fmt::to_string(static_cast<double>(each) * std::stod(table.find("num_machines")->value)));
  }
  if (mixed_precision_ != "no") set("mixed_precision", mixed_precision_, "true");
  if (!offload_optimizer_device_.empty())
    set("offload_optimizer_device", "offload_optimizer", fmt::to_string(offload_optimizer_device_ == "cpu"));
  if (!offload_param_device_.empty())
    set("offload_param_device", "offload_params", fmt::to_string(offload_param_device_ == "cpu"));
}

void take_environment(std::vector<Setting>& settings) {
  const auto found = std::ranges::find_if(
      settings, [](const Setting& setting) { return setting.name == "env" && !setting.place.empty(); });
  if (found == settings.end()) return;
  const Setting env = std::move(*found);
  settings.erase(found);
  if (env.is_null) return;
  const Json variables = Json::parse(env.values.at(0), nullptr, /*allow_exceptions=*/false);
  if (!variables.is_object())
    throw InputError(env.place + ": env is not a mapping.",
                     "Indent a line \"NAME: value\" below it for each variable.");
  for (const auto& [name, value] : variables.items()) {
    // The reader of YAML makes a float of every number.
    const std::string text = value.is_number()   ? fmt::to_string(value.get<double>())
                             : value.is_string() ? value.get<std::string>()
                                                 : "";
    if (value.is_structured() || ::setenv(name.c_str(), text.c_str(), 1) != 0) {
      throw InputError(fmt::format("{}: env has {}, which cannot be set.", env.place, in_quotes(name)),
                       "Give it a plain name, and text or a number as its value.");
    }
  }
}

}  // namespace burnish
