#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/options.h"

namespace burnish::factory {

using Names = std::vector<std::string>;

/// The keys of a LLaMA-Factory job that are no options of Burnish, or that mean something else there.
class Keys {
 public:
  /// A key whose value is that of an option.
  struct Renaming {
    std::string key;
    std::string option;
    /// The stages or the finetuning_type under which it has an effect; with none, always.
    std::vector<std::string> when;
    /// Whether LLaMA-Factory's default differs from the option's, and so holds when the key is not given.
    bool has_own_default = false;
  };

  void declare(OptionTable& table);

  std::vector<Renaming> renamings;

  // These take more than a new name.
  std::string stage = "sft";
  std::string finetuning_type = "lora";
  bool do_train = true;
  std::vector<std::string> dataset;
  std::vector<std::string> eval_dataset;
  std::string dataset_dir = "data";
  std::string split = "train";
  std::string mix_strategy = "concat";
  std::vector<double> interleave_probs;
  int64_t cutoff_len = 2048;
  std::optional<bool> packing;
  bool neat_packing = false;
  std::optional<bool> enable_thinking = true;
  bool disable_shuffling = false;
  int64_t lora_rank = 8;
  std::optional<double> lora_alpha;
  std::vector<std::string> lora_target = {"all"};
  std::string quantization_bit;
  bool pure_bf16 = false;
  bool disable_gradient_checkpointing = false;
  bool use_dft_loss = false;
  std::string pref_loss = "sigmoid";
  double pref_ftx = 0;
  int64_t ppo_buffer_size = 1;
  bool ppo_score_norm = false;

 private:
  enum class Default { shared, own };

  template <class T>
  Option& rename(OptionTable& table, std::string key, T usual, std::string option, std::vector<std::string> when = {},
                 Default kind = Default::shared);
  void declare_data(OptionTable& table);
  void declare_tuning(OptionTable& table);
  void declare_losses(OptionTable& table);

  /// The fields of the renamings, which only the table reads.
  std::vector<std::shared_ptr<void>> fields_;
};

/// Declares the keys that have no effect, or are refused, in a job.
void declare_other_job_keys(OptionTable& table);

/// The same for LLaMA-Factory's files for chatting and exporting, beside a command's own options.
void declare_inference_keys(OptionTable& table);
void declare_export_keys(OptionTable& table);

}  // namespace burnish::factory
