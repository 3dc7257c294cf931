// The keys of LLaMA-Factory that Burnish has nothing for.

#include <ranges>

#include "compat/factory/keys.h"

namespace burnish::factory {
namespace {

/// `names` are separated by spaces.
template <class Declare>
void for_each_name(std::string_view names, const Declare& declare) {
  for (const auto name : std::views::split(names, ' ')) declare(std::string(name.begin(), name.end()));
}

void without_effect(OptionTable& table, std::string_view names) {
  for_each_name(names, [&](std::string name) { table.without_effect(std::move(name)); });
}

void refuse(OptionTable& table, std::string_view names, const std::vector<std::string>& neutral, const char* remedy) {
  for_each_name(names, [&](std::string name) { table.refuse(std::move(name), neutral, remedy); });
}

/// Those of the model, in a file of any kind. Settings of a feature that is refused have no effect by themselves.
void declare_model_keys(OptionTable& table) {
  without_effect(table,
                 "enable_liger_kernel infer_backend init_special_tokens ms_hub_token "
                 "offload_folder om_hub_token print_param_status quantization_device_map upcast_layernorm "
                 "upcast_lmhead_output use_kv_cache use_reentrant_gc use_unsloth use_unsloth_gc use_v1_kernels "
                 "use_kt kt_weight_path kt_expert_checkpoint_path kt_lora_expert_num kt_lora_expert_intermediate_size "
                 "vllm_config vllm_enforce_eager vllm_gpu_util vllm_max_lora_rank vllm_maxlen "
                 "sglang_config sglang_lora_backend sglang_maxlen sglang_mem_fraction sglang_tp_size "
                 "audio_sampling_rate crop_to_patches image_do_pan_and_scan image_max_pixels image_min_pixels "
                 "use_audio_in_video video_fps video_max_pixels video_maxlen video_min_pixels "
                 "export_device export_legacy_format export_size export_quantization_dataset "
                 "export_quantization_maxlen export_quantization_nsamples");
  refuse(table, "adapter_folder", {""}, "Download the adapter, and name that folder in adapter_name_or_path.");
  refuse(table, "add_tokens add_special_tokens new_special_tokens_config resize_vocab", {"false", ""},
         "Add the tokens and resize the embeddings with transformers, and use the saved model.");
  refuse(table, "split_special_tokens", {"false"}, "A special token is always one token.");
  refuse(table, "shift_attn mixture_of_depths kt_use_lora_experts", {"false"}, "The model runs as it was built.");
  refuse(table, "train_from_scratch", {"false"}, "Save a new model with transformers, and train that.");
  refuse(table, "quantization_method", {"bnb", "bitsandbytes"}, "Only bitsandbytes' formats are read.");
}

}  // namespace

void declare_other_job_keys(OptionTable& table) {
  declare_model_keys(table);
  without_effect(table,
                 "buffer_size data_shared_file_system media_dir preprocessing_batch_size "
                 "compute_accuracy include_effective_tokens_per_second export_dir export_hub_model_id "
                 "export_quantization_bit infer_dtype freeze_multi_modal_projector freeze_vision_tower "
                 "eval_num_beams generation_config generation_max_length generation_num_beams length_penalty "
                 "max_length skip_special_tokens use_flash_attn "
                 "use_hyper_parallel hyper_parallel_args use_mca ray_init_kwargs "
                 "enable_torch_profiler profile_modules profiler_active_steps profiler_output_dir "
                 "profiler_profile_memory profiler_record_shapes profiler_repeat profiler_wait_steps "
                 "profiler_warmup_steps profiler_with_stack "
                 "use_swanlab swanlab_api_key swanlab_lark_secret swanlab_lark_webhook_url swanlab_logdir swanlab_mode "
                 "swanlab_project swanlab_run_name swanlab_workspace "
                 "asft_alpha eaft_alpha fp8_backend loraplus_lr_embedding pissa_convert pissa_iter "
                 "module_dropout oft_block_size oft_rank oft_target "
                 "galore_layerwise galore_proj_type galore_rank galore_scale galore_target galore_update_interval "
                 "apollo_layerwise apollo_proj apollo_proj_type apollo_rank apollo_scale apollo_scale_front "
                 "apollo_scale_type apollo_target apollo_update_interval "
                 "badam_mask_mode badam_mode badam_start_block badam_switch_interval badam_switch_mode "
                 "badam_update_ratio badam_verbose");
  refuse(table, "use_galore use_apollo use_badam use_adam_mini use_muon", {"false"},
         "To save memory, set optim to adamw_8bit or adafactor, or raise zero_stage.");
  refuse(table, "pissa_init loraplus_lr_ratio use_llama_pro", {"false"}, "Use plain LoRA, or rsLoRA.");
  refuse(table, "create_new_adapter", {"false"}, "Fold the first adapter in with `burnish merge`, and train on that.");
  refuse(table, "use_asft_loss use_eaft_loss", {"false"}, "Use the plain loss, or use_dft_loss.");
  refuse(table, "pref_bco_weight", {"0"}, "`burnish dpo --loss_type sigmoid bco_pair` has BCO without a running mean.");
  refuse(table, "ld_alpha", {}, "`burnish dpo --ld_alpha` weighs the reference's tokens as well as the policy's.");
  refuse(table, "ref_model_quantization_bit reward_model_quantization_bit", {},
         "All models are quantised alike, by quantization_bit.");
  refuse(table, "reward_model_type", {"lora", "full"}, "Call the server from a Python function in reward_funcs.");
  refuse(table, "do_sample", {"true"}, "PPO needs sampled completions. Lower temperature instead.");
  refuse(table, "num_beams", {"1"}, "Completions are sampled one by one.");
  refuse(table, "predict_with_generate", {"false"}, "Use `burnish generate`.");
  refuse(table, "eval_on_each_dataset", {"false"}, "Run `burnish eval train` for each set.");
  refuse(table, "ignore_pad_token_for_loss", {"true"}, "Batches have no padding.");
  refuse(table, "sortish_sampler", {"false"}, "Batches have no padding, so there is nothing to gain from it.");
  refuse(table, "freeze_language_model", {"false"}, "Only language models are trained.");
  refuse(table, "fp8 fp8_enable_fsdp_float8_all_gather", {"false"}, "Use bf16.");
  refuse(table, "ray_num_workers", {"1"}, "Start the ranks with num_processes.");
}

void declare_inference_keys(OptionTable& table) {
  declare_model_keys(table);
  without_effect(table, "finetuning_type flash_attn low_cpu_mem_usage stage trust_remote_code use_fast_tokenizer");
  refuse(table, "quantization_bit", {}, "Pass --load_in_4bit or --load_in_8bit.");
}

void declare_export_keys(OptionTable& table) {
  declare_inference_keys(table);
  refuse(table, "export_quantization_bit", {}, "Merge first, and quantise the result with a GPTQ tool.");
  refuse(table, "export_hub_model_id", {}, "Upload the result with `hf upload NAME EXPORT_DIR`.");
}

}  // namespace burnish::factory
