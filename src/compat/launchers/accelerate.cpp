#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compat/launchers/keys.h"
#include "compat/settings.h"
#include "io/formats/json.h"
#include "ops/kernels/gpu/device.h"

namespace burnish::compat {
namespace {

Key mixed_precision() {
  const auto conversion = [](Translator& to, const Option& key) {
    if (key.value != "no") to.set(key, key.value, "true");
  };
  return convert("mixed_precision", "no", conversion, "Sets bf16 or fp16.").one_of({"no", "bf16", "fp16"});
}

void read_older_fp16(Translator& to) {
  if (!to.is_given("mixed_precision")) if_true("fp16")(to, to.read("fp16"));
}

void choose_device(Translator& to, const Option& type) {
  const Option& use_cpu = to.read("use_cpu");
  if (use_cpu.value == "true" || type.value == "MULTI_CPU") {
    to.set(use_cpu.value == "true" ? use_cpu : type, "device", "cpu");
  } else if (type.value != "NO") {
    to.result().wants_gpus = type;
  }
}

/// accelerate writes -1 for a count that the command line is to give.
void set_processes(Translator& to, const Option& key) {
  if (key.value != "-1") to.set(key, "num_processes", key.value);
}

void set_gpu_ids(Translator& to, const Option& key) {
  to.set(key, "gpu_ids", fmt::to_string(fmt::join(items_of(key), ",")));
}

void read_deepspeed_file(Translator& to, const Option& key) {
  if (key.value != "none") to.translate_config(deepspeed_keys(), read_nested_settings(as_given(key)));
}

KeyTable deepspeed_section() {
  return {
      rule([](Translator& to) { to.result().uses_deepspeed = true; }),
      rename("zero_stage", "zero_stage"),
      rename("gradient_accumulation_steps", "gradient_accumulation_steps"),
      rename("gradient_clipping", "max_grad_norm"),
      offload_device("offload_param_device", "offload_params"),
      offload_device("offload_optimizer_device", "offload_optimizer"),
      convert("deepspeed_config_file", "", read_deepspeed_file),
      refused("deepspeed_hostfile deepspeed_inclusion_filter deepspeed_exclusion_filter", {""},
              "Start the command on each machine, with its own --machine_rank."),
      no_effect("deepspeed_moe_layer_cls_names deepspeed_multinode_launcher offload_optimizer_nvme_path "
                "offload_param_nvme_path zero3_init_flag zero3_save_16bit_model"),
  };
}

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

void name_config(Translator& to, const Option& flag) {
  // A config given as JSON may be longer than any file's name.
  std::error_code ignored;
  const bool is_file = std::filesystem::exists(flag.value, ignored);
  if (!flag.value.empty()) to.set(flag, "config_file", is_file ? flag.value : config_named(flag.value));
}

void set_ranks_per_machine(Translator& to, const Option& flag) {
  if (flag.value.empty()) return;
  int64_t each = 1;
  if (flag.value == "gpu" || flag.value == "auto") {
    each = std::max(gpu::count(), 1);
  } else {
    OptionTable table;
    table.option(flag.name, each, "").at_least(1);
    table.apply(as_given(flag));
  }
  to.set(flag, "num_processes", fmt::to_string(static_cast<double>(each) * std::stod(to.job_value("num_machines"))));
}

void prefer_cpu(Translator& to, const Option& flag) {
  if (flag.value == "true") to.imply("device", "cpu");
}

}  // namespace

KeyTable accelerate_keys() {
  // accelerate, too, passes over what belongs to another distributed_type.
  const std::string type = "distributed_type";
  const Words several = {"MULTI_CPU", "MULTI_GPU", "FSDP", "DEEPSPEED"};
  return {
      convert(type, "", choose_device).one_of({"NO", "MULTI_CPU", "MULTI_GPU", "FSDP", "DEEPSPEED"}),
      input("use_cpu fp16", false),
      convert("num_processes", "", set_processes).when(type, several),
      rename("num_machines", "num_machines").when(type, several),
      rename("machine_rank", "machine_rank").when(type, several),
      rename("main_process_ip", "main_process_ip").when(type, several),
      rename("main_process_port", "main_process_port").when(type, several),
      convert("gpu_ids", Words(), set_gpu_ids),
      mixed_precision(),
      rule(read_older_fp16),
      rule([](Translator& to) { use_fsdp(to, to.read("distributed_type")); }).when(type, {"FSDP"}),
      section("deepspeed_config", deepspeed_section()).when(type, {"DEEPSPEED"}),
      section("fsdp_config", fsdp_keys()).when(type, {"FSDP"}),
      section("parallelism_config", parallelism_keys()),
      refused("compute_environment", {"LOCAL_MACHINE"}, "Run the command on the machines that are to train."),
      no_effect("megatron_lm_config fp8_config command_file commands debug downcast_bf16 dynamo_backend dynamo_config "
                "enable_cpu_affinity ipex_config main_training_function mpirun_config rdzv_backend same_network "
                "tpu_env tpu_name tpu_use_cluster tpu_use_sudo tpu_vm tpu_zone"),
  };
}

KeyTable launch_flags() {
  return {
      convert("use_cpu", false, prefer_cpu, "Set device to cpu, unless it is given.").alias("cpu"),
      convert("accelerate_config", "", name_config,
              "As config_file, or one of TRL's names: single_gpu, multi_gpu, zero1, zero2, zero3, fsdp1, fsdp2."),
      convert("nproc_per_node", "", set_ranks_per_machine, "The ranks on each machine, or gpu for one on each GPU."),
      mixed_precision(),
      offload_device("offload_optimizer_device", "offload_optimizer"),
      offload_device("offload_param_device", "offload_params"),
      no_effect("downcast_bf16 dynamo_backend dynamo_mode enable_cpu_affinity log_dir monitor_interval multi_gpu "
                "num_cpu_threads_per_process quiet rdzv_backend rdzv_conf rdzv_id redirects role same_network "
                "standalone tee use_deepspeed zero3_init_flag zero3_save_16bit_model"),
      refused("rdzv_endpoint", {""}, "Pass --main_process_ip, --main_process_port and --machine_rank."),
      refused("use_fsdp", {"false"}, "Pass --zero_stage 3, or put FSDP's settings in --config_file."),
      refused("use_parallelism_config", {"false"}, "Pass --context_parallel_size, or put the sizes in --config_file."),
      refused("use_megatron_lm tpu", {"false"}, "Divide the model with --zero_stage or --pipeline_stages."),
  };
}

}  // namespace burnish::compat
