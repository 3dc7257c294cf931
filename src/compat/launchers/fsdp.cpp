#include <array>
#include <utility>

#include "compat/launchers/readers.h"

namespace burnish {
namespace {

struct Strategy {
  const char* name;
  const char* zero_stage;
};

/// In the order of their older numbers, from 1. A hybrid shards within each machine, and here over all of them.
constexpr std::array<Strategy, 5> strategies = {{{"full_shard", "3"},
                                                 {"shard_grad_op", "2"},
                                                 {"no_shard", "0"},
                                                 {"hybrid_shard", "3"},
                                                 {"hybrid_shard_zero2", "2"}}};

std::vector<std::string> strategy_names_and(std::vector<std::string> others) {
  for (const Strategy& strategy : strategies) others.emplace_back(strategy.name);
  return others;
}

/// FSDP 1 names or numbers a strategy. FSDP 2 says whether to reshard, as the first two do and do not.
void set_strategy(const Setting& key, Translation& translation) {
  const std::string word = choice_of(key, strategy_names_and({"1", "2", "3", "4", "5", "false"}));
  for (size_t i = 0; i < strategies.size(); ++i) {
    if (word == strategies[i].name || word == std::to_string(i + 1) || (word == "false" && i == 1)) {
      translation.set(key, "zero_stage", strategies[i].zero_stage);
    }
  }
}

/// FSDP steps the optimizer where the weights rest.
void set_offload(const Setting& key, bool is_on, Translation& translation) {
  translation.set(key, "offload_params", is_on ? "true" : "false");
  if (is_on) translation.set(key, "offload_optimizer", "true");
}

void read_words(const Setting& source, Translation& translation) {
  for (const std::string& written : source.values) {
    const Setting key{.name = source.name, .values = {written}, .place = source.place};
    const std::string word = choice_of(key, strategy_names_and({"true", "offload", "auto_wrap"}));
    if (word == "offload") {
      set_offload(key, true, translation);
    } else if (word != "true" && word != "auto_wrap") {
      set_strategy(key, translation);
    }
  }
}

}  // namespace

void read_fsdp(Keys keys, const Setting& source, Translation& translation) {
  if (!std::exchange(translation.uses_fsdp, true)) translation.set(source, "zero_stage", "3");
  read_words(source, translation);

  keys.allow_prefix("fsdp_");
  const auto version = keys.take("version");
  const bool is_second = version && choice_of(*version, {"1", "2"}) == "2";
  // Where both are given, each version goes by its own.
  const auto own = keys.take(is_second ? "reshard_after_forward" : "sharding_strategy");
  const auto other = keys.take(is_second ? "sharding_strategy" : "reshard_after_forward");
  if (own && other) translation.without_effect.push_back(other->name);
  if (own || other) set_strategy(own ? *own : *other, translation);

  for (const char* name : {"offload_params", "cpu_offload"}) {
    if (const auto key = keys.take(name)) set_offload(*key, boolean_of(*key), translation);
  }
  // Off, these leave recomputation to the job, as they do in transformers.
  for (const auto& [name, option] : {std::pair{"activation_checkpointing", "gradient_checkpointing"},
                                     std::pair{"activation_checkpointing_offload", "activation_offloading"}}) {
    if (const auto key = keys.take(name); key && boolean_of(*key)) translation.set(*key, option, "true");
  }

  keys.refuse({"xla"}, {"false"}, "Burnish does not run on TPUs. Remove the key.");
  keys.without_effect({"auto_wrap_policy", "backward_prefetch", "backward_prefetch_policy", "cpu_ram_efficient_loading",
                       "forward_prefetch", "ignored_modules", "limit_all_gathers", "min_num_params", "state_dict_type",
                       "sync_module_states", "transformer_layer_cls_to_wrap", "use_orig_params", "xla_fsdp_grad_ckpt",
                       "xla_fsdp_settings", "xla_fsdp_v2"});
  keys.finish();
}

}  // namespace burnish
