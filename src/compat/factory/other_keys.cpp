// The keys of LLaMA-Factory that Burnish has nothing for.

#include "compat/factory/keys.h"

namespace burnish::compat {
namespace {

/// Those of the model, in a file of any kind. Settings of a feature that is refused have no effect by themselves.
KeyTable model_keys() {
  return {
      no_effect("enable_liger_kernel infer_backend init_special_tokens ms_hub_token "
                "offload_folder om_hub_token print_param_status quantization_device_map upcast_layernorm "
                "upcast_lmhead_output use_kv_cache use_reentrant_gc use_unsloth use_unsloth_gc use_v1_kernels "
                "kt_config kt_cpu_activation use_kt kt_weight_path kt_expert_checkpoint_path kt_lora_expert_num "
                "kt_lora_expert_intermediate_size "
                "vllm_config vllm_enforce_eager vllm_gpu_util vllm_max_lora_rank vllm_maxlen "
                "sglang_config sglang_lora_backend sglang_maxlen sglang_mem_fraction sglang_tp_size "
                "audio_sampling_rate crop_to_patches image_do_pan_and_scan image_max_pixels image_min_pixels "
                "use_audio_in_video video_fps video_max_pixels video_maxlen video_min_pixels "
                "export_device export_legacy_format export_size export_quantization_dataset "
                "export_quantization_maxlen export_quantization_nsamples"),
      refused("adapter_folder", {""}, "Download the adapter, and name that folder in adapter_name_or_path."),
      // The embeddings always grow with the vocabulary.
      no_effect("resize_vocab"),
      refused("new_special_tokens_config", {""}, "List the tokens in add_special_tokens."),
      refused("split_special_tokens", {"false"}, "A special token is always one token."),
      refused("shift_attn mixture_of_depths kt_use_lora_experts", {"false"}, "The model runs as it was built."),
      refused("train_from_scratch", {"false"}, "Save a new model with transformers, and train that."),
      refused("quantization_method", {"bnb", "bitsandbytes"}, "Only bitsandbytes' formats are read."),
  };
}

}  // namespace

KeyTable factory_other_keys() {
  const KeyTable keys = {
      no_effect("buffer_size data_shared_file_system media_dir preprocessing_batch_size "
                "compute_accuracy include_effective_tokens_per_second export_dir export_hub_model_id "
                "export_quantization_bit infer_dtype freeze_multi_modal_projector freeze_vision_tower "
                "eval_num_beams generation_config generation_max_length generation_num_beams length_penalty "
                "max_length skip_special_tokens sortish_sampler use_flash_attn "
                "use_hyper_parallel hyper_parallel_args use_mca ray_init_kwargs "
                "enable_torch_profiler profile_modules profiler_active_steps profiler_output_dir "
                "profiler_profile_memory profiler_record_shapes profiler_repeat profiler_wait_steps "
                "profiler_warmup_steps profiler_with_stack "
                "use_swanlab swanlab_api_key swanlab_lark_secret swanlab_lark_webhook_url swanlab_logdir swanlab_mode "
                "swanlab_project swanlab_run_name swanlab_workspace "
                "asft_alpha eaft_alpha fp8_backend pissa_convert "
                "module_dropout oft_block_size oft_rank oft_target "
                "galore_layerwise galore_proj_type galore_rank galore_scale galore_target galore_update_interval "
                "apollo_layerwise apollo_proj apollo_proj_type apollo_rank apollo_scale apollo_scale_front "
                "apollo_scale_type apollo_target apollo_update_interval "
                "badam_mask_mode badam_mode badam_start_block badam_switch_interval badam_switch_mode "
                "badam_update_ratio badam_verbose"),
      refused("use_galore use_apollo use_badam use_adam_mini", {"false"},
              "To save memory, set optim to adamw_8bit or adafactor, or raise zero_stage."),
      refused("use_llama_pro", {"false"}, "Use plain LoRA, or rsLoRA."),
      refused("use_asft_loss use_eaft_loss", {"false"}, "Use the plain loss, or use_dft_loss."),
      refused("pref_bco_weight", {"0"}, "`burnish dpo --loss_type sigmoid bco_pair` has BCO without a running mean."),
      refused("ld_alpha", {}, "`burnish dpo --ld_alpha` weighs the reference's tokens as well as the policy's."),
      refused("ref_model_quantization_bit reward_model_quantization_bit", {},
              "All models are quantised alike, by quantization_bit."),
      refused("reward_model_type", {"lora", "full"}, "Call the server from a Python function in reward_funcs."),
      refused("do_sample", {"true"}, "PPO needs sampled completions. Lower temperature instead."),
      refused("num_beams", {"1"}, "Completions are sampled one by one."),
      convert("predict_with_generate", false, if_true("eval_reward_funcs", "rouge_l"),
              "Sets eval_reward_funcs to rouge_l.")
          .when("stage", {"sft"}),
      refused("ignore_pad_token_for_loss", {"true"}, "Batches have no padding."),
      refused("freeze_language_model", {"false"}, "Only language models are trained."),
      refused("fp8 fp8_enable_fsdp_float8_all_gather", {"false"}, "Use bf16."),
      refused("ray_num_workers", {"1"}, "Start the ranks with num_processes."),
  };
  return model_keys() + keys;
}

KeyTable factory_inference_keys() {
  const KeyTable keys = {
      no_effect("finetuning_type flash_attn low_cpu_mem_usage stage trust_remote_code use_fast_tokenizer"),
      refused("quantization_bit", {}, "Pass --load_in_4bit or --load_in_8bit."),
  };
  return model_keys() + keys;
}

KeyTable factory_export_keys() {
  const KeyTable keys = {
      refused("export_quantization_bit", {},
              "Write a quantised GGUF file with `burnish export`, or merge and use a GPTQ tool."),
      refused("export_hub_model_id", {}, "Upload the result with `burnish upload EXPORT_DIR --hub_model_id NAME`."),
  };
  return factory_inference_keys() + keys;
}

}  // namespace burnish::compat
