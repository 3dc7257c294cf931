#include <fmt/format.h>

#include "compat/launchers/readers.h"
#include "core/error.h"

namespace burnish {
namespace {

constexpr bool binding = true;

void read_zero(Keys& keys, Translation& translation) {
  Keys zero = keys.take_section("zero_optimization");
  zero.pass("stage", "zero_stage");
  for (const auto& [name, option] :
       {std::pair{"offload_param", "offload_params"}, std::pair{"offload_optimizer", "offload_optimizer"}}) {
    Keys offload = zero.take_section(name);
    read_offload_device(offload.take("device"), option, translation);
    offload.without_effect({"buffer_count", "buffer_size", "fast_init", "max_in_cpu", "nvme_path", "pin_memory",
                            "pipeline_read", "pipeline_write", "ratio"});
    offload.finish();
  }
  // The spellings of DeepSpeed 0.3.
  zero.pass("cpu_offload", "offload_optimizer");
  zero.pass("cpu_offload_params", "offload_params");

  zero.refuse({"zero_quantized_gradients", "zero_quantized_nontrainable_weights", "zero_quantized_weights"}, {"false"},
              "Ranks exchange exact values. For a smaller frozen base, pass --load_in_4bit.");
  zero.allow_prefix("stage3_");
  // clang-format off
  zero.without_effect({
      "allgather_bucket_size", "allgather_partitions", "contiguous_gradients", "cpu_offload_use_pin_memory",
      "elastic_checkpoint", "gather_16bit_weights_on_model_save", "gather_fp16_weights_on_model_save",
      "ignore_unused_parameters", "legacy_stage1", "load_from_fp32_weights", "log_trace_cache_warnings",
      "max_live_parameters", "max_reuse_distance", "memory_efficient_linear", "mics_hierarchical_params_gather",
      "mics_shard_size", "model_persistence_threshold", "module_granularity_threshold", "overlap_comm",
      "param_persistence_threshold", "prefetch_bucket_size", "reduce_bucket_size", "reduce_scatter",
      "round_robin_gradients", "sub_group_size", "use_multi_rank_bucket_allreduce", "zero_hpz_partition_size"});
  // clang-format on
  zero.finish();
}

void read_precision(Keys& keys) {
  for (const auto& [name, option] : {std::pair{"fp16", "fp16"}, {"bf16", "bf16"}, {"bfloat16", "bf16"}}) {
    Keys precision = keys.take_section(name);
    precision.pass("enabled", option, binding);
    precision.without_effect({"auto_cast", "consecutive_hysteresis", "hysteresis", "immediate_grad_update",
                              "initial_scale_power", "loss_scale", "loss_scale_window", "min_loss_scale"});
    precision.finish();
  }
  keys.refuse({"amp.enabled", "torch_autocast.enabled"}, {"false"}, "Choose the precision with --dtype.");
}

void read_optimizer(Keys keys, Translation& translation) {
  if (const auto key = keys.take("type")) {
    // DeepSpeed's Adam is AdamW too, unless adam_w_mode is off.
    const std::string type = choice_of(*key, {"AdamW", "Adam", "SGD"});
    translation.set(*key, "optim", type == "SGD" ? "sgd" : "adamw_torch");
  }
  keys.pass("params.lr", "learning_rate", binding);
  keys.pass("params.eps", "adam_epsilon", binding);
  keys.pass("params.weight_decay", "weight_decay", binding);
  if (const auto key = keys.take("params.betas")) {
    if (key->values.size() != 2) {
      throw InputError(fmt::format("{}: betas is not a pair of numbers.", key->place), "Write it like [0.9, 0.999].");
    }
    translation.set(*key, "adam_beta1", key->values[0], binding);
    translation.set(*key, "adam_beta2", key->values[1], binding);
  }
  keys.refuse({"params.adam_w_mode", "params.bias_correction"}, {"true"}, "Remove the key, to train with AdamW.");
  keys.refuse({"params.amsgrad", "params.momentum", "params.nesterov"}, {"false"}, "Remove the key.");
  keys.without_effect({"legacy_fusion", "params.fused", "params.torch_adam"});
  keys.finish();
}

void read_scheduler(Keys keys, Translation& translation) {
  if (const auto key = keys.take("type")) {
    const std::string type = choice_of(*key, {"WarmupLR", "WarmupDecayLR", "WarmupCosineLR"});
    if (type == "WarmupCosineLR") {
      const auto floor = keys.take("params.cos_min_ratio");
      translation.set(*key, "lr_scheduler_type", floor ? "cosine_with_min_lr" : "cosine");
      if (floor)
        translation.set(*floor, "lr_scheduler_kwargs", fmt::format(R"({{"min_lr_rate":{}}})", text_of(*floor)));
    } else {
      translation.set(*key, "lr_scheduler_type", type == "WarmupLR" ? "constant_with_warmup" : "linear");
    }
    if (const auto shape = keys.take("params.warmup_type")) {
      choice_of(*shape, {"linear"});
    } else {
      translation.remarks.emplace_back("The warm-up is linear, where DeepSpeed's would be logarithmic.");
    }
  }
  keys.pass("params.warmup_max_lr", "learning_rate", binding);
  keys.pass("params.warmup_num_steps", "warmup_steps", binding);
  keys.pass("params.total_num_steps", "max_steps", binding);
  keys.refuse({"params.warmup_min_lr", "params.warmup_min_ratio"}, {"0"}, "The warm-up starts from 0. Remove the key.");
  keys.refuse({"params.last_batch_iteration"}, {"-1"}, "Go on from a checkpoint with --resume_from_checkpoint.");
  keys.finish();
}

}  // namespace

void read_offload_device(const std::optional<Setting>& key, const char* option, Translation& translation) {
  if (key) translation.set(*key, option, choice_of(*key, {"none", "cpu"}) == "cpu" ? "true" : "false");
}

void read_deepspeed(Keys keys, Translation& translation) {
  translation.uses_deepspeed = true;
  read_zero(keys, translation);
  read_precision(keys);
  read_optimizer(keys.take_section("optimizer"), translation);
  read_scheduler(keys.take_section("scheduler"), translation);
  keys.pass("train_micro_batch_size_per_gpu", "per_device_train_batch_size", binding);
  keys.pass("gradient_accumulation_steps", "gradient_accumulation_steps", binding);
  keys.pass("gradient_clipping", "max_grad_norm", binding);
  if (const auto key = keys.take("train_batch_size")) translation.rows_per_step = key;
  if (const auto key = keys.take("activation_checkpointing.cpu_checkpointing"); key && boolean_of(*key)) {
    translation.set(*key, "activation_offloading", "true");
  }

  keys.refuse({"compression_training", "curriculum_learning", "data_efficiency", "progressive_layer_drop",
               "quantize_training", "sparse_attention"},
              {"false"}, "Remove that section.");
  keys.refuse({"sequence_parallel_size", "tensor_parallel"}, {"0", "1"},
              "Divide the model with --zero_stage or --pipeline_stages.");
  // clang-format off
  keys.without_effect({
      "activation_checkpointing", "aio", "amp", "checkpoint", "comet", "comms_logger", "communication_data_type",
      "compile", "csv_monitor", "data_types", "disable_allgather", "dump_state", "flops_profiler",
      "gradient_predivide_factor", "hybrid_engine", "memory_breakdown", "prescale_gradients", "sparse_gradients",
      "steps_per_print", "tensorboard", "torch_autocast", "wall_clock_breakdown", "wandb",
      "zero_allow_untested_optimizer", "zero_force_ds_cpu_optimizer"});
  // clang-format on
  keys.finish();
}

}  // namespace burnish
