#include "compat/foreign_options.h"

#include <array>
#include <initializer_list>

namespace burnish {
namespace {

// clang-format off
constexpr std::array idle_options = {
    // Kernels, compilation and memory
    "activation_checkpointing_kwargs", "attn_implementation", "auto_find_batch_size", "flash_attn",
    "gradient_checkpointing_kwargs", "liger_kernel_config", "low_cpu_mem_usage", "tf32", "torch_compile",
    "torch_compile_backend", "torch_compile_mode", "torch_empty_cache_steps", "use_cache", "use_liger_kernel",
    "use_reentrant",
    // Data loaders and padding
    "dataloader_in_order", "dataloader_multiprocessing_context", "dataloader_num_workers",
    "dataloader_persistent_workers", "dataloader_pin_memory", "dataloader_prefetch_factor", "dataset_num_proc",
    "label_names", "length_column_name", "overwrite_cache", "pad_to_multiple_of", "padding_free",
    "preprocessing_num_workers", "remove_unused_columns", "use_fast_tokenizer",
    // Data parallelism
    "ddp_broadcast_buffers", "ddp_bucket_cap_mb", "ddp_find_unused_parameters", "ddp_static_graph",
    "ignore_bias_buffers", "local_rank", "log_on_each_node", "save_on_each_node",
    // Evaluation
    "batch_eval_metrics", "bf16_full_eval", "eval_accumulation_steps", "eval_do_concat_batches",
    "eval_use_gather_object", "fp16_full_eval", "include_for_metrics", "per_device_eval_batch_size",
    "prediction_loss_only",
    // Logs and dashboards
    "debug", "disable_tqdm", "include_num_input_tokens_seen", "log_level", "log_level_replica",
    "logging_nan_inf_filter", "skip_memory_metrics", "trackio_bucket_id", "trackio_space_id",
    "trackio_static_space_id",
    // Loading and saving
    "enable_jit_checkpoint", "restore_callback_states_from_checkpoint", "save_safetensors", "trust_remote_code",
    "bnb_4bit_quant_storage", "use_auth_token",
    // These matter only beside an option or a model that is refused.
    "hub_always_push", "hub_model_id", "hub_private_repo", "hub_revision", "hub_strategy", "hub_token"};
// clang-format on

void declare_refused(OptionTable& table) {
  const auto refuse = [&](std::initializer_list<const char*> names, const std::vector<std::string>& neutral,
                          const char* reason) {
    for (const char* name : names) table.refuse(name, neutral, reason);
  };
  refuse({"accelerator_config"}, {"", "{}"}, "Remove the option.");
  refuse({"parallelism_config"}, {"", "{}"}, "Divide the model with --zero_stage or --pipeline_stages.");
  refuse({"use_dora"}, {"false"}, "Use plain LoRA.");
  refuse({"label_smoothing_factor", "neftune_noise_alpha", "optim_args", "optim_target_modules", "eval_delay"},
         {"0", ""}, "Remove the option.");
  refuse({"model_init_kwargs"}, {"{}"}, "Pass --dtype and --model_revision by themselves.");
  refuse({"average_tokens_across_devices"}, {"true"}, "The loss is always a mean over the whole step's targets.");
  refuse({"ignore_data_skip"}, {"false"}, "A resume finds its place in the rows at no cost.");
  refuse({"group_by_length"}, {"false"}, "Batches have no padding, so there is nothing to gain from it.");
  refuse({"streaming"}, {"false"}, "Rows are always read and checked before training starts, in little memory.");
  refuse({"test_split_size"}, {}, "Hold out rows with val_size.");
  refuse({"push_to_hub"}, {"false"}, "Upload the result with `hf upload NAME OUTPUT_DIR`.");
  refuse({"do_train"}, {"true"}, "This command always trains.");
  refuse({"do_predict"}, {"false"}, "Use `burnish generate`.");
}

}  // namespace

void declare_foreign_options(OptionTable& table) {
  for (const char* name : idle_options) table.without_effect(name);
  declare_refused(table);
}

}  // namespace burnish
