#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compat/launchers/keys.h"

namespace burnish::compat {

void share_rows(Translator& to, const std::map<std::string, std::string>& keys) {
  std::map<std::string, int64_t>& sizes = to.result().row_sharers;
  const Option* last = nullptr;
  Words replaced;
  for (const auto& [kind, name] : keys) {
    const Option& key = to.read(name);
    if (!key.given || key.value == "auto") continue;
    int64_t size = 1;
    OptionTable table;
    table.option(key.name, size, "").at_least(0).at_most(1 << 20);
    table.apply(as_given(key));
    // Configs list every kind, with 1 or 0 for those that they do not use.
    if (size <= 1 && name != "context_parallel_size") continue;
    sizes[kind] = size;
    last = &key;
    if (kind != "context") replaced.push_back(key.name);
  }
  if (last == nullptr) return;
  int64_t ranks = 1;
  Words factors;
  for (const auto& [kind, size] : sizes) {
    ranks *= size;
    factors.push_back(fmt::format("{} for {}", size, kind));
  }
  to.set(*last, "context_parallel_size", std::to_string(ranks));
  if (replaced.empty()) return;
  const std::string names = fmt::to_string(fmt::join(replaced, " and "));
  to.result().remarks.push_back(
      to.job_gives("context_parallel_size")
          ? fmt::format("The job's own context_parallel_size overrides {}, and so decides the global batch.", names)
          : fmt::format("In place of {}, each row is divided among {} ranks ({} parallelism), and weights are sharded "
                        "if they must be. The global batch is the same.",
                        names, ranks, fmt::join(factors, " times ")));
}

KeyTable parallelism_keys() {
  return or_prefixed("parallelism_config_",
                     {input("tp_size cp_size sp_size", 1), rule([](Translator& to) {
                        share_rows(to, {{"tensor", "tp_size"}, {"context", "cp_size"}, {"sequence", "sp_size"}});
                      }),
                      no_effect("dp_replicate_size dp_shard_size cp_backend cp_comm_strategy cp_handler "
                                "sp_attn_implementation sp_backend sp_handler sp_seq_length sp_seq_length_is_variable "
                                "tp_handler")});
}

}  // namespace burnish::compat
