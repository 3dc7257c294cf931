#include "plan/timing.h"

#include <algorithm>
#include <cmath>

namespace burnish {
namespace {

/// Where the host draws from the logits, on a few cores.
constexpr double seconds_per_logit = 5e-10;
/// For the ranks of a group to agree, before an exchange inside a block.
constexpr double handshake_seconds = 1e-4;

/// The ranks that divide a layer's experts wait for the one that gets the most tokens. An expert's load is taken to
/// deviate by half of the mean, which evens out the more experts a rank has.
double fullest_load(double experts, int ranks) { return 1 + 0.5 * std::sqrt(2 * std::log(ranks) * ranks / experts); }

/// The share of a tensor that the other peers have.
double others(const Placement& placement) { return 1 - 1.0 / placement.ranks.peers.size(); }

double pairs_in(const Work::Attention& attention, const BatchShape& shape) {
  const auto queries = static_cast<double>(attention.queries);
  if (!attention.visibility.causal) return queries * shape.longest;
  return std::min(shape.pairs / shape.sharers, queries * static_cast<double>(attention.visibility.window));
}

}  // namespace

double StageTime::multiplying(const Work::Product& product) const {
  const auto& [rows, columns, depth, bytes, across, times] = product;
  const double arithmetic = 2 * rows * columns * depth / hardware_.products;
  const double traffic = bytes / hardware_.bandwidth;
  // A weight's gradient reads both factors across their rows.
  if (model_.arithmetic != Arithmetic::cpu) return std::max(arithmetic * (across ? 1.3 : 1), traffic);
  if (rows <= 32 && !across) return hardware_.few_rows_penalty * (arithmetic + traffic);
  // An adapter's products are too thin to reach the rate of large ones, and their factors are still in the cache.
  if (std::min({rows, columns, depth}) <= 64) return 2 * arithmetic;
  // A core packs the factors and then multiplies them, so the two do not overlap.
  return arithmetic * (across ? 1.3 : 1) + traffic;
}

double StageTime::running(const Work& work, const BatchShape& shape, double transfers, bool in_graph) const {
  // Each tensor is written once and read once.
  double arithmetic = 2 * work.bytes / hardware_.bandwidth + 2 * work.recurrent / hardware_.attention;
  for (const Work::Product& product : work.products) arithmetic += product.times * multiplying(product);
  for (const Work::Attention& attention : work.attention)
    arithmetic += 2 * attention.per_pair * pairs_in(attention, shape) / hardware_.attention;
  const double dispatch = work.expert_bytes / hardware_.exchange_rate(stage_.placement().ranks.experts.size());
  if (dispatch > 0) arithmetic *= fullest_load(model_.experts, stage_.placement().ranks.experts.size());
  transfers += dispatch + work.context_bytes / hardware_.exchange_rate(shape.sharers);
  const double handshakes = work.handshakes * handshake_seconds;
  if (!hardware_.overlaps) return arithmetic + work.tensors * hardware_.latency + transfers + handshakes;
  // The first wave of tokens goes, and the last returns, while no expert runs.
  arithmetic += dispatch / 2;
  arithmetic += work.launches * hardware_.least_kernel;
  const double starts = work.launches * hardware_.latency + handshakes;
  // A host that has waited for the device is no longer ahead of it.
  return std::max(work.waits ? arithmetic + starts : std::max(arithmetic, in_graph ? 0 : starts), transfers);
}

double StageTime::rate_among(const Placement& placement) const {
  // The peers of each share of the experts are spread over the whole stage.
  const int span = stage_.placement().ranks.peers.size();
  return hardware_.collective_rate(span, span / placement.ranks.peers.size());
}

double StageTime::fetching(const PlacedBytes& weights) const {
  return stage_.summed(weights, [&](const WeightBytes& some, const Placement& placement) {
    const auto bytes = static_cast<double>(some.value);
    const double gathered = placement.shards_values() ? others(placement) : 0;
    return bytes * gathered / rate_among(placement) +
           (placement.value_home() != placement.device ? bytes * (1 - gathered) / hardware_.bus : 0);
  });
}

double StageTime::handing_in(const PlacedBytes& weights) const {
  return stage_.summed(weights, [&](const WeightBytes& some, const Placement& placement) {
    const auto bytes = static_cast<double>(some.gradient);
    const double scattered = placement.shards_gradients() ? others(placement) : 0;
    const double to_host = placement.optimizer_home() != placement.device ? bytes * (1 - scattered) : 0;
    const double own_copy = placement.copies_gradients() ? 2 * bytes / hardware_.bandwidth : 0;
    return bytes * scattered / rate_among(placement) + to_host * (1 / hardware_.bus + 3 / hardware_.host_bandwidth) +
           own_copy;
  });
}

double StageTime::between_stages(const BlockTracer::Costs& costs) const {
  constexpr double socket_rate = 2e9;
  const Ranks& ranks = stage_.placement().ranks;
  const double rate =
      model_.device.is_cuda() ? hardware_.collective_rate(ranks.all.size(), ranks.peers.size()) : socket_rate;
  return ranks.stages.size() > 1 ? costs[model_.blocks.size() - 1].input / rate : 0;
}

double StageTime::scoring(const BatchShape& shape, PassKind pass_kind, bool leases) const {
  const BlockTracer::Costs costs = model_.traced(shape, pass_kind);
  double seconds = between_stages(costs);
  for (size_t i = stage_.first(); const ModelCost::HeldBlock& block : stage_.blocks())
    seconds += running(costs[i++].forward, shape, leases ? fetching(block.weights) : 0);
  return seconds;
}

double StageTime::training(const BatchShape& shape, size_t recomputed, Objective::Form form,
                           bool offloads_activations) const {
  const BlockTracer::Costs costs =
      model_.traced(shape, form == Objective::Form::separable ? PassKind::train : PassKind::train_linear);
  double seconds = 2 * between_stages(costs) + (form == Objective::Form::joint ? scoring(shape) : 0);
  for (size_t i = stage_.first(); i < stage_.first() + stage_.blocks().size(); ++i) {
    const PlacedBytes& weights = model_.blocks[i].weights;
    const BlockCost& cost = costs[i];
    // One lease serves both passes of the head.
    const bool is_head = i + 1 == model_.blocks.size();
    seconds += running(cost.forward, shape, is_head ? 0 : fetching(weights));
    if (i < model_.first_trained) continue;
    const bool runs_again = !is_head && i - stage_.first() < recomputed;
    const BlockTracer::Costs again = runs_again ? model_.traced(shape, PassKind::recompute) : costs;
    seconds += running(again[i].backward, shape, fetching(weights) + handing_in(weights));
    if (!runs_again) continue;
    seconds += running(again[i].forward, shape, 0) + (offloads_activations ? 2 * cost.input / hardware_.bus : 0);
  }
  return seconds;
}

double StageTime::decoding(double sequences, double context, PassKind pass_kind, bool leases) const {
  // The plain formula gathers the pages first.
  const double reads = model_.arithmetic == Arithmetic::plain ? 3 : 1;
  double cache = 0;
  for (const KvKind kind : model_.kv_kinds) {
    // A side input's rows are counted in the context.
    const double seen = kind.of_side_input ? 0 : std::min(context, static_cast<double>(kind.window));
    // A recurrent state is read and written.
    cache +=
        reads * sequences * (kind.is_recurrent ? 2 : seen) * stage_.cached_bytes_per_row(kind) / hardware_.bandwidth;
  }
  const bool on_device = model_.arithmetic == Arithmetic::gpu && hardware_.overlaps;
  // There, logits are widened and then read about three times.
  const double drawing = sequences * model_.vocabulary * (on_device ? 18 / hardware_.bandwidth : seconds_per_logit);
  const BatchShape shape{.tokens = sequences, .scored = sequences, .pairs = sequences * context};
  const BlockTracer::Costs costs = model_.traced(shape, pass_kind);
  const Placement& placement = stage_.placement();
  const bool in_graph = on_device && placement.ranks.stages.size() == 1 && placement.ranks.experts.size() == 1 &&
                        !(leases && placement.copies_values());
  double seconds = between_stages(costs) + cache + drawing;
  for (size_t i = stage_.first(); const ModelCost::HeldBlock& block : stage_.blocks())
    seconds += running(costs[i++].forward, shape, leases ? fetching(block.weights) : 0, in_graph);
  return seconds;
}

double StageTime::gathering() const {
  double seconds = 0;
  for (const ModelCost::HeldBlock& block : stage_.blocks()) seconds += fetching(block.weights);
  return seconds;
}

double StageTime::updating(const PlacedBytes& all, const Optimizer& optimizer) const {
  return stage_.summed(all, [&](const WeightBytes& weights, const Placement& placement) {
    const bool on_host = placement.optimizer_home() != placement.device;
    const auto gradient = static_cast<double>(weights.gradient);
    const double values = gradient * model_.number / sizeof(float);
    const double own = placement.shards_state() ? 1 - others(placement) : 1;
    // The passes over tensors as large as the gradient. The two optimizers with little state are made of plain ops.
    const double passes = optimizer.algorithm() == Optimizer::Kind::adamw  ? 9
                          : optimizer.algorithm() == Optimizer::Kind::muon ? 20
                          : optimizer.algorithm() == Optimizer::Kind::sgd  ? 7
                                                                           : 40;
    const double arithmetic = own * passes * gradient / (on_host ? hardware_.host_bandwidth : hardware_.bandwidth);
    const double reduced = placement.shards_gradients() ? 0 : gradient;
    const double shared = placement.shards_values() ? 0 : placement.shards_state() ? values : gradient;
    const double link = on_host ? std::min(rate_among(placement), 2e9) : rate_among(placement);
    const double copied = placement.optimizer_home() != placement.value_home() ? own * values / hardware_.bus : 0;
    // Muon's matrices go to one rank and back, each by an all-reduce. A host is taken for a few cores.
    const double moved =
        weights.update_operations > 0 && placement.shards_state() ? 4 * others(placement) * gradient / link : 0;
    const double products = own * weights.update_operations / (on_host ? 5e11 : hardware_.products);
    return arithmetic + copied + moved + products +
           others(placement) * (reduced / link + shared / (placement.offload_params ? link : rate_among(placement)));
  });
}

}  // namespace burnish
