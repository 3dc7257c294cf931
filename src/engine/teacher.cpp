#include "engine/teacher.h"

#include <c10/core/GradMode.h>

#include "ops/parallel/shared_rows.h"
#include "store/lease_schedule.h"

namespace burnish {
namespace {

/// The head must be leased.
Tensor teachers_logits(const Policy& teacher, const Tensor& hidden_ND) {
  const c10::NoGradGuard no_graph;
  const Tensor all_N = at::arange(hidden_ND.size(0), hidden_ND.options().dtype(at::kLong));
  const Pass pass{.kernels = teacher.kernels(), .layout = {.scored_N = all_N}, .dtype = teacher.cost().activations};
  return teacher.model().blocks.back()->forward(pass, {.hidden_TD = hidden_ND}).logits_NV;
}

}  // namespace

bool walk_with_teacher(Policy& teacher, double beta, Batch batch, const ReplicaBatch& own, const Passes& passes,
                       const std::function<bool(const Passes&)>& walk) {
  const Placement& placement = teacher.placement();
  batch = as_run_by(teacher.cost().workload, std::move(batch), /*has_dropout_key=*/false);
  std::vector<Tensor> hidden(own.size());
  const auto keep = [&](size_t i, const Tensor& hidden_ND) { hidden[i] = hidden_ND; };
  if (!placement.ranks.all.all_agree(walk_to_head(teacher, passes_of(teacher, batch, own, std::nullopt), keep)))
    return false;
  // Only the last stage has the heads.
  if (placement.ranks.stages.rank() + 1 < placement.ranks.stages.size()) return walk(passes);

  const auto with_lesson = [&](size_t i) {
    std::optional<Pass> pass = passes.make(i);
    if (own[i].empty()) return pass;
    // The two models may have cut the tokens differently.
    const auto logits = [&, hidden_ND = own_scored(pass->layout, hidden[i])](int64_t begin, int64_t end) {
      return teachers_logits(teacher, hidden_ND.slice(0, begin, end).to(placement.device));
    };
    pass->lesson = {logits, beta};
    return pass;
  };
  bool had_memory = false;
  LeaseSchedule(teacher.store(), {{teacher.model().blocks.back()->weights}}).next([&] {
    had_memory = walk({passes.count, with_lesson, passes.are_shared, passes.shapes});
  });
  return had_memory;
}

}  // namespace burnish
