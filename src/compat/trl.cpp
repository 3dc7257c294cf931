#include "compat/trl.h"

#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "io/formats/json.h"

namespace burnish::compat {

KeyTable trl_keys() {
  return {
      // Kernels, compilation and memory
      no_effect("activation_checkpointing_kwargs attn_implementation auto_find_batch_size flash_attn "
                "gradient_checkpointing_kwargs liger_kernel_config low_cpu_mem_usage tf32 torch_compile "
                "torch_compile_backend torch_compile_mode torch_empty_cache_steps use_cache use_liger_kernel "
                "use_reentrant"),
      // Data loaders and padding
      no_effect("dataloader_in_order dataloader_multiprocessing_context dataloader_num_workers "
                "dataloader_persistent_workers dataloader_pin_memory dataloader_prefetch_factor dataset_num_proc "
                "group_by_length label_names length_column_name overwrite_cache pad_to_multiple_of padding_free "
                "preprocessing_num_workers remove_unused_columns use_fast_tokenizer"),
      // Data parallelism
      no_effect("ddp_broadcast_buffers ddp_bucket_cap_mb ddp_find_unused_parameters ddp_static_graph "
                "ignore_bias_buffers local_rank log_on_each_node save_on_each_node"),
      // Evaluation
      no_effect("batch_eval_metrics bf16_full_eval eval_accumulation_steps eval_do_concat_batches "
                "eval_use_gather_object fp16_full_eval include_for_metrics per_device_eval_batch_size "
                "prediction_loss_only"),
      // Logs and dashboards
      no_effect("debug disable_tqdm include_num_input_tokens_seen log_level log_level_replica logging_nan_inf_filter "
                "skip_memory_metrics trackio_bucket_id trackio_space_id trackio_static_space_id"),
      // Loading and saving
      no_effect("enable_jit_checkpoint restore_callback_states_from_checkpoint save_safetensors trust_remote_code "
                "bnb_4bit_quant_storage use_auth_token"),
      // No upload is ever skipped.
      no_effect("hub_always_push"),

      refused("accelerator_config", {"", "{}"}, "Remove the option."),
      refused("optim_args optim_target_modules eval_delay", {"0", ""}, "Remove the option."),
      refused("model_init_kwargs", {"{}"}, "Pass --dtype and --model_revision by themselves."),
      refused("average_tokens_across_devices", {"true"}, "The loss is always a mean over the whole step's targets."),
      refused("ignore_data_skip", {"false"}, "A resume finds its place in the rows at no cost."),
      refused("test_split_size", {}, "Hold out rows with val_size."),
      refused("do_train", {"true"}, "This command always trains."),
      refused("do_predict", {"false"}, "Use `burnish compare` or `burnish generate`."),
  };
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

}  // namespace burnish::compat
