#include "plan/timing.h"

#include <algorithm>
#include <cmath>

#include "ops/log_probs.h"

namespace burnish {
namespace {

/// An adapter's products are too thin to reach the rate of large ones.
constexpr double thin_penalty = 2;
/// The host draws from the logits, on a few cores.
constexpr double seconds_per_logit = 5e-10;

double pairs_in(const PricedBlock& block, const BatchShape& shape) {
  if (block.rows == BlockCost::Rows::source) return shape.side * shape.longest;
  const double across = block.work_on_source > 0 ? shape.tokens * shape.longest : 0;
  return std::min(shape.pairs, shape.tokens * static_cast<double>(block.attention.window)) + across;
}

}  // namespace

StageTime::Forward StageTime::forward(const PricedBlock& block, const BatchShape& shape) const {
  const double rows = shape.rows(block.rows);
  if (rows == 0) return {};
  const BlockCost::FeedForward& mixture = block.feed_forward;
  const double touched =
      std::min(1.0, rows * static_cast<double>(mixture.choices) / static_cast<double>(mixture.experts));
  const double tiles =
      block.logits > 0
          ? static_cast<double>(logit_tiles(std::llround(std::ceil(rows)), block.logits, tile_logits_on(model_.device)))
          : 1;
  const double stored =
      block.work > 0 ? tiles * touched * static_cast<double>(block.weights.value) / hardware_.bandwidth : 0;
  const double widened = tiles * touched * block.widened / hardware_.bandwidth;
  const double work = rows * static_cast<double>(block.work) + shape.side * static_cast<double>(block.work_on_source);
  const double arithmetic = 2 * work / hardware_.products;
  const bool has_few_rows = model_.arithmetic == Arithmetic::cpu && rows <= 32;
  const double streamed = hardware_.few_rows_penalty * (arithmetic + stored);

  const double scores = static_cast<double>(block.attention.heads) * pairs_in(block, shape);
  const double attention = 4 * scores * static_cast<double>(block.attention.head_width) / hardware_.attention;
  // The plain formula passes over all scores about ten times, the hidden ones too.
  const double passes = model_.has_flash(block) ? 0 : 20 * scores * sizeof(float) / hardware_.bandwidth;
  return {
      .products = has_few_rows  ? streamed
                  : widened > 0 ? stored + widened + std::max(arithmetic, widened)
                                : std::max(arithmetic, stored),
      .adapters = 2 * rows * block.adapter_work * thin_penalty / hardware_.products,
      .attention = attention + passes,
      .pointwise = 2 * rows * static_cast<double>(block.saved + block.logits) * model_.number / hardware_.bandwidth};
}

double StageTime::fetching(const PricedBlock& block) const {
  const Placement& placement = stage_.placement();
  const auto bytes = static_cast<double>(block.weights.value);
  const double gathered = placement.shards_values() ? others() : 0;
  return bytes * gathered / hardware_.link +
         (placement.value_home() != placement.device ? bytes * (1 - gathered) / hardware_.bus : 0);
}

double StageTime::handing_in(const PricedBlock& block) const {
  const Placement& placement = stage_.placement();
  const auto bytes = static_cast<double>(block.weights.gradient);
  const double scattered = placement.shards_gradients() ? others() : 0;
  const double to_host = placement.optimizer_home() != placement.device ? bytes * (1 - scattered) : 0;
  const double own_copy = placement.copies_gradients() ? 2 * bytes / hardware_.bandwidth : 0;
  return bytes * scattered / hardware_.link + to_host * (1 / hardware_.bus + 3 / hardware_.host_bandwidth) + own_copy;
}

double StageTime::latency(const PricedBlock& block) const {
  const auto experts = static_cast<double>(block.stacks ? 8 : block.feed_forward.experts - 1);
  return hardware_.latency * (block.adapter_work > 0 ? 1.5 : 1) * (1 + experts / 4);
}

/// Between stages, tensors go through the host.
double StageTime::between_stages(const BatchShape& shape) const {
  constexpr double socket_rate = 2e9;
  return stage_.placement().ranks.stages.size() > 1 ? shape.size() * model_.width * model_.number / socket_rate : 0;
}

double StageTime::together(double arithmetic, double starts, double transfers) const {
  return hardware_.overlaps ? std::max({arithmetic, starts, transfers}) : arithmetic + starts + transfers;
}

double StageTime::scoring(const BatchShape& shape, bool leases) const {
  double seconds = between_stages(shape);
  for (const PricedBlock& block : stage_.blocks())
    seconds += together(forward(block, shape).total(), latency(block), leases ? fetching(block) : 0);
  return seconds;
}

double StageTime::training(const BatchShape& shape, size_t recomputed, Objective::Form form,
                           bool offloads_activations) const {
  double seconds = 2 * between_stages(shape) + (form == Objective::Form::joint ? scoring(shape) : 0);
  for (size_t i = 0; i < stage_.blocks().size(); ++i) {
    const PricedBlock& block = stage_.blocks()[i];
    const Forward pass = forward(block, shape);
    const bool is_head = block.logits > 0;
    seconds += together(pass.total(), latency(block), is_head ? 0 : fetching(block));
    if (stage_.first() + i < model_.first_trained) continue;
    // A head that is trained makes its logits again, unless it knew their gradient at once.
    const bool runs_again = is_head ? block.trains_base && form == Objective::Form::separable : i < recomputed;
    // The product for a weight's gradient reads both factors across their rows.
    const double backward = pass.products * (block.trains_base ? 2.3 : 1) + 2 * pass.adapters + 2.5 * pass.attention +
                            (is_head ? 0 : 1.5 * pass.pointwise);
    const double adding = block.work > 0 ? 2 * static_cast<double>(block.weights.gradient) / hardware_.bandwidth : 0;
    seconds += together(backward + adding + (runs_again ? pass.total() : 0), (runs_again ? 3 : 2) * latency(block),
                        fetching(block) + handing_in(block));
    if (i < recomputed && offloads_activations) seconds += 2 * BlockMemory(model_, block, shape).input / hardware_.bus;
  }
  return seconds;
}

double StageTime::decoding(double sequences, double context, bool leases) const {
  // Flash attention gathers the pages first.
  const double reads = model_.arithmetic == Arithmetic::cpu ? 1 : 3;
  double cache = 0;
  for (const KvKind kind : model_.kv_kinds) {
    // A side input's rows are counted in the context.
    const double seen = kind.of_side_input ? 0 : std::min(context, static_cast<double>(kind.window));
    cache += reads * sequences * seen * stage_.cached_bytes_per_token(kind) / hardware_.bandwidth;
  }
  const double drawing = sequences * static_cast<double>(stage_.blocks().back().logits) * seconds_per_logit;
  return scoring({.tokens = sequences, .scored = sequences, .pairs = sequences * context}, leases) + cache + drawing;
}

double StageTime::gathering() const {
  double seconds = 0;
  for (const PricedBlock& block : stage_.blocks()) seconds += fetching(block);
  return seconds;
}

double StageTime::updating(const WeightBytes& weights, const Optimizer& optimizer) const {
  const Placement& placement = stage_.placement();
  const bool on_host = placement.optimizer_home() != placement.device;
  const auto gradient = static_cast<double>(weights.gradient);
  const double values = gradient * model_.number / sizeof(float);
  const double own = placement.shards_state() ? 1 - others() : 1;
  // The passes over tensors as large as the gradient. The two optimizers with little state are made of plain ops.
  const double passes = optimizer.algorithm() == Optimizer::Kind::adamw ? 9
                        : optimizer.algorithm() == Optimizer::Kind::sgd ? 7
                                                                        : 40;
  const double arithmetic = own * passes * gradient / (on_host ? hardware_.host_bandwidth : hardware_.bandwidth);
  const double reduced = placement.shards_gradients() ? 0 : gradient;
  const double shared = placement.shards_values() ? 0 : placement.shards_state() ? values : gradient;
  const double link = on_host ? std::min(hardware_.link, 2e9) : hardware_.link;
  const double copied = placement.optimizer_home() != placement.value_home() ? own * values / hardware_.bus : 0;
  return arithmetic + copied +
         others() * (reduced / link + shared / (placement.offload_params ? link : hardware_.link));
}

}  // namespace burnish
