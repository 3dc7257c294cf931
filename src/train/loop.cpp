#include <cmath>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "train/agreement.h"
#include "train/evaluation.h"
#include "train/trainer.h"

namespace burnish {
namespace {

constexpr const char* how_to_resume = "Pass --resume_from_checkpoint true to go on.";

std::string progress_figures(const Metrics& means, const std::string& main_metric) {
  std::string text = fmt::format("{} {:.4f}", main_metric, means.find(main_metric).value_or(NAN));
  if (const auto length = means.find("completions/mean_length"))
    text += fmt::format("  length {:.0f}  {:.0f}% cut off", *length, 100 * *means.find("completions/clipped_ratio"));
  return text;
}

}  // namespace

void Trainer::train() {
  tell("on_train_begin");
  if (state_.step == 0 && options_.eval_on_start) evaluate();
  const DeferredSignals signals;
  saving_on_failure([&] { train_steps(signals); });
  save_last_or_best();
  if (const auto signal = signal_on_any_rank(signals.pending(), ranks_)) {
    throw Interrupted(*signal, fmt::format("stopped by signal {}, after saving the result.", *signal), "");
  }
}

void Trainer::train_steps(const DeferredSignals& signals) {
  if (job_.evaluates() && state_.owes_evaluation) {
    evaluate();
    if (is_best()) checkpoint_if_due();
  }
  const std::string main_metric = method_.traits().main_metric;
  std::string figures;
  for (TrainingProgress progress(console_, state_.step, steps_->total_steps());
       state_.step < steps_->total_steps() && !stops_early();) {
    const int64_t tokens_before = state_.tokens;
    const std::vector<Example> examples = examples_of(job_.data.train, steps_->rows_of(state_.step + 1));
    const Metrics metrics = train_step([&] { return method_.step(*this, pointers_to(examples)); });
    // A step on earlier rollouts has no reward of its own.
    if (figures.empty() || recent_.find(main_metric)) figures = progress_figures(recent_, main_metric);
    progress.advance(figures, state_.tokens - tokens_before, *metrics.find("step_time"), due_.log);
    state_.owes_evaluation = due_.evaluation && job_.evaluates();
    if (state_.owes_evaluation && !signal_on_any_rank(signals.pending(), ranks_)) evaluate();
    stop_if_signalled(signals);
    checkpoint_if_due();
  }
}

Metrics Trainer::train_step(const std::function<StepResult()>& work) {
  due_ = {};
  tell("on_step_begin");
  const Stopwatch stopwatch;
  const int64_t step = state_.step + 1;
  const StepResult result = work();
  state_.step = step;
  models_->sync_reference(step);
  state_.tokens += result.tokens;
  const Metrics own = without_nans(result.metrics) + Metrics{{"step_time", stopwatch.seconds()}};
  state_.unlogged.add(own);
  if (const std::optional<double> limit = options_.best.watchdog_threshold)
    high_losses_ = own.find("loss") > *limit ? high_losses_ + 1 : 0;
  recent_ = state_.unlogged.means();
  learning_signal_.add_step(idle_cause(result), console_);
  // As in TRL, a line has means since the last one, but the norm and the rate of this step.
  const Metrics current = result.totals + Metrics{{"grad_norm", gradient_norm_},
                                                  {"learning_rate", schedule_->rate(step)},
                                                  {"num_tokens", static_cast<double>(state_.tokens)}};
  due_.log |= options_.logging.due(step, *steps_) || (step == 1 && options_.log_first_step);
  due_.evaluation |= job_.evaluates() && (step == steps_->total_steps() || options_.evaluation.due(step, *steps_));
  due_.checkpoint |= options_.saving.due(step, *steps_);
  tell("on_step_end");
  if (due_.log) {
    const Metrics line = std::exchange(state_.unlogged, {}).means() + current;
    log(line);
    recorder_.log_samples(step, method_.take_samples());
    tell("on_log", line);
  }
  watcher_->reach(step);
  return own + current;
}

std::string Trainer::idle_cause(const StepResult& result) const {
  if (options_.schedule.learning_rate == 0) return "learning_rate is 0.";
  if (!result.idle_cause.empty() || gradient_norm_ > 0) return result.idle_cause;
  if (result.metrics.find("completions/clipped_ratio") == 1)
    return "The gradient was 0, and all completions were cut off. Raise max_completion_length.";
  return "The gradient was 0. Check the rows with `burnish inspect`: they may have no targets, or be learnt already.";
}

void Trainer::tell(const char* event, const Metrics& metrics) {
  if (!job_.call.driver_does(Driver::Role::follows)) return;
  const bool has_best = state_.best.step > 0;
  const Json said = requests_->pause({{"event", event},
                                      {"metrics", to_json(metrics)},
                                      {"ends_epoch", steps_->ends_epoch(state_.step)},
                                      {"state",
                                       {{"global_step", state_.step},
                                        {"max_steps", steps_->total_steps()},
                                        {"epoch", steps_->epochs_after(state_.step)},
                                        {"num_train_epochs", std::ceil(steps_->epochs_after(steps_->total_steps()))},
                                        {"num_input_tokens_seen", state_.tokens},
                                        {"best_metric", has_best ? Json(state_.best.value) : Json()},
                                        {"best_global_step", has_best ? Json(state_.best.step) : Json()}}},
                                      {"control",
                                       {{"should_log", due_.log},
                                        {"should_evaluate", due_.evaluation},
                                        {"should_save", due_.checkpoint},
                                        {"should_training_stop", due_.stop}}}});
  if (said.is_null()) return;
  due_ = {said["should_log"], said["should_evaluate"], said["should_save"], said["should_training_stop"]};
}

void Trainer::log(Metrics line) {
  if (!job_.data.train.rows.empty()) line.add("epoch", steps_->epochs_after(state_.step));
  recorder_.log(state_.step, line);
  watcher_->log(state_.step, line);
  latest_.update(to_json(line));
}

void Trainer::evaluate() {
  const Metrics line = evaluate_models(method_, job_, *models_, state_.step, steps_->total_steps());
  log(line);
  state_.owes_evaluation = false;
  std::string text = fmt::format("step {}/{}", state_.step, steps_->total_steps());
  const std::string main_metric = job_.task ? "task_reward" : method_.traits().main_metric;
  for (const auto& [name, value] : line) {
    const auto is_of = [&](const Splits& data, const std::string& metric) {
      const auto names_it = [&](const auto& part) { return name == fmt::format("eval_{}_{}", part.first, metric); };
      return data.eval && (name == "eval_" + metric || std::ranges::any_of(data.eval->named_parts, names_it));
    };
    if (is_of(job_.data, method_.traits().main_metric) || (job_.task && is_of(job_.task->data, main_metric)))
      text += fmt::format("  {} {:.4f}", name, value);
  }
  console_.note(text);
  tell("on_evaluate", line);
  if (!options_.best.is_wanted() || state_.step == 0) return;
  try {
    state_.best = options_.best.after(state_.best, state_.step, line, main_metric);
  } catch (const InputError& error) {
    throw CleanFailure(error.problem(), error.remedy());
  }
}

void Trainer::save_last_or_best() {
  const auto& [metric, step, value, failures] = state_.best;
  if (has_diverged()) {
    console_.warn(fmt::format("stopping early, since the loss was above loss_watchdog_threshold {} for {}.",
                              *options_.best.watchdog_threshold, counted(high_losses_, "step")));
  } else if (due_.stop) {
    console_.note(fmt::format("A callback has stopped the job after step {}.", state_.step));
  } else if (stops_early()) {
    console_.note(fmt::format("Stopping early: {} has not improved in {}.", metric, counted(failures, "evaluation")));
  }
  if (options_.best.load_best_model_at_end && step > 0) {
    if (step == state_.step) save();
    if (step == state_.step || recorder_.save_result_of(step)) {
      latest_.update({{"best_step", step}, {"best_metric", value}});
      return console_.note(fmt::format("The result is the model of step {}, with {} {:.4f}.", step, metric, value));
    }
    console_.warn(fmt::format("the checkpoint of the best step, {}, is gone, so the result is the last model.", step));
  }
  save();
}

void Trainer::checkpoint_if_due() {
  const bool is_last = stops_early() && options_.saving.recurs();
  if (!due_.checkpoint && !is_best() && !is_last) return;
  publisher_->push_checkpoint(recorder_.save_checkpoint(*models_, method_, state_, !options_.save_only_model));
  tell("on_save");
}

void Trainer::stop_if_signalled(const DeferredSignals& signals) {
  const auto signal = signal_on_any_rank(signals.pending(), ranks_);
  if (!signal) return;
  if (state_.step == first_step_) throw Interrupted(*signal, fmt::format("stopped by signal {}.", *signal), "");
  const Path saved = recorder_.save_checkpoint(*models_, method_, state_, true);
  throw Interrupted(*signal, fmt::format("stopped by signal {}, and saved {}.", *signal, saved.string()),
                    how_to_resume);
}

void Trainer::saving_on_failure(const std::function<void()>& work) {
  try {
    work();
  } catch (const CleanFailure& failure) {
    if (state_.step == first_step_) throw;
    const Path saved = recorder_.save_checkpoint(*models_, method_, state_, true);
    throw Error(failure.problem(), fmt::format("{} {} is saved. {}", failure.remedy(), saved.string(), how_to_resume));
  }
}

}  // namespace burnish
