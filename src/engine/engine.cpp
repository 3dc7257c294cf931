#include "engine/engine.h"

#include <bit>
#include <cmath>
#include <sstream>

#include <fmt/format.h>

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

Workload workload_of(const Model& model, const DecoderConfig& config) {
  Workload workload{.extent = model.balance_weight > 0 ? Extent::whole : Extent::to_last_target,
                    .per_target = model.blocks.back()->work_per_token(),
                    .per_pair = 2 * config.attention.heads * config.attention.head_width * std::ssize(config.layers)};
  for (size_t i = 0; i + 1 < model.blocks.size(); ++i) workload.per_token += model.blocks[i]->work_per_token();
  return workload;
}

/// Ranks that ran no head have no metrics, not even their names, so those travel too.
Metrics sum_over(const Group& ranks, const Metrics& mine) {
  std::string text;
  for (const auto& [name, value] : mine) text += fmt::format("{} {}\n", std::bit_cast<uint64_t>(value), name);
  Metrics totals;
  for (const std::string& theirs : ranks.all_gather_text(text)) {
    std::istringstream lines(theirs);
    uint64_t bits = 0;
    for (std::string name; lines >> bits >> name;) totals.add(name, std::bit_cast<double>(bits));
  }
  return totals;
}

/// A linear loss has one gradient everywhere, so it can be taken before any log-prob is known.
Tensor gradient_of_linear(const Objective& objective, const Tensor& targets_N, StepCounts counts) {
  const Tensor zeros_N = at::zeros_like(targets_N, at::kFloat);
  const Tensor log_probs_N = zeros_N.clone().requires_grad_();
  objective.loss({log_probs_N, zeros_N, targets_N}, targets_N, counts).value.backward();
  return log_probs_N.grad().contiguous();
}

}  // namespace

Engine::Engine(Policy& policy, const EngineOptions& options, int64_t free_bytes)
    : policy_(policy),
      options_(options),
      workload_(workload_of(policy.model(), policy.config())),
      // A fifth is left for gaps between allocations, and for what the estimates miss.
      activation_bytes_(free_bytes / 5 * 4),
      loss_scale_(policy.dtype() == at::kHalf) {}

std::vector<MicroBatch> Engine::micro_batches(Examples examples) const {
  const Ranks& ranks = policy_.placement().ranks;
  const int64_t stages = ranks.stages.size();
  const Dealing dealing{options_.micro_batch_tokens, ranks.replicas.size(), stages > 1 ? 2 * stages : 1};
  return deal(examples, workload_, dealing)[ranks.replicas.rank()];
}

std::optional<Pass> Engine::pass_for(Examples examples, const MicroBatch& chosen,
                                     std::optional<RandomKey> dropout_key) const {
  if (chosen.empty()) return std::nullopt;
  return Pass{.kernels = policy_.kernels(),
              .layout = lay_out(examples, chosen, dropout_key, workload_.extent, policy_.placement().device)};
}

Metrics Engine::forward_backward(Examples examples, const Objective& objective, RandomKey dropout_key) {
  const StepCounts counts = count(examples);
  const std::vector<MicroBatch> batches = micro_batches(examples);
  const double scale = loss_scale_.factor();
  const auto make_pass = [&](size_t i) {
    std::optional<Pass> pass = pass_for(examples, batches[i], dropout_key);
    if (pass && objective.linear) {
      pass->known_gradient_N = gradient_of_linear(objective, pass->layout.targets_N, counts) * scale;
    }
    return pass;
  };
  const Keeping keeping{[this](int64_t tokens) { return recomputed_blocks(tokens); }, options_.offload_activations};
  Metrics totals;
  walk_forward_backward(policy_, {batches.size(), make_pass}, keeping,
                        [&](const Pass& pass, const Activations& output) {
                          return take_loss(policy_.model(), objective, output, pass.layout, counts, totals) * scale;
                        });
  return sum_over(policy_.placement().ranks.all, totals);
}

Metrics Engine::score(Examples examples, const Objective& objective) {
  const StepCounts counts = count(examples);
  const std::vector<MicroBatch> batches = micro_batches(examples);
  const auto make_pass = [&](size_t i) { return pass_for(examples, batches[i], std::nullopt); };
  Metrics totals;
  walk_forward(policy_, {batches.size(), make_pass}, [&](const Pass& pass, const Activations& output) {
    take_loss(policy_.model(), objective, output, pass.layout, counts, totals);
  });
  return sum_over(policy_.placement().ranks.all, totals);
}

double Engine::step(double learning_rate, int64_t number) {
  WeightStore& store = policy_.store();
  const double norm = store.settle_gradients() / loss_scale_.factor();
  if (!std::isfinite(norm)) {
    store.clear_gradients();
    return norm;
  }
  store.update({learning_rate, number, store.optimizer().clipping(norm) / loss_scale_.factor()});
  loss_scale_.after_update(number);
  return norm;
}

size_t Engine::recomputed_blocks(int64_t tokens) const {
  const int stage = policy_.placement().ranks.stages.rank();
  const Stages& stages = policy_.stages();
  const size_t first = stages.first_block(stage);
  const auto blocks = std::span(policy_.model().blocks).subspan(first, stages.end_block(stage) - first);
  if (const auto fixed = options_.recomputed_among(first, first + blocks.size())) return *fixed;

  const int64_t in_flight = stages.count() - stage;
  const int64_t bytes_per_number = in_flight * tokens * static_cast<int64_t>(sizeof(float));
  int64_t left = activation_bytes_ - bytes_per_number * policy_.config().width * std::ssize(blocks);
  size_t recomputed = blocks.size();
  for (; recomputed > 0; --recomputed) {
    left -= bytes_per_number * blocks[recomputed - 1]->saved_per_token();
    if (left < 0) break;
  }
  return recomputed;
}

}  // namespace burnish
