// The keys of Axolotl that Burnish has nothing for. Settings of a feature that is refused have no effect by themselves.

#include "compat/axolotl/keys.h"

namespace burnish::compat::axolotl {
namespace {

KeyTable keys_without_effect() {
  return {
      // Loading
      no_effect(
          "base_model_config cls_model_config device_map embeddings_skip_upcast experimental_skip_move_to_device "
          "freeze_mm_modules gpu_memory_limit hf_use_auth_token image_resize_algorithm image_size "
          "is_falcon_derived_model is_llama_derived_model is_mistral_derived_model is_qwen_derived_model "
          "lora_fan_in_fan_out lora_fp32_gradients lora_on_cpu max_memory mean_resizing_embeddings "
          "model_quantization_config model_quantization_config_kwargs model_type nf4_backend "
          "peft_autocast_adapter_dtype ple_cpu_offload processor_kwargs processor_type "
          "qlora_sharded_model_loading quantize_moe_experts resize_token_embeddings_to_32x shrink_embeddings strict "
          "tokenizer_legacy tokenizer_save_jinja_files tokenizer_type tokenizer_use_fast "
          "tokenizer_use_mistral_common torchdistx_path type_of_model"),
      // Kernels and memory
      no_effect("chunked_cross_entropy chunked_cross_entropy_num_chunks cut_cross_entropy deepcompile "
                "dpo_padding_free dpo_use_liger_kernel dpo_use_logits_to_keep eager_attention experts_implementation "
                "fa_varlen_kwargs_in_collator flash_attention flash_attn_cross_entropy flash_attn_d512 "
                "flash_attn_fuse_mlp flash_attn_fuse_qkv flash_attn_rms_norm flash_optimum flex_attention "
                "flex_attn_compile_kwargs fp32_norm_classes fp32_norms fused_attn_kernel gc_collect_steps gc_steps "
                "gemma4_hybrid_attn_impl large_head_attention liger_cross_entropy liger_fused_linear_cross_entropy "
                "liger_glu_activation liger_layer_norm liger_rms_norm liger_rms_norm_gated liger_rope liger_swiglu "
                "llama4_linearized_experts lora_embedding_kernel lora_mlp_kernel lora_o_kernel lora_qkv_kernel "
                "sage_attention sdp_attention sdpa_varlen selective_checkpointing tiled_mlp tiled_mlp_num_shards "
                "tiled_mlp_use_original_mlp torch_compile_options torch_compile_regional use_kernels use_scattermoe "
                "use_sonicmoe vllm xformers_attention"),
      // Rows and batches. The end of a turn is always found, and trained.
      no_effect("balance_labels batch_flattening dataset_keep_in_memory dataset_processes eot_tokens eval_batch_size "
                "label_balance_window_optim_steps multipack_real_batches num_dataset_shards_to_save "
                "pad_to_sequence_len preprocess_iterable pretrain_multipack_attn pretrain_multipack_buffer_size "
                "sample_packing_bin_size sample_packing_eff_est sample_packing_group_size "
                "sample_packing_mp_start_method shuffle_before_merging_datasets shuffle_merged_datasets "
                "skip_prepare_dataset streaming_multipack_buffer_size total_num_tokens total_supervised_tokens"),
      // Ranks
      no_effect("accelerator_config ddp dp_replicate_size fsdp_final_state_dict_type heads_k_stride ray_num_workers "
                "ray_run_name "
                "resources_per_worker ring_attn_func world_size"),
      no_effect("expert_parallel_backend expert_parallel_dispatch_chunks expert_parallel_fallback_on_unsupported "
                "expert_parallel_num_nvl_bytes expert_parallel_num_rdma_bytes expert_parallel_save_dispatch"),
      // Reports, and Axolotl's other commands
      no_effect("axolotl_config_path bench_dataset bench_split comet_api_key comet_experiment_config "
                "comet_experiment_key comet_mode comet_online comet_project_name comet_workspace "
                "eval_causal_lm_metrics eval_max_new_tokens eval_table_size export generation_do_sample "
                "generation_max_new_tokens generation_prompt_ratio generation_temperature generation_top_k "
                "generation_top_p gradio_max_new_tokens gradio_server_name gradio_server_port gradio_share "
                "gradio_temperature gradio_title hf_mlflow_log_artifacts include_tkps include_tokens_per_second "
                "is_preprocess merge_method num_generation_samples otel_metrics_host otel_metrics_port profiler_steps "
                "profiler_steps_start quantization swanlab_completion_log_interval swanlab_completion_max_buffer "
                "swanlab_description swanlab_experiment_name swanlab_log_completions swanlab_mode swanlab_project "
                "sync_profiler_start_step sync_profiler_steps trackio_project_name trackio_run_name use_comet "
                "use_otel_metrics use_swanlab use_trackio wandb_log_model wandb_run_id wandb_watch"),
      // Settings of what is refused
      no_effect("adam_beta3 adam_epsilon2 dion_lr dion_momentum dion_rank_fraction dion_rank_multiple_of eaft_alpha "
                "eaft_k ebft fp8_config fp8_enable_fsdp_float8_all_gather gptq_disable_exllama "
                "jagged_restart_anneal_steps jagged_restart_warmup_steps lisa_layers_attribute lisa_step_interval "
                "lr_div_factor peft_layers_pattern pose_max_context_len pose_num_chunks "
                "pose_split_on_token_ids relora_cpu_offload relora_prune_method relora_prune_ratio "
                "scaling_softmax_bias scaling_softmax_factor role_boundaries mixlora_expert_lora_alpha "
                "mixlora_expert_lora_dropout mixlora_expert_lora_r mixlora_jitter_noise mixlora_num_experts "
                "mixlora_router_aux_loss_coef mixlora_router_init_range mixlora_top_k qgalore_cos_threshold "
                "qgalore_gamma_proj qgalore_proj_bits qgalore_proj_group_size qgalore_proj_quant qgalore_proj_type "
                "qgalore_queue_size qgalore_rank qgalore_scale qgalore_update_proj_gap"),
  };
}

}  // namespace

KeyTable other_keys() {
  const KeyTable keys = {
      refused("expert_parallel_token_capacity", {}, "Remove it. No token is dropped."),
      refused("context_parallel", {}, "Give its size as context_parallel_size."),
      refused("use_ray", {"false"}, "Start the ranks with num_processes."),
      refused("qat use_onebitllms nvfp4_merge_aware", {"false"},
              "Train without it, and quantise the result with `burnish export`."),
      refused("gptq", {"false"}, "Name the unquantised model, and set load_in_4bit."),
      refused("fp8", {"false"}, "Use bf16."),
      refused("peft peft_layer_replication relora jagged_restart_steps", {"false"},
              "Use plain LoRA, or peft_use_rslora."),
      refused("lora_rank_pattern lora_alpha_pattern peft_layers_to_transform "
              "peft_ensure_weight_tying",
              {"false"}, "Make such an adapter with PEFT, and name it in lora_model_dir."),
      refused("fix_untrained_tokens", {}, "Remove the key. Control tokens that the base has never learnt are trained."),
      refused("added_tokens_overrides", {}, "Add the tokens in `tokens`, or rename them in the tokenizer's files."),
      refused("unfrozen_parameters lisa_n_layers", {},
              "Choose the layers with freeze_trainable_layers and freeze_trainable_modules."),
      refused("reinit_weights", {"false"}, "Save a new model with transformers, and train that."),
      refused("model_kwargs overrides_of_model_kwargs scaling_softmax s2_attention use_pose diffusion diffusion_lm",
              {"false"}, "The model runs as it was built."),
      refused("trainer_cls", {}, "Burnish runs no trainer of your own."),
      refused("process_reward_model", {"false"}, "Only whole answers are scored, by reward_model."),
      refused("num_labels", {"1"}, "A reward model has one output."),
      refused("use_eaft noisy_embedding_alpha dpo_norm_loss", {"false"}, "Remove the key."),
      refused("embedding_lr embedding_lr_scale lr_groups", {}, "All weights have one learning rate."),
      refused("lr_quadratic_warmup cosine_constant_lr_ratio", {"0"},
              "Choose another lr_scheduler, such as warmup_stable_decay."),
      refused("dataset_exact_deduplication min_sample_len dataset_shard_num dataset_shard_idx", {"false"},
              "Filter the rows beforehand, or take a slice in split."),
      refused("sample_packing_sequentially pretraining_sample_concatenation", {"false"},
              "Set packing_strategy to wrapped or joined."),
      refused("eval_sequence_len max_packed_sequence_len", {}, "sequence_len holds for all rows."),
      refused("push_dataset_to_hub", {}, "Remove the key. Rows are never uploaded."),
      refused("do_bench_eval do_causal_lm_eval dpo_generate_during_eval generate_samples", {"false"},
              "Judge samples at each evaluation with eval_reward_funcs, or watch one with preview_prompt."),
      refused("save_first_step dynamic_checkpoint", {"false"}, "Use save_steps. A signal also saves a checkpoint."),
      refused("merge_lora", {"false"}, "Run `burnish merge` on the result."),
  };
  return keys_without_effect() + keys;
}

}  // namespace burnish::compat::axolotl
