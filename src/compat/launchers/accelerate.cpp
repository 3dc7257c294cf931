#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compat/launchers/readers.h"
#include "compat/settings.h"
#include "core/error.h"

namespace burnish {
namespace {

void read_mixed_precision(Keys& keys, Translation& translation) {
  const auto older = keys.take("fp16");
  if (const auto key = keys.take("mixed_precision")) {
    const std::string type = choice_of(*key, {"no", "bf16", "fp16"});
    if (type != "no") translation.set(*key, type, "true");
  } else if (older && boolean_of(*older)) {
    translation.set(*older, "fp16", "true");
  }
}

void read_ranks(Keys& keys, Translation& translation) {
  // accelerate writes -1 for a count that the command line is to give.
  if (const auto key = keys.take("num_processes"); key && text_of(*key) != "-1") {
    translation.set(*key, "num_processes", text_of(*key));
  }
  for (const char* name : {"num_machines", "machine_rank", "main_process_ip", "main_process_port"}) {
    keys.pass(name, name);
  }
}

void read_deepspeed_section(Keys keys, Translation& translation) {
  translation.uses_deepspeed = true;
  keys.pass("zero_stage", "zero_stage");
  keys.pass("gradient_accumulation_steps", "gradient_accumulation_steps");
  keys.pass("gradient_clipping", "max_grad_norm");
  read_offload_device(keys.take("offload_param_device"), "offload_params", translation);
  read_offload_device(keys.take("offload_optimizer_device"), "offload_optimizer", translation);
  if (const auto key = keys.take("deepspeed_config_file"); key && text_of(*key) != "none") {
    read_deepspeed(Keys(read_nested_settings(*key), translation), translation);
  }
  keys.refuse({"deepspeed_hostfile", "deepspeed_inclusion_filter", "deepspeed_exclusion_filter"}, {""},
              "Start the command on each machine, with its own --machine_rank.");
  keys.without_effect({"deepspeed_moe_layer_cls_names", "deepspeed_multinode_launcher", "offload_optimizer_nvme_path",
                       "offload_param_nvme_path", "zero3_init_flag", "zero3_save_16bit_model"});
  keys.finish();
}

void read_parallelism_section(Keys keys) {
  keys.allow_prefix("parallelism_config_");
  keys.refuse({"tp_size", "cp_size", "sp_size"}, {"1"}, "Divide the model with --zero_stage or --pipeline_stages.");
  keys.without_effect({"dp_replicate_size", "dp_shard_size", "cp_backend", "cp_comm_strategy", "sp_attn_implementation",
                       "sp_backend", "sp_seq_length", "sp_seq_length_is_variable"});
  keys.finish();
}

}  // namespace

void read_accelerate(Keys keys, const Setting& source, Translation& translation) {
  const auto type_key = keys.take("distributed_type");
  if (!type_key) {
    throw InputError(fmt::format("{}: has no distributed_type, so it is not a config of accelerate.", text_of(source)),
                     "A job's own YAML goes right after the command, and DeepSpeed's JSON in --deepspeed.");
  }
  const std::string type = choice_of(*type_key, {"NO", "MULTI_CPU", "MULTI_GPU", "FSDP", "DEEPSPEED"});

  const auto cpu_key = keys.take("use_cpu");
  const bool uses_cpu = cpu_key && boolean_of(*cpu_key);
  if (uses_cpu || type == "MULTI_CPU") {
    translation.set(uses_cpu ? *cpu_key : *type_key, "device", "cpu");
  } else if (type != "NO") {
    translation.wants_gpus = type_key;
  }
  if (type != "NO") read_ranks(keys, translation);
  if (const auto ids = keys.take("gpu_ids"))
    translation.set(*ids, "gpu_ids", fmt::to_string(fmt::join(ids->values, ",")));
  read_mixed_precision(keys, translation);
  if (type == "FSDP") read_fsdp(keys.take_section("fsdp_config"), {.place = type_key->place}, translation);
  if (type == "DEEPSPEED") read_deepspeed_section(keys.take_section("deepspeed_config"), translation);
  read_parallelism_section(keys.take_section("parallelism_config"));

  keys.refuse({"compute_environment"}, {"LOCAL_MACHINE"}, "Run the command on the machines that are to train.");
  // accelerate, too, passes over what belongs to another distributed_type.
  keys.without_effect({"num_processes", "num_machines", "machine_rank", "main_process_ip", "main_process_port",
                       "deepspeed_config", "fsdp_config", "megatron_lm_config", "fp8_config"});
  keys.without_effect({"command_file", "commands", "debug", "downcast_bf16", "dynamo_backend", "dynamo_config",
                       "enable_cpu_affinity", "ipex_config", "main_training_function", "mpirun_config", "rdzv_backend",
                       "same_network", "tpu_env", "tpu_name", "tpu_use_cluster", "tpu_use_sudo", "tpu_vm", "tpu_zone"});
  keys.finish();
}

}  // namespace burnish
