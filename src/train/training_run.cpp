#include "train/training_run.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include "core/strings.h"
#include "train/agreement.h"

namespace burnish {
namespace {

constexpr const char* how_to_resume = "Pass --resume_from_checkpoint true to go on.";

/// A mean over nothing has no place in JSON, nor in a mean over steps. A loss stays, since its absence would hide it.
Metrics defined(const Metrics& metrics, const std::string& prefix = "") {
  Metrics kept;
  for (const auto& [name, value] : metrics) {
    if (!std::isnan(value) || name == "loss") kept.add(prefix + name, value);
  }
  return kept;
}

std::string progress_figures(const Metrics& means, const std::string& headline) {
  std::string text = fmt::format("{} {:.4f}", headline, means.find(headline).value_or(NAN));
  if (const auto length = means.find("completions/mean_length"))
    text += fmt::format("  length {:.0f}  {:.0f}% cut off", *length, 100 * *means.find("completions/clipped_ratio"));
  return text;
}

}  // namespace

Metrics evaluation_line(Method& method, Engine& engine, const Dataset& rows) {
  const Stopwatch stopwatch;
  const Metrics line = defined(method.evaluate(engine, rows), "eval_");
  return line + Metrics{{"eval_runtime", stopwatch.seconds()}};
}

void TrainingRun::to_end() {
  if (state.step == 0 && options.eval_on_start) evaluate();
  const DeferredSignals signals;
  try {
    take_steps(signals);
  } catch (const CleanFailure& failure) {
    throw Error(failure.problem(), failure.remedy() + " " + save_to_resume());
  }
  save_result();
  if (const auto signal = signal_on_any_rank(signals.pending(), policy.placement().ranks)) {
    throw Interrupted(*signal, fmt::format("stopped by signal {}, after saving the result.", *signal), "");
  }
}

void TrainingRun::take_steps(const DeferredSignals& signals) {
  if (data.eval && state.owes_evaluation) {
    evaluate();
    if (is_best()) save_if_due();
  }
  std::string figures;
  for (TrainingProgress progress(console, state.step, plan.total_steps());
       state.step < plan.total_steps() && !stops_early();) {
    const int64_t tokens_before = state.tokens;
    const Metrics metrics = take_step(pointers_to(examples_of(data.train, plan.rows_of(state.step + 1))));
    // A step on earlier rollouts has no reward of its own.
    if (figures.empty() || recent.find(method.headline())) figures = progress_figures(recent, method.headline());
    progress.advance(figures, state.tokens - tokens_before, *metrics.find("step_time"), logs(state.step));
    state.owes_evaluation = data.eval && (state.step == plan.total_steps() || options.evaluation.due(state.step, plan));
    if (state.owes_evaluation && !signal_on_any_rank(signals.pending(), policy.placement().ranks)) evaluate();
    stop_if_signalled(signals);
    save_if_due();
  }
}

Metrics TrainingRun::take_step(Examples examples) {
  const Stopwatch stopwatch;
  const int64_t step = state.step + 1;
  std::vector<Engine*> engines = {&engine};
  if (Engine* second = method.second_engine()) engines.push_back(second);
  double norm = 0;
  const auto update = [&](Examples learned, const std::function<Metrics()>& add_gradients) {
    Metrics metrics;
    do {
      metrics = add_gradients();
      if (const double loss = *metrics.find("loss"); !std::isfinite(loss)) stop_on("loss", loss, learned);
      norm = Engine::step(engines, schedule.rate(step), state.updates + 1);
    } while (!std::isfinite(norm) &&
             std::ranges::all_of(engines, [](Engine* each) { return each->loss_scale().lower(); }));
    if (!std::isfinite(norm)) stop_on("gradient norm", norm, learned);
    ++state.updates;
    return metrics;
  };
  const StepResult result = method.learn({engine, step, plan.total_steps(), examples, update});

  state.step = step;
  state.tokens += result.tokens;
  state.loss_scale = engine.loss_scale().factor();
  const Metrics own = defined(result.metrics) + Metrics{{"step_time", stopwatch.seconds()}};
  state.unlogged.add(own);
  recent = state.unlogged.means();
  learning.add_step(idle_cause(result, norm), console);
  // As in TRL, a line has means since the last one, but the norm and the rate of this step.
  const Metrics standing = method.standing() + Metrics{{"grad_norm", norm},
                                                       {"learning_rate", schedule.rate(step)},
                                                       {"num_tokens", static_cast<double>(state.tokens)}};
  if (logs(step)) {
    write(std::exchange(state.unlogged, {}).means() + standing);
    recorder.log_samples(step, method.take_samples());
  }
  watcher.reach(step);
  return own + standing;
}

std::string TrainingRun::idle_cause(const StepResult& result, double norm) const {
  if (options.schedule.learning_rate == 0) return "learning_rate is 0.";
  if (!result.idle_cause.empty() || norm > 0) return result.idle_cause;
  if (result.metrics.find("completions/clipped_ratio") == 1)
    return "The gradient was 0, and all completions were cut off. Raise max_completion_length.";
  return "The gradient was 0. Check the rows with `burnish inspect`: they may have no targets, or be learnt already.";
}

bool TrainingRun::logs(int64_t step) const {
  return options.logging.due(step, plan) || (step == 1 && options.log_first_step);
}

void TrainingRun::write(Metrics line) {
  if (!data.train.rows.empty()) line.add("epoch", plan.epochs_after(state.step));
  recorder.log(state.step, line);
  watcher.log(state.step, line);
  latest.update(to_json(line));
}

void TrainingRun::evaluate() {
  method.stand_at(state.step, plan.total_steps());
  const Metrics line = evaluation_line(method, engine, *data.eval);
  write(line);
  state.owes_evaluation = false;
  const std::string name = "eval_" + method.headline();
  console.note(
      fmt::format("step {}/{}  {} {:.4f}", state.step, plan.total_steps(), name, line.find(name).value_or(NAN)));
  if (!options.best.is_wanted() || state.step == 0) return;
  try {
    state.best = options.best.after(state.best, state.step, line, method.headline());
  } catch (const InputError& error) {
    throw CleanFailure(error.problem(), error.remedy());
  }
}

void TrainingRun::save_result() {
  const auto& [metric, step, value, failures] = state.best;
  if (stops_early())
    console.note(fmt::format("Stopping early: {} has not improved in {}.", metric, counted(failures, "evaluation")));
  if (options.best.load_best_model_at_end && step > 0) {
    if (step == state.step) recorder.save_result(policy, method);
    if (step == state.step || recorder.save_result_of(step)) {
      latest.update({{"best_step", step}, {"best_metric", value}});
      return console.note(fmt::format("The result is the model of step {}, with {} {:.4f}.", step, metric, value));
    }
    console.warn(fmt::format("the checkpoint of the best step, {}, is gone, so the result is the last model.", step));
  }
  recorder.save_result(policy, method);
}

void TrainingRun::save_if_due() {
  const bool is_last = stops_early() && options.saving.unit != Interval::Unit::never;
  if (options.saving.due(state.step, plan) || is_best() || is_last)
    recorder.save_checkpoint(policy, method, state, !options.save_only_model);
}

void TrainingRun::stop_if_signalled(const DeferredSignals& signals) {
  const auto signal = signal_on_any_rank(signals.pending(), policy.placement().ranks);
  if (!signal) return;
  if (state.step == first_step) throw Interrupted(*signal, fmt::format("stopped by signal {}.", *signal), "");
  const Path saved = recorder.save_checkpoint(policy, method, state, true);
  throw Interrupted(*signal, fmt::format("stopped by signal {}, and saved {}.", *signal, saved.string()),
                    how_to_resume);
}

std::string TrainingRun::save_to_resume() {
  if (state.step == first_step) return "";
  return fmt::format("{} is saved. {}", recorder.save_checkpoint(policy, method, state, true).string(), how_to_resume);
}

void TrainingRun::stop_on(std::string_view what, double value, Examples examples) const {
  constexpr size_t most_lines = 32;
  std::set<int64_t> distinct;
  for (const Example* example : examples) distinct.insert(example->line);
  std::vector<int64_t> lines(distinct.begin(), distinct.end());
  lines.resize(std::min(lines.size(), most_lines));
  const std::optional<Path> last = recorder.last_checkpoint();
  throw Error(
      fmt::format("step {}: the {} is {}, so no weight was updated. The step's rows are at {}: {}{}.", state.step + 1,
                  what, std::abs(value), data.train.rows.empty() ? "the given rollouts" : data.train.source,
                  data.train.origins.describe(lines), distinct.size() > most_lines ? ", ..." : ""),
      "Lower --learning_rate, or check those rows and the model's weights." +
          (last ? fmt::format(" The last checkpoint is {}.", last->string()) : ""));
}

}  // namespace burnish
