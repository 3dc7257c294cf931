#include "method/planning.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/memory.h"

namespace burnish {
namespace {

/// Raises the demand to what a micro-batch of these rows can be, when this many are taken together.
void make_room_for(const Dataset& data, int64_t rows, bool rows_stay_whole, Demand& demand) {
  int64_t longest_row = 0;
  for (const Row& row : data.rows) {
    int64_t tokens = 0;
    for (const Example& example : row) {
      demand.longest = std::max(demand.longest, example.length());
      tokens += example.length();
    }
    longest_row = std::max(longest_row, tokens);
  }
  const int64_t together = longest_row * std::min(rows, std::ssize(data.rows));
  demand.tokens = std::max({demand.tokens, rows_stay_whole ? longest_row : demand.longest,
                            std::min(demand.engine.micro_batch_tokens, together)});
}

}  // namespace

Ranks arrange_ranks(const Job& job, const Method& method) {
  int64_t layers = std::ssize(job.blueprint.config.layers);
  if (method.reference) layers = std::min(layers, std::ssize(method.reference->blueprint().config.layers));
  return arrange_ranks(job.call.world, job.options.placement.stages(job.call.world.all().size(), layers));
}

Plan plan_layout(const Job& job, const Method& method, int64_t rows_per_step, const Ranks& ranks) {
  const auto& [options, blueprint, formatter, data, call] = job;
  Demand demand{blueprint, options.runtime, options.optimizer, options.engine};
  if (method.reference && !method.reference->is_precomputed()) demand.reference = &method.reference->blueprint();
  make_room_for(data.train, rows_per_step, method.group_size > 1, demand);
  if (data.eval) make_room_for(*data.eval, std::ssize(data.eval->rows), method.group_size > 1, demand);
  const Budget budget = Budget::agree(options.placement, options.runtime.device(), call.world);
  Plan plan = choose_plan(options.placement, demand, ranks, budget);
  call.console.note(fmt::format("Layout: {}.", plan.describe()));
  if (plan.excess > 0) {
    call.console.warn(
        fmt::format("a rank may need {} more memory than it has.\nLower --micro_batch_tokens or --max_length, "
                    "leave the layout's options at auto, or use more ranks.{}",
                    byte_size(plan.excess),
                    demand.reference != nullptr && !blueprint.tuning.lora
                        ? " --precompute_ref_log_probs frees the reference's share."
                        : ""));
  }
  return plan;
}

}  // namespace burnish
