#include "engine/engine.h"

#include <cmath>

#include "engine/walk.h"

namespace burnish {
namespace {

StepCounts count(Examples examples) {
  StepCounts counts{.rows = std::ssize(examples)};
  for (const Example* example : examples) counts.targets += example->target_count();
  return counts;
}

/// Takes the objective of the head's output, and adds its metrics to `totals`.
Tensor take_loss(const Model& model, const Objective& objective, const Activations& output, const Layout& layout,
                 StepCounts counts, Metrics& totals) {
  auto [value, metrics] = objective.loss({output[0], output[1], output[2]}, layout.targets_N, counts);
  if (model.balance_weight > 0) {
    const Tensor balance = output[3].sum(at::kDouble) / counts.rows;
    value = value + balance * model.balance_weight;
    metrics.add("aux_loss", balance.item<double>());
  }
  totals += Metrics{{"loss", value.item<double>()}} + metrics;
  return value;
}

Extent extent_for(const Model& model) { return model.balance_weight > 0 ? Extent::whole : Extent::to_last_target; }

/// A linear loss has one gradient everywhere, so it can be taken before any log-prob is known.
Tensor gradient_of_linear(const Objective& objective, const Tensor& targets_N, StepCounts counts) {
  const Tensor zeros_N = at::zeros_like(targets_N, at::kFloat);
  const Tensor log_probs_N = zeros_N.clone().requires_grad_();
  objective.loss({log_probs_N, zeros_N, targets_N}, targets_N, counts).value.backward();
  return log_probs_N.grad().contiguous();
}

}  // namespace

void EngineOptions::declare(OptionTable& table) {
  table
      .choice("gradient_checkpointing", recompute,
              {{"auto", Recompute::when_needed}, {"true", Recompute::always}, {"false", Recompute::never}},
              "Keep only each block's input, and run it again in the backward pass. auto does so for as few blocks as "
              "the free memory allows.")
      .alias("activation_checkpointing")
      .or_bare();
  table
      .option("micro_batch_tokens", micro_batch_tokens,
              "The most tokens that run at once; a longer row runs alone. Lower it to save memory.")
      .at_least(1)
      .at_most(1 << 30);
}

Engine::Engine(Policy& policy, const EngineOptions& options, int64_t free_bytes)
    // A fifth is left for the head's tile, one block's temporaries, and gaps between allocations.
    : policy_(policy), options_(options), activation_bytes_((free_bytes - policy.store().bytes()) / 5 * 4) {}

Metrics Engine::forward_backward(Examples examples, const Objective& objective, RandomKey dropout_key) {
  const StepCounts counts = count(examples);
  Metrics totals;
  for (const auto& chosen : cut_micro_batches(examples, options_.micro_batch_tokens, extent_for(policy_.model()))) {
    Pass pass{.kernels = policy_.kernels(),
              .layout = lay_out(examples, chosen, dropout_key, extent_for(policy_.model()))};
    if (objective.linear) pass.known_gradient_N = gradient_of_linear(objective, pass.layout.targets_N, counts);
    walk_forward_backward(policy_.model(), policy_.store(), pass, recomputed_blocks(pass.layout.tokens_T.size(0)),
                          [&](const Activations& output) {
                            return take_loss(policy_.model(), objective, output, pass.layout, counts, totals);
                          });
  }
  return totals;
}

Metrics Engine::score(Examples examples, const Objective& objective) {
  const StepCounts counts = count(examples);
  Metrics totals;
  for (const auto& chosen : cut_micro_batches(examples, options_.micro_batch_tokens, extent_for(policy_.model()))) {
    const Pass pass{.kernels = policy_.kernels(),
                    .layout = lay_out(examples, chosen, std::nullopt, extent_for(policy_.model()))};
    take_loss(policy_.model(), objective, walk_forward(policy_.model(), policy_.store(), pass), pass.layout, counts,
              totals);
  }
  return totals;
}

double Engine::step(double learning_rate, int64_t number) {
  WeightStore& store = policy_.store();
  const double norm = store.gradient_norm();
  if (std::isfinite(norm)) {
    store.update(
        {.learning_rate = learning_rate, .number = number, .gradient_scale = store.optimizer().clipping(norm)});
  } else {
    store.clear_gradients();
  }
  return norm;
}

size_t Engine::recomputed_blocks(int64_t tokens) const {
  const auto& blocks = policy_.model().blocks;
  if (options_.recompute == EngineOptions::Recompute::never) return 0;
  if (options_.recompute == EngineOptions::Recompute::always) return blocks.size();

  const int64_t bytes_per_number = tokens * static_cast<int64_t>(sizeof(float));
  int64_t left = activation_bytes_ - bytes_per_number * policy_.config().width * std::ssize(blocks);
  size_t recomputed = blocks.size();
  for (; recomputed > 0; --recomputed) {
    left -= bytes_per_number * blocks[recomputed - 1]->saved_per_token();
    if (left < 0) break;
  }
  return recomputed;
}

}  // namespace burnish
