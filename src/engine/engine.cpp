#include "engine/engine.h"

#include <cmath>

#include "engine/walk.h"

namespace burnish {
namespace {

Workload workload_of(const Model& model, const DecoderConfig& config) {
  Workload workload{.extent = model.balance_weight > 0 ? Extent::whole : Extent::to_last_target,
                    .per_target = model.blocks.back()->work_per_token(),
                    .per_pair = 2 * config.attention.heads * config.attention.head_width * std::ssize(config.layers)};
  for (size_t i = 0; i + 1 < model.blocks.size(); ++i) workload.per_token += model.blocks[i]->work_per_token();
  return workload;
}

/// A linear loss has one gradient everywhere, so it can be taken before any log-prob is known.
Tensor gradient_of_linear(const Objective& objective, const Share& share, size_t index) {
  const Tensor log_probs_N = at::zeros({share.scored_in(index)}).requires_grad_();
  objective.loss(share.scores(index, score_table(Score::log_prob, log_probs_N)), share.counts()).backward();
  return log_probs_N.grad().contiguous();
}

/// The linear loss that has the gradient of `objective` at the scores of a whole step.
Objective linearize(const Objective& objective, const Scores& at_scores, const StepCounts& counts) {
  const Tensor table_NX = at_scores.table_NX().clone().requires_grad_();
  objective.loss({table_NX, counts}, counts).backward();
  const auto loss = [slopes_NX = table_NX.grad()](const Scores& scores, const StepCounts&) {
    return (scores.table_NX() * scores.of_positions(slopes_NX)).sum();
  };
  return {.loss = loss, .form = Objective::Form::linear};
}

}  // namespace

Engine::Engine(Policy& policy, const EngineOptions& options, int64_t free_bytes)
    : policy_(policy),
      options_(options),
      workload_(workload_of(policy.model(), policy.config())),
      // A fifth is left for gaps between allocations, and for what the estimates miss.
      activation_bytes_(free_bytes / 5 * 4),
      loss_scale_(policy.dtype() == at::kHalf) {}

std::vector<Completion> Engine::sample(Examples prompts, size_t samples, const Sampling& sampling, RandomKey key) {
  return complete(policy_, prompts, sampling, key,
                  {.samples = samples, .free_bytes = activation_bytes_, .pass_tokens = options_.micro_batch_tokens});
}

Batch Engine::by_prompt(Examples rollouts, double temperature) const {
  return {.examples = rollouts,
          .temperature = temperature,
          .group_ends = group_by_prompt(rollouts, options_.micro_batch_tokens, policy_.placement().ranks.all.size())};
}

Metrics Engine::forward_backward(const Batch& batch, const Objective& objective, std::optional<RandomKey> dropout_key) {
  const bool is_joint = objective.form == Objective::Form::joint;
  const Objective by_parts = is_joint ? linearize(objective, score(batch, dropout_key), batch.counts()) : objective;
  return metrics_of(differentiate(batch, by_parts, dropout_key), batch, objective);
}

Metrics Engine::evaluate(const Batch& batch, const Objective& objective) {
  return metrics_of(forward(batch, std::nullopt), batch, objective);
}

Scores Engine::score(const Batch& batch, std::optional<RandomKey> dropout_key) {
  return forward(batch, dropout_key).scores;
}

Report Engine::forward(const Batch& batch, std::optional<RandomKey> dropout_key) {
  Share share = share_of(batch);
  const auto make_pass = [&](size_t i) { return pass_for(batch, share[i], dropout_key); };
  walk_forward(policy_, {share.size(), make_pass}, [&](size_t, const Activations& output) { share.keep(output); });
  return share.gather();
}

Report Engine::differentiate(const Batch& batch, const Objective& objective, std::optional<RandomKey> dropout_key) {
  Share share = share_of(batch);
  const double scale = loss_scale_.factor();
  const Group& stages = policy_.placement().ranks.stages;
  const bool knows_gradient = objective.form == Objective::Form::linear && stages.rank() + 1 == stages.size();
  const auto make_pass = [&](size_t i) {
    std::optional<Pass> pass = pass_for(batch, share[i], dropout_key);
    if (pass && knows_gradient) {
      pass->known_gradient_N = (gradient_of_linear(objective, share, i) * scale).to(policy_.placement().device);
    }
    return pass;
  };
  const auto take_loss = [&](size_t i, const Activations& output) {
    share.keep(output);
    const Tensor loss = objective.loss(share.scores(i, output[0]), share.counts());
    if (output.size() == 1) return loss * scale;
    return (loss + output[1].sum(at::kDouble) / share.counts().examples() * policy_.model().balance_weight) * scale;
  };
  const Keeping keeping{[this](int64_t tokens) { return recomputed_blocks(tokens); }, options_.offload_activations};
  walk_forward_backward(policy_, {share.size(), make_pass}, keeping, take_loss);
  return share.gather();
}

Metrics Engine::metrics_of(const Report& report, const Batch& batch, const Objective& objective) const {
  const double weight = policy_.model().balance_weight;
  const double loss = objective.loss(report.scores, batch.counts()).item<double>() + weight * report.balance;
  Metrics metrics = Metrics{{"loss", loss}} + objective.metrics(report.scores);
  if (weight > 0) metrics.add("aux_loss", report.balance);
  return metrics;
}

Share Engine::share_of(const Batch& batch) const {
  return {batch, workload_, options_.micro_batch_tokens, policy_.placement().ranks};
}

std::optional<Pass> Engine::pass_for(const Batch& batch, const MicroBatch& chosen,
                                     std::optional<RandomKey> dropout_key) const {
  if (chosen.empty()) return std::nullopt;
  return Pass{.kernels = policy_.kernels(),
              .layout = lay_out(batch, chosen, dropout_key, workload_.extent, policy_.placement().device),
              .temperature = batch.temperature};
}

double Engine::step(const std::vector<Engine*>& engines, double learning_rate, int64_t number) {
  double norm = 0;
  for (Engine* engine : engines)
    norm = std::hypot(norm, engine->policy_.store().settle_gradients() / engine->loss_scale_.factor());
  for (Engine* engine : engines) {
    WeightStore& store = engine->policy_.store();
    if (std::isfinite(norm)) {
      store.update({learning_rate, number, store.optimizer().clipping(norm) / engine->loss_scale_.factor()});
      engine->loss_scale_.after_update(number);
    } else {
      store.clear_gradients();
    }
  }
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
