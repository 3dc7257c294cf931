#include "engine/engine.h"

#include <cmath>

#include <fmt/format.h>

#include "core/strings.h"
#include "engine/teacher.h"
#include "ops/parallel/shared_rows.h"
#include "ops/transfers.h"

namespace burnish {
namespace {

/// A linear loss has one gradient everywhere, so it can be taken before any log-prob is known.
Tensor gradient_of_linear(const Objective& objective, const ReplicaBatch& own, size_t index) {
  if (own[index].empty()) return at::zeros({1});
  const Tensor log_probs_N = at::zeros({own.scored_in(index)}).requires_grad_();
  objective.loss(own.scores(index, score_table(Score::log_prob, log_probs_N)), own.counts()).backward();
  return log_probs_N.grad().contiguous();
}

/// That of filler. Its gradient is zero, and takes the way that any other would.
Tensor no_loss(const Activations& output) {
  return (output.balance_S.defined() ? output.scores_NX.sum() + output.balance_S.sum() : output.scores_NX.sum()) * 0;
}

/// The linear loss that has the gradient of `objective` at the scores of a whole step.
Objective linearize(const Objective& objective, const Scores& at_scores, const StepCounts& counts) {
  const Tensor table_NX = at_scores.table_NX().clone().requires_grad_();
  objective.loss({table_NX, counts}, counts).backward();
  const auto loss = [slopes_NX = table_NX.grad()](const Scores& scores, const StepCounts&) {
    return (scores.table_NX() * scores.of_positions(slopes_NX)).sum();
  };
  return {.loss = loss,
          .form = objective.differentiates_entropy ? Objective::Form::separable : Objective::Form::linear,
          .differentiates_entropy = objective.differentiates_entropy};
}

}  // namespace

Engine::Engine(Policy& policy, const EngineOptions& options, int64_t free_bytes, Warn warn)
    : policy_(policy),
      options_(options),
      micro_batch_tokens_(options.micro_batch_tokens.value_or(MicroBatching().max_tokens)),
      free_bytes_(free_bytes),
      warn_(std::move(warn)),
      loss_scale_(policy.dtype() == at::kHalf) {}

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
  return insist_on(batch, /*trains=*/false, dropout_key, [&](ReplicaBatch& own, const Passes& passes) {
    return walk_forward(policy_, passes, [&](size_t i, const Activations& output) { own.keep(i, output); });
  });
}

Report Engine::differentiate(const Batch& batch, const Objective& objective, std::optional<RandomKey> dropout_key) {
  const double scale = loss_scale_.factor();
  const Group& stages = policy_.placement().ranks.stages;
  const bool knows_gradient = objective.form == Objective::Form::linear && stages.rank() + 1 == stages.size();
  return insist_on(batch, /*trains=*/true, dropout_key, [&](ReplicaBatch& own, const Passes& passes) {
    const auto make_pass = [&](size_t i) {
      std::optional<Pass> pass = passes.make(i);
      if (pass) pass->differentiates_entropy = objective.differentiates_entropy;
      if (pass && knows_gradient) {
        pass->known_gradient_N =
            upload(own_scored(pass->layout, gradient_of_linear(objective, own, i) * scale), policy_.placement().device);
      }
      return pass;
    };
    const auto take_loss = [&](size_t i, const Activations& output) -> Tensor {
      if (own[i].empty()) return no_loss(output);
      own.keep(i, output);
      const Tensor loss = objective.loss(own.scores(i, output.scores_NX), own.counts());
      if (!output.balance_S.defined()) return loss * scale;
      return (loss + output.balance_S.sum(at::kDouble) / own.counts().examples() * policy_.model().balance_weight) *
             scale;
    };
    const auto recomputed = [&](size_t i) { return recomputed_blocks(passes.shapes[i]); };
    return walk_forward_backward(policy_, {passes.count, make_pass, passes.are_shared},
                                 {recomputed, options_.offloads()}, take_loss);
  });
}

Report Engine::insist_on(const Batch& batch, bool trains, std::optional<RandomKey> dropout_key, const Walk& walk) {
  const Ranks& ranks = policy_.placement().ranks;
  while (true) {
    const Batch grouped =
        regrouped(batch, policy_.cost().workload, dropout_key.has_value(), micro_batch_tokens_, ranks);
    ReplicaBatch own(grouped, policy_.cost().workload, micro_batch_tokens_, ranks);
    const Passes passes = passes_of(policy_, grouped, own, dropout_key);
    const auto run = [&](const Passes& given) { return walk(own, given); };
    const std::optional<double> beta = policy_.tuning().beta;
    if (ranks.all.all_agree(beta ? walk_with_teacher(*teacher_, *beta, grouped, own, passes, run) : run(passes))) {
      has_gradients_ = has_gradients_ || trains;
      return own.gather();
    }
    if (trains && has_gradients_) throw out_of_memory("while it added to the gradients of an earlier batch");
    if (trains) policy_.store().clear_gradients();
    retreat(own, trains);
  }
}

/// Every rank comes to the same.
void Engine::retreat(const ReplicaBatch& failed, bool trains) {
  std::string change;
  if (const int64_t tokens = failed.largest_divisible(); trains && !options_.recomputes_all()) {
    options_.recompute = EngineOptions::Recompute::always;
    options_.recomputed_layers.reset();
    change = "every block recomputed";
  } else if (tokens > 0 && micro_batch_tokens_ > 1) {
    micro_batch_tokens_ = std::max<int64_t>(std::min(micro_batch_tokens_, tokens) / 2, 1);
    change = fmt::format("micro-batches of {}", counted(micro_batch_tokens_, "token"));
  } else if (trains && !options_.offload_activations.has_value() && !policy_.placement().device.is_cpu()) {
    options_.offload_activations = true;
    change = "the blocks' inputs on the host";
  } else {
    throw out_of_memory("even with the smallest micro-batches");
  }
  warn_(fmt::format(
      "a rank ran out of memory, so the step runs again, and from now on with {}. The result is the same.", change));
}

Metrics Engine::metrics_of(const Report& report, const Batch& batch, const Objective& objective) const {
  const double weight = policy_.model().balance_weight;
  const double loss = objective.loss(report.scores, batch.counts()).item<double>() + weight * report.balance;
  Metrics metrics = Metrics{{"loss", loss}} + objective.metrics(report.scores);
  if (weight > 0) metrics.add("aux_loss", report.balance);
  return metrics;
}

double Engine::step(const std::vector<Engine*>& engines, double learning_rate, int64_t number) {
  double norm = 0;
  for (Engine* engine : engines)
    norm = std::hypot(norm, engine->policy_.store().settle_gradients() / engine->loss_scale_.factor());
  for (Engine* engine : engines) {
    WeightStore& store = engine->policy_.store();
    engine->has_gradients_ = false;
    if (std::isfinite(norm)) {
      store.update({learning_rate, number, store.optimizer().clipping(norm) / engine->loss_scale_.factor(),
                    engine->policy_.dtype()});
      engine->loss_scale_.after_update(number);
    } else {
      store.clear_gradients();
    }
  }
  return norm;
}

size_t Engine::recomputed_blocks(const BatchShape& shape) const {
  const StageCost stage = policy_.stage_cost();
  const double taken = teacher_ != nullptr ? teacher_->stage_cost().teaching(0).device.total() : 0;
  const auto count_for = [&](const BatchShape& some) {
    return stage.recomputed(some, options_, static_cast<double>(free_bytes_) - taken);
  };
  // A new shape takes a trace. Few rounded ones come up, so a job with memory to spare soon needs none.
  return count_for(shape.rounded_up()) == 0 ? 0 : count_for(shape);
}

}  // namespace burnish
