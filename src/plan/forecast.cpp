#include "plan/forecast.h"

#include <algorithm>
#include <cmath>

#include "plan/timing.h"

namespace burnish {
namespace {

using Holders = std::vector<std::vector<int>>;

/// Which of a model's parameters the policy lends it. See WeightStore::borrow.
std::vector<bool> borrowed(const ModelSpec& other, const Holders& holders, const ModelSpec& policy,
                           const Holders& lenders) {
  const std::set<std::string> shared = other.shared_with(policy);
  std::map<std::string_view, const std::vector<int>*> stages;
  for (size_t i = 0; i < lenders.size(); ++i) stages[policy.model.parameters[i].weight.spec().name] = &lenders[i];
  std::vector<bool> lent(holders.size());
  for (size_t i = 0; i < holders.size(); ++i) {
    const std::string& name = other.model.parameters[i].weight.spec().name;
    lent[i] = shared.contains(name) && *stages.at(name) == holders[i];
  }
  return lent;
}

/// Loading and saving pass one weight at a time through the host.
Footprint staging(const ModelCost& model, const Placement& placement) {
  const double bytes = model.largest_weight * sizeof(float) / 2;
  return placement.device.is_cpu() ? Footprint{.device = {.buffers = bytes}} : Footprint{.host = {.buffers = bytes}};
}

}  // namespace

Forecaster::Forecaster(const JobProfile& profile, Ranks ranks) : profile_(profile), ranks_(std::move(ranks)) {
  const int count = ranks_.stages.size();
  const ModelSpec& policy = *profile.models[0].model_spec;
  Holders lenders;
  for (const PlannedModel& role : profile.models) {
    const ModelSpec& model = *role.model_spec;
    Held& held = models_.emplace_back(Held{
        {model, profile.runtime, profile.optimizer, ranks_}, {model.model, count}, std::vector<PlacedBytes>(count)});
    const Holders holders = held.stages.holders(model.model);
    const bool borrows = &model != &policy && !role.runs_first;
    const std::vector<bool> lent =
        borrows ? borrowed(model, holders, policy, lenders) : std::vector<bool>(holders.size());
    for (size_t i = 0; i < holders.size(); ++i) {
      for (const int stage : holders[i]) held.weights[stage] += lent[i] ? PlacedBytes() : held.cost.parameters[i];
    }
    if (&model == &policy) lenders = holders;
  }
}

const std::vector<Forecaster::Dealt>& Forecaster::dealt(int64_t micro_batch_tokens) {
  std::vector<Dealt>& all = dealt_[micro_batch_tokens];
  while (all.size() < profile_.calls.size()) {
    const PlannedCall& planned = profile_.calls[all.size()];
    Dealt& found = all.emplace_back();
    if (planned.verb == PlannedCall::Verb::sample) continue;
    const Workload& workload = models_[planned.model].cost.workload;
    const bool trains = planned.verb == PlannedCall::Verb::train;
    const Batch batch = regrouped(planned.batch, workload, trains, micro_batch_tokens, ranks_);
    const MicroBatching batching = MicroBatching::among(ranks_, batch, micro_batch_tokens);
    found.largest = batching.empty_shape();
    for (const std::vector<MicroBatch>& hand : deal(batch, workload, batching)) {
      BatchShape sum = batching.empty_shape();
      for (const MicroBatch& groups : hand) {
        const BatchShape shape = SegmentTree(batch, groups).shape();
        found.largest = found.largest.covering(shape);
        sum += shape;
      }
      const auto rounds = static_cast<double>(hand.size() - std::ranges::count_if(hand, &MicroBatch::empty));
      if (sum.size() <= found.mean.size() * found.rounds) continue;
      found.mean = sum.divided(rounds);
      found.rounds = rounds;
    }
  }
  return all;
}

Footprint Forecaster::resident_beside(size_t model, int stage, const Placement& placement) const {
  Footprint total;
  for (size_t i = 0; i < models_.size(); ++i) {
    const bool is_held = profile_.models[model].runs_first ? i == model : !profile_.models[i].runs_first;
    if (!is_held) continue;
    const auto& [common, experts] = models_[i].weights[stage];
    total += resident_bytes(common, profile_.runtime.dtype(), placement) +
             resident_bytes(experts, profile_.runtime.dtype(), placement.of_experts());
  }
  return total;
}

Forecaster::CallCost Forecaster::walking(const PlannedCall& planned, const Dealt& micro_batches, const StageCost& stage,
                                         const Hardware& hardware, double free_bytes) const {
  const auto& [largest, mean, rounds] = micro_batches;
  if (rounds == 0) return {};
  const StageTime time(stage, hardware);
  if (planned.verb == PlannedCall::Verb::score) {
    const double each = time.scoring(mean);
    return {.memory = stage.scoring(largest), .seconds = (rounds - 1) * each, .filling_seconds = each};
  }

  const EngineOptions& options = profile_.engine;
  const size_t most = stage.recomputed(largest, options, free_bytes);
  const size_t usual = stage.recomputed(mean, options, free_bytes);
  const double each = time.training(mean, usual, planned.form, options.offloads());
  return {fuller(stage.training(largest, most, options, rounds), stage.training(mean, usual, options, rounds)),
          (rounds - 1) * each,
          static_cast<size_t>(std::ranges::count_if(stage.blocks().first(most), &ModelCost::HeldBlock::is_layer)),
          each};
}

Forecaster::CallCost Forecaster::learning(const PlannedCall& planned, const Dealt& micro_batches,
                                          const StageCost& student, const StageCost& teacher, const Hardware& hardware,
                                          double free_bytes) const {
  const Footprint held = teacher.teaching(micro_batches.mean.scored * micro_batches.rounds);
  const CallCost first = walking({.verb = PlannedCall::Verb::score}, micro_batches, teacher, hardware, free_bytes);
  const CallCost then = walking(planned, micro_batches, student, hardware, free_bytes - held.device.total());
  return {fuller(first.memory, then.memory + held), first.seconds + then.seconds, then.recomputed_layers,
          first.filling_seconds + then.filling_seconds};
}

/// As if every completion ran to its limit.
Forecaster::CallCost Forecaster::sampling(const PlannedCall& planned, const StageCost& stage, const Hardware& hardware,
                                          const SamplerLimits& limits) const {
  const Examples prompts = planned.batch.examples;
  const std::optional<int64_t> positions = profile_.models[0].model_spec->config.position_limit();
  const SamplerMemory room(stage, prompts, planned.samples, *planned.sampling, positions, limits);
  const size_t sequences = first_completion_of(1, ranks_.peers.size(), prompts.size() * planned.samples);
  if (sequences == 0) return {};
  BatchShape starts;
  double new_tokens = 0;
  double context = 0;
  for (size_t i = 0; i < sequences; ++i) {
    const Example& prompt = *prompts[i / planned.samples];
    const auto length = static_cast<double>(prompt.total_length());
    const auto drawn = static_cast<double>(most_new_tokens(prompt, *planned.sampling, positions));
    new_tokens += drawn;
    context += drawn * (length + drawn / 2);
    if (i % planned.samples != 0) continue;
    starts += prompt.side_input.empty() ? BatchShape{.tokens = length, .pairs = length * length / 2}
                                        : BatchShape{.side = length, .longest = length};
  }
  const StageTime time(stage, hardware);
  const double passes = std::ceil(starts.size() / static_cast<double>(room.schedule.new_tokens));
  const double at_once = static_cast<double>(std::min<size_t>(sequences, room.schedule.running)) * room.useful_share;
  const double waves = std::ceil(static_cast<double>(sequences) / std::max(at_once, 1.0));
  const double stages = ranks_.stages.size();
  const PassKind kind = room.folds ? PassKind::sample_folded : PassKind::sample;
  const double round = (2 * stages - 1) * time.decoding(std::ceil(static_cast<double>(sequences) / waves / stages),
                                                        context / new_tokens, kind, !room.gathers);
  return {room.memory, (room.gathers ? time.gathering() : 0) +
                           stages * passes * time.scoring(starts.divided(passes), kind, !room.gathers) +
                           waves * new_tokens / static_cast<double>(sequences) * round};
}

Forecast Forecaster::operator()(const Placement& placement, int64_t micro_batch_tokens, const Budget& budget,
                                const Hardware& hardware) {
  const bool is_in_host = !placement.device.is_cuda();
  const std::vector<Dealt>& micro_batches = dealt(micro_batch_tokens);
  const Footprint overhead{.device = {.buffers = budget.context}, .host = {.buffers = budget.process}};
  const size_t teacher = std::ranges::find_if(profile_.models, &PlannedModel::teaches) - profile_.models.begin();
  Forecast forecast;
  // Once the pipeline is full, the slowest stage sets the pace.
  std::vector<double> seconds(profile_.calls.size());
  std::vector<double> filling(seconds.size());

  for (int index = 0; index < ranks_.stages.size(); ++index) {
    Forecast::Stage& stage = forecast.stages.emplace_back();
    const auto reach = [&](const Footprint& memory) {
      stage.memory = fuller(stage.memory, memory);
      stage.resident = std::max(stage.resident, memory.host.total() + (is_in_host ? memory.device.total() : 0));
    };
    const Footprint resting = overhead + resident_beside(0, index, placement);
    stage.free_bytes = headroom * budget.device - resting.device.total();
    if (is_in_host)
      stage.free_bytes =
          std::min(stage.free_bytes, headroom * budget.host - resting.device.total() - resting.host.total());

    std::vector<StageCost> costs;
    std::vector<Footprint> residents;
    for (size_t i = 0; i < models_.size(); ++i) {
      costs.emplace_back(models_[i].cost, models_[i].stages, index, placement);
      reach(residents.emplace_back(overhead + resident_beside(i, index, placement)) +
            staging(models_[i].cost, placement));
      Footprint updating;
      (placement.optimizer_home() == placement.device ? updating.device : updating.host).buffers =
          static_cast<double>(models_[i].weights[index].total().update_scratch);
      reach(residents.back() + updating);
    }
    for (size_t i = 0; i < seconds.size(); ++i) {
      const PlannedCall& planned = profile_.calls[i];
      const StageCost& cost = costs[planned.model];
      CallCost outlay =
          planned.verb == PlannedCall::Verb::sample
              ? sampling(planned, cost, hardware, {static_cast<int64_t>(stage.free_bytes), micro_batch_tokens})
          : teacher < costs.size()
              ? learning(planned, micro_batches[i], cost, costs[teacher], hardware, stage.free_bytes)
              : walking(planned, micro_batches[i], cost, hardware, stage.free_bytes);
      if (planned.verb == PlannedCall::Verb::train)
        outlay.seconds += StageTime(cost, hardware).updating(models_[planned.model].weights[index], profile_.optimizer);
      reach(residents[planned.model] + outlay.memory);
      seconds[i] = std::max(seconds[i], outlay.seconds);
      filling[i] += outlay.filling_seconds;
      forecast.recomputed_layers = std::max(forecast.recomputed_layers, outlay.recomputed_layers);
    }
    forecast.device_share = std::max(forecast.device_share, stage.memory.device.total() / budget.device);
    forecast.host_share = std::max(forecast.host_share, stage.resident / budget.host);
  }
  for (size_t i = 0; i < seconds.size(); ++i) {
    const PlannedCall& planned = profile_.calls[i];
    seconds[i] += filling[i];
    if (profile_.models[planned.model].runs_first) {
      forecast.other_seconds += static_cast<double>(profile_.steps.value_or(0)) * planned.per_step * seconds[i];
    } else {
      forecast.step_seconds += planned.per_step * seconds[i];
    }
    forecast.other_seconds += planned.besides * seconds[i];
  }
  return forecast;
}

}  // namespace burnish
