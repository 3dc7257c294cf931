#include <algorithm>
#include <array>
#include <utility>

#include "compat/launchers/keys.h"

namespace burnish::compat {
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

/// The key's value `written`, which must name a strategy or be one of the `others`.
std::string strategy_or(Words others, const Option& key, const std::string& written) {
  for (const Strategy& strategy : strategies) others.emplace_back(strategy.name);
  std::string word;
  OptionTable table;
  table.option(key.name, word, "").one_of(std::move(others));
  table.apply({.name = key.name, .values = {written}, .place = key.place});
  return word;
}

/// FSDP 1 names or numbers a strategy. FSDP 2 says whether to reshard, as the first two do and do not.
void set_strategy(Translator& to, const Option& key, const std::string& written) {
  const std::string word = strategy_or({"1", "2", "3", "4", "5", "false"}, key, written);
  for (size_t i = 0; i < strategies.size(); ++i) {
    if (word == strategies[i].name || word == std::to_string(i + 1) || (word == "false" && i == 1))
      to.set(key, "zero_stage", strategies[i].zero_stage);
  }
}

/// Where both keys for the strategy are given, each version goes by its own.
void choose_strategy(Translator& to, const Option& version) {
  std::array names = {"sharding_strategy", "reshard_after_forward"};
  if (version.value == "2") std::ranges::reverse(names);
  if (const Option& key = to.read(names[to.is_given(names[0]) ? 0 : 1]); key.given) set_strategy(to, key, key.value);
}

/// FSDP steps the optimizer where the weights rest.
void set_offload(Translator& to, const Option& key, bool is_on) {
  to.set(key, "offload_params", is_on ? "true" : "false");
  if (is_on) to.set(key, "offload_optimizer", "true");
}

}  // namespace

void use_fsdp(Translator& to, const Option& key, const Words& words) {
  if (!std::exchange(to.result().uses_fsdp, true)) to.set(key, "zero_stage", "3");
  for (const std::string& written : words) {
    const std::string word = strategy_or({"true", "offload", "auto_wrap"}, key, written);
    if (word == "offload") {
      set_offload(to, key, true);
    } else if (word != "true" && word != "auto_wrap") {
      set_strategy(to, key, written);
    }
  }
}

KeyTable fsdp_keys() {
  const KeyTable keys = {
      convert("version", "1", choose_strategy).one_of({"1", "2"}).even_if_unset(),
      input("sharding_strategy reshard_after_forward", ""),
      convert("offload_params cpu_offload", false,
              [](Translator& to, const Option& key) { set_offload(to, key, key.value == "true"); }),
      // Off, these leave recomputation to the job, as they do in transformers.
      convert("activation_checkpointing", false, if_true("gradient_checkpointing")),
      convert("activation_checkpointing_offload", false, if_true("activation_offloading")),
      refused("xla", {"false"}, "Burnish does not run on TPUs. Remove the key."),
      no_effect("auto_wrap_policy backward_prefetch backward_prefetch_policy cpu_ram_efficient_loading "
                "forward_prefetch ignored_modules limit_all_gathers min_num_params state_dict_type sync_module_states "
                "transformer_layer_cls_to_wrap use_orig_params xla_fsdp_grad_ckpt xla_fsdp_settings xla_fsdp_v2"),
  };
  return or_prefixed("fsdp_", keys);
}

}  // namespace burnish::compat
