#include <fmt/format.h>

#include "compat/launchers/keys.h"

namespace burnish::compat {
namespace {

KeyTable offload_keys(const std::string& option) {
  return {offload_device("device", option),
          no_effect("buffer_count buffer_size fast_init max_in_cpu nvme_path pin_memory pipeline_read pipeline_write "
                    "ratio")};
}

KeyTable zero_keys() {
  const KeyTable keys = {
      rename("stage", "zero_stage"),
      section("offload_param", offload_keys("offload_params")),
      section("offload_optimizer", offload_keys("offload_optimizer")),
      // The spellings of DeepSpeed 0.3.
      rename("cpu_offload", "offload_optimizer"),
      rename("cpu_offload_params", "offload_params"),
      refused("zero_quantized_gradients zero_quantized_nontrainable_weights zero_quantized_weights", {"false"},
              "Ranks exchange exact values. For a smaller frozen base, pass --load_in_4bit."),
  };
  const Key tuning = no_effect(
      "allgather_bucket_size allgather_partitions contiguous_gradients cpu_offload_use_pin_memory elastic_checkpoint "
      "gather_16bit_weights_on_model_save gather_fp16_weights_on_model_save ignore_unused_parameters legacy_stage1 "
      "load_from_fp32_weights log_trace_cache_warnings max_live_parameters max_reuse_distance memory_efficient_linear "
      "mics_hierarchical_params_gather mics_shard_size model_persistence_threshold module_granularity_threshold "
      "overlap_comm param_persistence_threshold prefetch_bucket_size reduce_bucket_size reduce_scatter "
      "round_robin_gradients sub_group_size use_multi_rank_bucket_allreduce zero_hpz_partition_size");
  return keys + or_prefixed("stage3_", {tuning});
}

KeyTable precision_keys(const std::string& option) {
  return {rename("enabled", option).binding(),
          no_effect("auto_cast consecutive_hysteresis hysteresis immediate_grad_update initial_scale_power loss_scale "
                    "loss_scale_window min_loss_scale")};
}

void set_betas(Translator& to, const Option& key) {
  const Words betas = items_of(key);
  if (betas.size() != 2) refuse_key(key, "betas is not a pair of numbers.", "Write it like [0.9, 0.999].");
  to.set(key, "adam_beta1", betas[0]);
  to.set(key, "adam_beta2", betas[1]);
}

KeyTable optimizer_keys() {
  return {
      // DeepSpeed's Adam is AdamW too, unless adam_w_mode is off.
      rename_values("type", "optim", {{"AdamW", "adamw_torch"}, {"Adam", "adamw_torch"}, {"SGD", "sgd"}}),
      rename("params.lr", "learning_rate").binding(),
      rename("params.eps", "adam_epsilon").binding(),
      rename("params.weight_decay", "weight_decay").binding(),
      convert("params.betas", Words(), set_betas).binding(),
      refused("params.adam_w_mode params.bias_correction", {"true"}, "Remove the key, to train with AdamW."),
      refused("params.amsgrad params.momentum params.nesterov", {"false"}, "Remove the key."),
      no_effect("legacy_fusion params.fused params.torch_adam"),
  };
}

void set_cosine_floor(Translator& to, const Option& key) {
  if (to.read("type").value != "WarmupCosineLR")
    refuse_key(key, "cos_min_ratio is set, but the type is not WarmupCosineLR.", "Remove the key.");
  to.set(key, "lr_scheduler_type", "cosine_with_min_lr");
  to.set(key, "lr_scheduler_kwargs", fmt::format(R"({{"min_lr_rate":{}}})", key.value));
}

void note_linear_warmup(Translator& to, const Option& shape) {
  if (to.is_given("type") && !shape.given)
    to.result().remarks.emplace_back("The warm-up is linear, where DeepSpeed's would be logarithmic.");
}

KeyTable scheduler_keys() {
  return {
      rename_values("type", "lr_scheduler_type",
                    {{"WarmupLR", "constant_with_warmup"}, {"WarmupDecayLR", "linear"}, {"WarmupCosineLR", "cosine"}}),
      convert("params.cos_min_ratio", "", set_cosine_floor),
      convert("params.warmup_type", "", note_linear_warmup).one_of({"linear"}).even_if_unset(),
      rename("params.warmup_max_lr", "learning_rate").binding(),
      rename("params.warmup_num_steps", "warmup_steps").binding(),
      rename("params.total_num_steps", "max_steps").binding(),
      refused("params.warmup_min_lr params.warmup_min_ratio", {"0"}, "The warm-up starts from 0. Remove the key."),
      refused("params.last_batch_iteration", {"-1"}, "Go on from a checkpoint with --resume_from_checkpoint."),
  };
}

}  // namespace

Key offload_device(std::string_view name, const std::string& option) {
  return rename_values(name, option, {{"none", "false"}, {"cpu", "true"}});
}

KeyTable deepspeed_keys() {
  return {
      rule([](Translator& to) { to.result().uses_deepspeed = true; }),
      section("zero_optimization", zero_keys()),
      section("fp16", precision_keys("fp16")),
      section("bf16 bfloat16", precision_keys("bf16")),
      section("optimizer", optimizer_keys()),
      section("scheduler", scheduler_keys()),
      rename("train_micro_batch_size_per_gpu", "per_device_train_batch_size").binding(),
      rename("gradient_accumulation_steps", "gradient_accumulation_steps").binding(),
      rename("gradient_clipping", "max_grad_norm").binding(),
      convert("train_batch_size", 1, [](Translator& to, const Option& key) { to.result().rows_per_step = key; })
          .at_least(1),
      convert("activation_checkpointing.cpu_checkpointing", false, if_true("activation_offloading")),
      refused("amp.enabled torch_autocast.enabled", {"false"}, "Choose the precision with --dtype."),
      refused("compression_training curriculum_learning data_efficiency progressive_layer_drop quantize_training "
              "sparse_attention",
              {"false"}, "Remove that section."),
      input("sequence_parallel_size tensor_parallel.autotp_size", 1),
      rule([](Translator& to) {
        share_rows(to, {{"sequence", "sequence_parallel_size"}, {"tensor", "tensor_parallel.autotp_size"}});
      }),
      no_effect("activation_checkpointing aio amp checkpoint comet comms_logger communication_data_type compile "
                "csv_monitor data_types disable_allgather dump_state flops_profiler gradient_predivide_factor "
                "hybrid_engine memory_breakdown prescale_gradients sparse_gradients steps_per_print tensor_parallel "
                "tensorboard "
                "torch_autocast wall_clock_breakdown wandb zero_allow_untested_optimizer zero_force_ds_cpu_optimizer"),
  };
}

}  // namespace burnish::compat
