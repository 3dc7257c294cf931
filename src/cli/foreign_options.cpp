#include "cli/foreign_options.h"

#include <initializer_list>

namespace burnish {
namespace {

void declare_without_effect(OptionTable& table) {
  for (const char* name :
       {"activation_checkpointing_kwargs", "attn_implementation", "auto_find_batch_size", "batch_eval_metrics",
        "dataloader_in_order", "dataloader_num_workers", "dataloader_persistent_workers", "dataloader_pin_memory",
        "dataloader_prefetch_factor", "dataset_num_proc", "ddp_backend", "ddp_broadcast_buffers", "ddp_bucket_cap_mb",
        "ddp_find_unused_parameters", "ddp_static_graph", "ddp_timeout", "disable_tqdm", "eval_accumulation_steps",
        "eval_do_concat_batches", "flash_attn", "full_determinism", "gradient_checkpointing_kwargs",
        "ignore_bias_buffers", "include_num_input_tokens_seen", "liger_kernel_config", "local_rank", "log_level",
        "log_level_replica", "log_on_each_node", "logging_dir", "logging_nan_inf_filter", "low_cpu_mem_usage",
        "overwrite_cache", "pad_to_multiple_of", "pad_token", "padding_free", "per_device_eval_batch_size",
        "prediction_loss_only", "preprocessing_num_workers", "remove_unused_columns", "run_name", "save_on_each_node",
        "save_safetensors", "skip_memory_metrics", "tf32", "torch_compile", "torch_compile_backend",
        "torch_compile_mode", "torch_empty_cache_steps", "trust_remote_code", "use_auth_token", "use_cache", "use_cpu",
        "use_fast_tokenizer", "use_liger_kernel", "use_reentrant",
        // These matter only beside an option that is refused below.
        "bnb_4bit_quant_storage", "bnb_4bit_quant_type", "hub_model_id", "hub_private_repo", "hub_strategy",
        "greater_is_better", "metric_for_best_model", "router_aux_loss_coef", "use_bnb_nested_quant"}) {
    table.without_effect(name);
  }
}

void declare_refused(OptionTable& table) {
  const auto refuse = [&](std::initializer_list<const char*> names, const std::vector<std::string>& neutral,
                          const char* reason) {
    for (const char* name : names) table.refuse(name, neutral, reason);
  };
  constexpr const char* one_process = "This release trains in one process, on the CPU.";
  refuse({"num_processes", "num_machines", "pipeline_stages"}, {"1"}, one_process);
  refuse({"zero_stage", "offload_params", "offload_optimizer", "activation_offloading"}, {"auto", "false"},
         one_process);
  refuse({"device_map"}, {"auto", "cpu"}, one_process);
  refuse({"config_file", "deepspeed", "fsdp", "fsdp_config", "accelerator_config", "parallelism_config"}, {""},
         one_process);
  refuse({"load_in_4bit", "load_in_8bit"}, {"false"}, "To halve the frozen weights, pass --dtype bfloat16.");
  refuse({"use_dora", "lora_target_parameters"}, {"false"}, "Use plain LoRA on whole modules.");
  refuse({"lora_task_type"}, {"CAUSAL_LM"}, "This command trains a causal language model.");
  refuse({"label_smoothing_factor", "neftune_noise_alpha", "optim_args", "optim_target_modules", "eval_delay"},
         {"0", ""}, "Remove the option.");
  refuse({"model_init_kwargs"}, {"{}"}, "Pass --dtype and --model_revision by themselves.");
  refuse({"average_tokens_across_devices"}, {"true"}, "The loss is always a mean over the whole step's targets.");
  refuse({"ignore_data_skip"}, {"false"}, "A resume finds its place in the rows at no cost.");
  refuse({"load_best_model_at_end"}, {"false"}, "Choose a checkpoint by the eval_loss in metrics.jsonl.");
  refuse({"group_by_length"}, {"false"}, "Batches have no padding, so there is nothing to gain from it.");
  refuse({"report_to"}, {"none"}, "Metrics go to metrics.jsonl in output_dir.");
  refuse({"push_to_hub"}, {"false"}, "Upload the result with `hf upload NAME OUTPUT_DIR`.");
  refuse({"do_train"}, {"true"}, "This command always trains.");
  refuse({"do_predict"}, {"false"}, "Use `burnish generate`.");
}

}  // namespace

void declare_foreign_options(OptionTable& table) {
  declare_without_effect(table);
  declare_refused(table);
}

}  // namespace burnish
