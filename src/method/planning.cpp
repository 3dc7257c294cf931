#include "method/planning.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/memory.h"

namespace burnish {

std::vector<const Blueprint*> models_of(const Method& method) {
  std::vector<const Blueprint*> models = method.other_models();
  if (method.reference) models.push_back(&method.reference->blueprint());
  return models;
}

Ranks arrange_ranks(const Job& job, const Method& method) {
  size_t blocks = job.blueprint.model.blocks.size();
  for (const Blueprint* other : models_of(method)) blocks = std::min(blocks, other->model.blocks.size());
  return arrange_ranks(job.call.world,
                       job.options.placement.stages(job.call.world.all().size(), static_cast<int64_t>(blocks) - 2));
}

Plan plan_layout(const Job& job, const Method& method, int64_t rows_per_step, const Ranks& ranks) {
  const auto& [options, blueprint, formatter, data, call, is_online] = job;
  Demand demand{blueprint, options.runtime, options.optimizer, options.engine};
  const bool holds_reference = method.reference && !method.reference->is_precomputed();
  demand.others = holds_reference ? models_of(method) : method.other_models();
  method.make_room(data.train, rows_per_step, demand);
  if (data.eval) method.make_room(*data.eval, std::ssize(data.eval->rows), demand);
  const Budget budget = Budget::agree(options.placement, options.runtime.device(), call.world);
  Plan plan = choose_plan(options.placement, demand, ranks, budget);
  call.console.note(fmt::format("Layout: {}.", plan.describe()));
  if (plan.excess > 0) {
    call.console.warn(
        fmt::format("a rank may need {} more memory than it has.\nLower --micro_batch_tokens or --max_length, "
                    "leave the layout's options at auto, or use more ranks.{}",
                    byte_size(plan.excess),
                    holds_reference && !is_online && !blueprint.tuning.lora
                        ? " --precompute_ref_log_probs frees the reference's share."
                        : ""));
  }
  return plan;
}

}  // namespace burnish
