#include "method/planning.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/memory.h"
#include "engine/advice.h"
#include "engine/devices.h"
#include "method/plan_view.h"
#include "ops/gpu/device.h"
#include "ops/sim/device.h"

namespace burnish {
namespace {

bool spans_machines(const World& world) { return world.ranks_on_this_machine() < world.all().size(); }

/// The plan's forecast, at other rates.
Forecast retimed(const Plan& plan, const Demand& demand, const Cluster& cluster, const Hardware& hardware) {
  return Forecaster(demand, cluster.ranks)(plan.placement, *plan.engine.micro_batch_tokens, cluster.budget, hardware);
}

/// What the rows that a sample stands for will take.
double unread_bytes(const Job& job) {
  if (!job.premises->has_rows) return 0;
  const Dataset& sample = job.data.train;
  double bytes = 0;
  for (const Example* example : examples_of(sample)) {
    bytes +=
        static_cast<double>(sizeof(Example) + example->record.size() + example->total_length() * (sizeof(TokenId) + 1));
  }
  return bytes * (sample.thinning - 1);
}

}  // namespace

Ranks arrange_ranks(const Job& job, const Method& method) {
  size_t blocks = job.blueprint.model.blocks.size();
  for (const Blueprint* other : models_of(method)) blocks = std::min(blocks, other->model.blocks.size());
  const int count = job.premises ? job.call.named_ranks : job.call.world.all().size();
  const int stages = job.options.placement.stages(count, static_cast<int64_t>(blocks) - 2);
  return job.premises ? Ranks::imagined(count, stages)
                      : arrange_ranks(job.call.world, stages, job.options.runtime, job.call.warner());
}

Cluster cluster_of(const Demand& demand, const Ranks& ranks, const World& world) {
  return {ranks, Budget::agree(demand.placement, demand.runtime.device(), world),
          Hardware::nominal(demand.runtime, !ranks.all.all_agree(!spans_machines(world)))};
}

void refuse_unless_it_fits(const Plan& plan, const Demand& demand, const Cluster& cluster,
                           const TuningOptions* tuning) {
  if (plan.forecast.fits()) return;
  const PlanView view{plan, demand, cluster, advise(demand, cluster, tuning)};
  throw InputError(fmt::format("the job does not fit. {}", view.shortfall()), view.advice_text());
}

Plan plan_layout(const Job& job, const Method& method, StepPlan* steps, int64_t done, const Ranks& ranks) {
  const Demand demand = demand_of(job, method, steps, done);
  Cluster cluster = cluster_of(demand, ranks, job.call.world);
  Plan plan = choose_plan(demand, cluster);
  plan.warn = job.call.warner();
  // The prompts of a driver may well be shorter than those that stand for them.
  if (!job.is_open_loop()) refuse_unless_it_fits(plan, demand, cluster, &job.options.tuning);

  const PlanView view{plan, demand, cluster};
  job.call.console.note(view.layout_text());
  if (!plan.forecast.fits()) job.call.console.warn(fmt::format("the job may not fit. {}", view.shortfall()));
  // A short job would spend more on measuring than the answer is worth.
  constexpr double worth_measuring = 60;
  if (view.total_seconds().value_or(0) < worth_measuring) return plan;
  cluster.hardware = Hardware::measure(demand.runtime, spans_machines(job.call.world));
  plan.forecast = retimed(plan, demand, cluster, cluster.hardware);
  job.call.console.note(view.time_text());
  return plan;
}

void show_plan(const Job& job, const Method& method, StepPlan& steps, const Ranks& ranks) {
  const Demand demand = demand_of(job, method, &steps, 0);
  const RuntimeOptions& runtime = demand.runtime;
  const int neighbours = job.call.named_ranks / job.call.named_machines;
  const bool spans = job.call.named_machines > 1;
  const std::optional<GpuModel>& gpu = job.premises->gpu;
  Cluster cluster{ranks,
                  gpu ? Budget::imagine(demand.placement, *gpu, neighbours, unread_bytes(job))
                      : Budget::imagine(demand.placement, runtime.device(), neighbours, unread_bytes(job)),
                  gpu ? Hardware::of(*gpu, runtime.dtype(), spans) : Hardware::nominal(runtime, spans)};
  Plan plan = choose_plan(demand, cluster);
  if (!gpu) {
    cluster.hardware = Hardware::measure(runtime, spans, neighbours);
    plan.forecast = retimed(plan, demand, cluster, cluster.hardware);
  }
  const PlanView view{plan, demand, cluster,
                      plan.forecast.fits() ? std::vector<Remedy>() : advise(demand, cluster, &job.options.tuning),
                      assumptions_of(job, cluster)};
  job.call.console.result(job.call.json ? to_line(view.json()) : view.full_text());
}

Json peak_memory(const Placement& placement) {
  const at::Device device = placement.device;
  const Json mine = {
      {"device_bytes", device.is_cpu() ? Json() : Json(device.is_cuda() ? gpu::peak_bytes() : sim::peak_bytes())},
      {"host_bytes", peak_resident_memory()}};
  Json all = Json::array();
  for (const std::string& text : placement.ranks.all.all_gather_text(to_line(mine))) all.push_back(Json::parse(text));
  return all;
}

}  // namespace burnish
