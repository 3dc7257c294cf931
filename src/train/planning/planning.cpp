#include "train/planning/planning.h"

#include <algorithm>
#include <limits>

#include <ATen/Parallel.h>
#include <fmt/format.h>

#include "core/os/memory.h"
#include "core/strings.h"
#include "engine/devices.h"
#include "plan/advice.h"
#include "train/planning/plan_view.h"

namespace burnish {
namespace {

std::string device_name(at::Device device) { return c10::DeviceTypeName(device.type(), /*lower_case=*/true); }

Machines machines_of(const PlacementOptions& options, int ranks, int ranks_each) {
  return {ranks_each < ranks ? std::optional(ranks_each) : std::nullopt, options.interconnect};
}

void note_unused_interconnect(const Machines& machines, Console& console) {
  if (machines.interconnect && !machines.ranks_each)
    console.warn("interconnect has no effect, since there is one machine.");
}

/// The plan's forecast, at other rates.
Forecast retimed(const Plan& plan, const JobProfile& profile, const Cluster& cluster, const Hardware& hardware) {
  return Forecaster(profile, plan.placement.ranks)(plan.placement, *plan.engine.micro_batch_tokens, cluster.budget,
                                                   hardware);
}

/// What the rows that a sample stands for will take: their place in an epoch's order, and a few pages of their file.
double unread_bytes(const Job& job) {
  if (!job.assumed->has_rows) return 0;
  const Dataset& sample = job.data.train;
  const double unread = sample.thinning - 1;
  return unread * static_cast<double>(sample.rows.size() * sizeof(int64_t)) +
         std::min<double>(unread * static_cast<double>(sample.rows.records().size()), Bytes::most_resident);
}

/// The plan that has a checkpoint's choices wherever the options leave one open, if that fits.
std::optional<Plan> plan_as_before(JobProfile profile, const Cluster& cluster, const SavedLayout& before) {
  if (before.ranks != cluster.ranks.all.size() || before.pipeline_stages != cluster.ranks.stages.size() ||
      before.device != device_name(profile.runtime.device())) {
    return std::nullopt;
  }
  const auto fill = [](auto& option, auto value) { option = option.value_or(value); };
  fill(profile.placement.zero_stage, before.zero_stage);
  fill(profile.placement.context_parallel_size, before.context_parallel_size);
  fill(profile.placement.expert_parallel_size, before.expert_parallel_size);
  fill(profile.placement.offload_params, before.offload_params);
  fill(profile.placement.offload_optimizer, before.offload_optimizer);
  fill(profile.engine.micro_batch_tokens, before.micro_batch_tokens);
  Plan plan = choose_plan(profile, cluster);
  return plan.forecast.fits() ? std::optional(std::move(plan)) : std::nullopt;
}

void keep_threads(int before, Console& console) {
  if (before >= at::get_num_threads()) return;
  console.note(fmt::format("Using {} of {} threads, as before the checkpoint. --keep_layout false uses all.", before,
                           at::get_num_threads()));
  at::set_num_threads(before);
}

}  // namespace

SavedLayout saved_layout(const Plan& plan) {
  const auto& [device, zero_stage, offload_params, offload_optimizer, ranks] = plan.placement;
  return {device_name(device),
          ranks.all.size(),
          ranks.stages.size(),
          zero_stage,
          offload_params,
          offload_optimizer,
          *plan.engine.micro_batch_tokens,
          at::get_num_threads(),
          ranks.context.size(),
          ranks.experts.size()};
}

Ranks arrange_ranks(const Job& job) {
  size_t blocks = job.model_spec.model.blocks.size();
  for (const OtherModel& other : job.other_models) blocks = std::min(blocks, other.spec.model.blocks.size());
  const int count = job.assumed ? job.call.named_ranks : job.call.world.all().size();
  const int stages = job.options.placement.stages(count, static_cast<int64_t>(blocks) - 2);
  const Mesh mesh = job.options.placement.named_mesh(count, stages);
  if (job.assumed) return Ranks::assumed(count, stages).on(mesh);
  return arrange_ranks(job.call.world, stages, job.options.runtime, job.call.warner()).on(mesh);
}

StepPlan plan_steps(const Job& job, Method& method, int64_t rows_per_step) {
  StepOptions steps = job.options.steps;
  steps.batch_size = rows_per_step;
  steps.accumulation = 1;
  steps = method.settle_steps(steps);
  if (job.is_open_loop() && steps.max_steps <= 0) steps.max_steps = std::numeric_limits<int32_t>::max();
  const int64_t rows = job.is_open_loop() ? steps.batch_size : std::llround(job.data.train.estimated_rows());
  return {steps, rows, static_cast<uint64_t>(job.options.data_seed.value_or(job.options.seed))};
}

Cluster cluster_of(const JobProfile& profile, const Ranks& ranks, const World& world) {
  const auto ranks_each = static_cast<int>(ranks.all.least(world.ranks_on_this_machine()));
  return {ranks, Budget::agree(profile.placement, profile.runtime.device(), world),
          Hardware::nominal(profile.runtime, machines_of(profile.placement, ranks.all.size(), ranks_each))};
}

void refuse_unless_it_fits(const Plan& plan, const JobProfile& profile, const Cluster& cluster,
                           const TuningOptions* tuning) {
  if (plan.forecast.fits()) return;
  const PlanView view{plan, profile, cluster, advise(profile, cluster, tuning)};
  throw InputError(fmt::format("the job does not fit. {}", view.shortfall()), view.advice_text());
}

Plan plan_layout(const Job& job, const Method& method, StepPlan* steps, int64_t done, const Ranks& ranks,
                 const std::optional<SavedLayout>& earlier, Json* memory) {
  const JobProfile profile = profile_of(job, method, steps, done);
  Cluster cluster = cluster_of(profile, ranks, job.call.world);
  const std::optional<Plan> as_before = earlier ? plan_as_before(profile, cluster, *earlier) : std::nullopt;
  if (as_before) keep_threads(earlier->threads, job.call.console);
  Plan plan = as_before ? *as_before : choose_plan(profile, cluster);
  plan.warn = job.call.warner();
  // The rows of a driver may well be shorter than those that stand for them.
  if (!job.is_open_loop()) refuse_unless_it_fits(plan, profile, cluster, &job.options.tuning);
  connect_mesh(plan.placement.ranks, job.call.world, profile.runtime, plan.warn);

  note_unused_interconnect(cluster.hardware.machines, job.call.console);
  const PlanView view{plan, profile, cluster};
  job.call.console.note(view.layout_text());
  if (memory != nullptr) *memory = view.json()["ranks"];
  if (!plan.forecast.fits()) job.call.console.warn(fmt::format("the job may not fit. {}", view.shortfall()));
  // A short job would spend more on measuring than the answer is worth.
  constexpr double worth_measuring = 60;
  if (view.total_seconds().value_or(0) < worth_measuring) return plan;
  cluster.hardware = Hardware::measure(profile.runtime, cluster.hardware.machines);
  plan.forecast = retimed(plan, profile, cluster, cluster.hardware);
  job.call.console.note(view.time_text());
  return plan;
}

void show_plan(const Job& job, Method& method) {
  const Ranks ranks = arrange_ranks(job);
  StepPlan steps = plan_steps(job, method, job.options.steps.rows_per_step() * ranks.replicas());
  const JobProfile profile = profile_of(job, method, &steps, 0);
  const RuntimeOptions& runtime = profile.runtime;
  const int neighbours = job.call.named_ranks / job.call.named_machines;
  const Machines machines = machines_of(profile.placement, job.call.named_ranks, neighbours);
  note_unused_interconnect(machines, job.call.console);
  const std::optional<GpuModel>& gpu = job.assumed->gpu;
  Cluster cluster{ranks,
                  gpu ? Budget::assumed(profile.placement, *gpu, neighbours, unread_bytes(job))
                      : Budget::assumed(profile.placement, runtime.device(), neighbours, unread_bytes(job)),
                  gpu ? Hardware::of(*gpu, runtime.dtype(), machines) : Hardware::nominal(runtime, machines)};
  Plan plan = choose_plan(profile, cluster);
  if (!gpu) {
    cluster.hardware = Hardware::measure(runtime, machines, neighbours);
    plan.forecast = retimed(plan, profile, cluster, cluster.hardware);
  }
  DiskSpace disk(job, steps, 0);
  // A job that is planned for a GPU that is named, or without its weights, is for another machine.
  if (job.call.table.given("gpu") || job.model_spec.weights.are_assumed()) disk.free.reset();
  std::vector<std::string> assumptions = assumptions_of(job, cluster);
  assumptions.push_back(
      fmt::format("The global batch is {}.", counted(job.options.steps.rows_per_step() * ranks.replicas(), "row")));
  const PlanView view{plan,
                      profile,
                      cluster,
                      plan.forecast.fits() ? std::vector<Remedy>() : advise(profile, cluster, &job.options.tuning),
                      std::move(assumptions),
                      disk};
  job.call.console.result(job.call.json ? to_line(view.json()) : view.full_text());
}

Json own_peak_memory(at::Device device) {
  const std::optional<int64_t> peak = peak_bytes_on(device);
  return {{"device_bytes", peak ? Json(*peak) : Json()}, {"host_bytes", peak_resident_memory()}};
}

Json peak_memory(const Placement& placement) {
  const Json mine = own_peak_memory(placement.device);
  Json all = Json::array();
  for (const std::string& text : placement.ranks.all.all_gather_text(to_line(mine))) all.push_back(Json::parse(text));
  return all;
}

}  // namespace burnish
