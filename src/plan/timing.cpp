#include "plan/timing.h"

#include <algorithm>

namespace burnish {
namespace {

/// Where the host draws from the logits, on a few cores.
constexpr double seconds_per_logit = 5e-10;

double pairs_in(const Work::Attention& attention, const BatchShape& shape) {
  const auto queries = static_cast<double>(attention.queries);
  if (!attention.visibility.causal) return queries * shape.longest;
  return std::min(shape.pairs, queries * static_cast<double>(attention.visibility.window));
}

}  // namespace

double StageTime::multiplying(const Work::Product& product) const {
  const auto& [rows, columns, depth, bytes, across] = product;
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
  for (const Work::Product& product : work.products) arithmetic += multiplying(product);
  for (const Work::Attention& attention : work.attention)
    arithmetic += 2 * attention.per_pair * pairs_in(attention, shape) / hardware_.attention;
  if (!hardware_.overlaps) return arithmetic + work.tensors * hardware_.latency + transfers;
  arithmetic += work.launches * hardware_.least_kernel;
  const double starts = work.launches * hardware_.latency;
  // A host that has waited for the device is no longer ahead of it.
  return std::max(work.waits ? arithmetic + starts : std::max(arithmetic, in_graph ? 0 : starts), transfers);
}

double StageTime::fetching(const WeightBytes& weights) const {
  const Placement& placement = stage_.placement();
  const auto bytes = static_cast<double>(weights.value);
  const double gathered = placement.shards_values() ? others() : 0;
  return bytes * gathered / hardware_.link +
         (placement.value_home() != placement.device ? bytes * (1 - gathered) / hardware_.bus : 0);
}

double StageTime::handing_in(const WeightBytes& weights) const {
  const Placement& placement = stage_.placement();
  const auto bytes = static_cast<double>(weights.gradient);
  const double scattered = placement.shards_gradients() ? others() : 0;
  const double to_host = placement.optimizer_home() != placement.device ? bytes * (1 - scattered) : 0;
  const double own_copy = placement.copies_gradients() ? 2 * bytes / hardware_.bandwidth : 0;
  return bytes * scattered / hardware_.link + to_host * (1 / hardware_.bus + 3 / hardware_.host_bandwidth) + own_copy;
}

double StageTime::between_stages(const BlockTracer::Costs& costs) const {
  constexpr double socket_rate = 2e9;
  const double rate = model_.device.is_cuda() ? hardware_.link : socket_rate;
  return stage_.placement().ranks.stages.size() > 1 ? costs[model_.blocks.size() - 1].input / rate : 0;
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
    const WeightBytes& weights = model_.blocks[i].weights;
    const BlockCost& cost = costs[i];
    // One lease serves both passes of the head.
    const bool is_head = i + 1 == model_.blocks.size();
    seconds += running(cost.forward, shape, is_head ? 0 : fetching(weights));
    if (i < model_.first_trained) continue;
    seconds += running(cost.backward, shape, fetching(weights) + handing_in(weights));
    if (is_head || i - stage_.first() >= recomputed) continue;
    seconds += running(cost.forward, shape, 0) + (offloads_activations ? 2 * cost.input / hardware_.bus : 0);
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
  const bool in_graph = on_device && placement.ranks.stages.size() == 1 && !(leases && placement.copies_values());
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

double StageTime::updating(const WeightBytes& weights, const Optimizer& optimizer) const {
  const Placement& placement = stage_.placement();
  const bool on_host = placement.optimizer_home() != placement.device;
  const auto gradient = static_cast<double>(weights.gradient);
  const double values = gradient * model_.number / sizeof(float);
  const double own = placement.shards_state() ? 1 - others() : 1;
  // The passes over tensors as large as the gradient. The two optimizers with little state are made of plain ops.
  const double passes = optimizer.algorithm() == Optimizer::Kind::adamw  ? 9
                        : optimizer.algorithm() == Optimizer::Kind::muon ? 20
                        : optimizer.algorithm() == Optimizer::Kind::sgd  ? 7
                                                                         : 40;
  const double arithmetic = own * passes * gradient / (on_host ? hardware_.host_bandwidth : hardware_.bandwidth);
  const double reduced = placement.shards_gradients() ? 0 : gradient;
  const double shared = placement.shards_values() ? 0 : placement.shards_state() ? values : gradient;
  const double link = on_host ? std::min(hardware_.link, 2e9) : hardware_.link;
  const double copied = placement.optimizer_home() != placement.value_home() ? own * values / hardware_.bus : 0;
  // Muon's matrices go to one rank and back, each by an all-reduce. A host is taken for a few cores.
  const double moved = weights.update_operations > 0 && placement.shards_state() ? 4 * others() * gradient / link : 0;
  const double products = own * weights.update_operations / (on_host ? 5e11 : hardware_.products);
  return arithmetic + copied + moved + products +
         others() * (reduced / link + shared / (placement.offload_params ? link : hardware_.link));
}

}  // namespace burnish
