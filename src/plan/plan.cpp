#include "plan/plan.h"

#include <numeric>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/strings.h"
#include "plan/meshes.h"

namespace burnish {
namespace {

/// The placements that the options leave open, the plainest first.
std::vector<Placement> candidates(const PlacementOptions& options, at::Device device, const Ranks& ranks) {
  const auto choices = [&](std::optional<bool> given) {
    return given ? std::vector{*given} : device.is_cpu() ? std::vector{false} : std::vector{false, true};
  };
  // Stage 1 moves no more bytes than stage 0, and divides the update.
  std::vector<int> zero_stages = ranks.peers.size() > 1 ? std::vector{1, 2, 3} : std::vector{0};
  if (options.zero_stage) zero_stages = {*options.zero_stage};

  std::vector<Placement> all;
  for (const bool params : choices(options.offload_params)) {
    for (const bool optimizer : choices(options.offload_optimizer)) {
      for (const int zero_stage : zero_stages) all.push_back({device, zero_stage, params, optimizer, ranks});
    }
  }
  return all;
}

/// Beyond this many tokens, products get no faster.
int64_t ample_tokens(const JobProfile& profile) { return profile.runtime.device().is_cuda() ? 16384 : 1024; }

/// The largest first.
std::vector<int64_t> micro_batch_sizes(const JobProfile& profile) {
  if (profile.engine.micro_batch_tokens) return {*profile.engine.micro_batch_tokens};
  std::vector<int64_t> sizes;
  int64_t most = ample_tokens(profile);
  // A long system prompt runs once in each micro-batch, and so should be a small part of it.
  for (const PlannedCall& call : profile.calls) {
    if (call.verb != PlannedCall::Verb::train) continue;
    Batch batch = call.batch;
    batch.drops = profile.models[call.model].model_spec->model.drops;
    MicroBatch all(batch.groups());
    std::iota(all.begin(), all.end(), 0);
    while (most < 4 * SegmentTree::shared_by_all(batch, all)) most *= 2;
  }
  for (int64_t tokens = most; tokens >= 32; tokens /= 2) sizes.push_back(tokens);
  return sizes;
}

/// Both memories count, so that one which is hopeless does not excuse waste in the other.
double excess(const Forecast& forecast) {
  return std::max(forecast.device_share - headroom, 0.0) + std::max(forecast.host_share - headroom, 0.0);
}

bool is_better(const Forecast& one, const Forecast& other) {
  // An estimate is not fine enough to leave a plainer layout for less.
  constexpr double worthwhile = 0.98;
  if (one.fits() != other.fits()) return one.fits();
  if (other.fullness() > headroom) return one.fullness() <= headroom || excess(one) < worthwhile * excess(other);
  const auto seconds = [](const Forecast& forecast) {
    return forecast.step_seconds > 0 ? forecast.step_seconds : forecast.other_seconds;
  };
  return one.fullness() <= headroom && seconds(one) < worthwhile * seconds(other);
}

/// The same job with its blocks' inputs on the host, if its options leave that open.
std::optional<JobProfile> with_offloaded_activations(const JobProfile& profile) {
  const EngineOptions& engine = profile.engine;
  if (engine.offload_activations.has_value() || engine.recompute == EngineOptions::Recompute::never ||
      profile.runtime.device().is_cpu() || !profile.models[0].model_spec->tuning.trains)
    return std::nullopt;
  JobProfile offloaded = profile;
  offloaded.engine.offload_activations = true;
  return offloaded;
}

/// Tries the placements and micro-batches that these ranks can have. Returns whether any replaced `best`.
bool improve(std::optional<Plan>& best, const JobProfile& profile, const Cluster& cluster, const Ranks& ranks) {
  Forecaster forecaster(profile, ranks);
  const std::vector<int64_t> sizes = micro_batch_sizes(profile);
  bool has_improved = false;
  for (const Placement& placement : candidates(profile.placement, profile.runtime.device(), ranks)) {
    const auto forecast_for = [&](int64_t tokens) {
      return forecaster(placement, tokens, cluster.budget, cluster.hardware);
    };
    for (const int64_t tokens : sizes) {
      Forecast forecast = forecast_for(tokens);
      // Smaller micro-batches gain nothing once memory holds nothing back, nor where even the smallest are too large.
      const bool has_room =
          forecast.fullness() <= headroom && (forecast.recomputed_layers == 0 || profile.engine.recomputes_all());
      const bool is_hopeless =
          tokens == sizes[0] && !forecast.fits() && best && best->forecast.fits() && !forecast_for(sizes.back()).fits();
      if (!best || is_better(forecast, best->forecast)) {
        const auto free_bytes = static_cast<int64_t>(forecast.stages[ranks.stages.rank()].free_bytes);
        best = {{placement, profile.placement.device_memory, free_bytes, profile.engine}, std::move(forecast)};
        best->engine.micro_batch_tokens = tokens;
        has_improved = true;
      }
      if (has_room || is_hopeless) break;
    }
  }
  return has_improved;
}

}  // namespace

std::string Plan::describe() const {
  const auto& [device, zero_stage, offload_params, offload_optimizer, ranks] = placement;
  std::vector<std::string> parts = {fmt::format("{} on {}", counted(ranks.all.size(), "rank"),
                                                device.is_cpu() ? "cpu" : c10::DeviceTypeName(device.type(), true))};
  if (ranks.stages.size() > 1) {
    parts.push_back(
        fmt::format("{} by {}", counted(ranks.stages.size(), "pipeline stage"), counted(ranks.replicas(), "replica")));
  }
  if (ranks.peers.size() > 1 || zero_stage > 0) parts.push_back(fmt::format("ZeRO stage {}", zero_stage));
  if (offload_params) parts.emplace_back("weights on the host");
  if (offload_optimizer) parts.emplace_back("optimizer on the host");
  if (engine.offloads() && !device.is_cpu()) parts.emplace_back("activations on the host");
  if (ranks.context.size() > 1) parts.push_back(fmt::format("each row on {} ranks", ranks.context.size()));
  if (ranks.experts.size() > 1) parts.push_back(fmt::format("experts divided among {} ranks", ranks.experts.size()));
  return fmt::to_string(fmt::join(parts, ", "));
}

Plan choose_plan(const JobProfile& profile, const Cluster& cluster) {
  const MeshChoices choices(profile, cluster.ranks);
  std::optional<Plan> best;
  for (const int context : choices.context) {
    bool has_improved = false;
    for (const int experts : choices.experts)
      has_improved = improve(best, profile, cluster, cluster.ranks.on({context, experts})) || has_improved;
    // Dividing rows further saves time only while it evens out long ones, or spares what a lack of memory costs.
    const bool is_cramped =
        best->forecast.recomputed_layers > 0 || best->placement.copies_gradients() || best->placement.copies_values();
    const bool may_gain = has_improved && (is_cramped || choices.longest / context > ample_tokens(profile));
    if (best->forecast.fullness() <= headroom && !may_gain) break;
  }
  if (const auto offloaded = best->forecast.fits() ? std::nullopt : with_offloaded_activations(profile)) {
    if (Plan other = choose_plan(*offloaded, cluster); is_better(other.forecast, best->forecast)) return other;
  }
  return *best;
}

bool can_fit(const JobProfile& profile, const Cluster& cluster) {
  const MeshChoices choices(profile, cluster.ranks);
  // Experts that are divided leave less to hold, but bring tokens from other ranks.
  for (const int experts : std::set{choices.experts.front(), choices.experts.back()}) {
    const Ranks ranks = cluster.ranks.on({choices.context.back(), experts});
    Forecaster forecaster(profile, ranks);
    const auto fits = [&](const Placement& placement) {
      return forecaster(placement, micro_batch_sizes(profile).back(), cluster.budget, cluster.hardware).fits();
    };
    if (std::ranges::any_of(candidates(profile.placement, profile.runtime.device(), ranks), fits)) return true;
  }
  const std::optional<JobProfile> offloaded = with_offloaded_activations(profile);
  return offloaded && can_fit(*offloaded, cluster);
}

}  // namespace burnish
