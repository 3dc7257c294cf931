#include "method/loop.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/signals.h"
#include "core/strings.h"
#include "method/agreement.h"
#include "method/planning.h"
#include "method/preview.h"
#include "method/recorder.h"
#include "method/resume.h"
#include "report/metrics_log.h"
#include "report/progress.h"

namespace burnish {
namespace {

std::string describe_model(const Model& model) {
  int64_t all = 0;
  int64_t trained = 0;
  for (const Parameter& parameter : model.parameters) {
    const int64_t count = c10::multiply_integers(parameter.weight.spec().shape);
    all += count;
    trained += parameter.weight.trained() ? count : 0;
  }
  return trained == all ? fmt::format("all {} weights", with_commas(all))
                        : fmt::format("{} of {} weights", with_commas(trained), with_commas(all));
}

Json with(Json object, const Json& more) {
  object.update(more);
  return object;
}

Json identity_of(const Method& method) {
  if (!method.reference) return method.identity;
  return with(method.identity, {{"reference", method.reference->blueprint().fingerprint()}});
}

/// What all ranks must have read alike, from files of their own.
Json facts_of(const Job& job) {
  return {{"model's weights", job.blueprint.fingerprint()},
          {"evaluation rows", job.data.eval ? job.data.eval->fingerprint() : ""}};
}

/// Loads the job's models. `step_at` gives the examples of each training step that is left.
Policy load_models(const Method& method, Job& job, const Plan& layout, int64_t steps = 0,
                   const std::function<std::vector<const Example*>(int64_t)>& step_at = {}) {
  Reference* reference = method.reference.get();
  if (reference != nullptr && reference->is_precomputed()) {
    reference->precompute(layout, steps + (job.data.eval ? 1 : 0),
                          [&](int64_t i) { return i < steps ? step_at(i) : examples_of(*job.data.eval); });
  }
  const TrainingOptions& options = job.options;
  Policy policy(std::move(job.blueprint), options.runtime, options.optimizer, RandomKey(options.seed).with("adapter"),
                layout);
  if (reference != nullptr && !reference->is_precomputed()) reference->load(layout, &policy);
  return policy;
}

/// One job, from its first step to its last.
struct Loop {
  const Method& method;
  const TrainingOptions& options;
  const Splits& data;
  Console& console;
  Recorder& recorder;
  StepPlan& plan;
  const Schedule& schedule;
  Policy& policy;
  Engine& engine;
  RunState state;
  /// The last lines of metrics, of both kinds.
  Json latest = Json::object();

  /// Trains to the last step, and saves the result.
  void run() {
    if (state.step == 0 && options.eval_on_start) evaluate();
    const DeferredSignals signals;
    const auto pending_signal = [&] { return signal_on_any_rank(signals.pending(), policy.placement().ranks); };
    if (data.eval && state.owes_evaluation) evaluate();

    for (TrainingProgress progress(console, state.step, plan.total_steps()); state.step < plan.total_steps();) {
      take_step(progress);
      state.owes_evaluation =
          data.eval && (state.step == plan.total_steps() || options.evaluation.due(state.step, plan));
      if (state.owes_evaluation && !pending_signal()) evaluate();
      if (const auto signal = pending_signal()) {
        const Path saved = recorder.save_checkpoint(policy, state, true);
        throw Interrupted(*signal, fmt::format("stopped by signal {}, and saved {}.", *signal, saved.string()),
                          "Pass --resume_from_checkpoint true to go on.");
      }
      if (options.saving.due(state.step, plan)) recorder.save_checkpoint(policy, state, !options.save_only_model);
    }

    recorder.save_result(policy);
    if (const auto signal = pending_signal()) {
      throw Interrupted(*signal, fmt::format("stopped by signal {}, after saving the result.", *signal), "");
    }
  }

  void take_step(TrainingProgress& progress) {
    const Stopwatch stopwatch;
    const int64_t step = state.step + 1;
    const std::vector<const Example*> examples = examples_of(data.train, plan.rows_of(step));

    Metrics metrics;
    double loss = 0;
    double norm = 0;
    do {
      metrics = method.learn(engine, examples, RandomKey(options.seed).with("step").with(step));
      loss = metrics.find("loss").value_or(0);
      if (!std::isfinite(loss)) stop_on("loss", loss, examples);
      norm = engine.step(schedule.rate(step), step);
    } while (!std::isfinite(norm) && engine.loss_scale().lower());
    if (!std::isfinite(norm)) stop_on("gradient norm", norm, examples);

    int64_t tokens = 0;
    for (const Example* example : examples) tokens += example->length();
    state.step = step;
    state.tokens += tokens;
    state.loss_scale = engine.loss_scale().factor();
    state.unlogged.add(metrics + Metrics{{"step_time", stopwatch.seconds()}});

    const bool logged = options.logging.due(step, plan) || (step == 1 && options.log_first_step);
    if (logged) log_steps(norm);
    progress.advance(loss, tokens, stopwatch.seconds(), logged);
  }

  /// As in TRL: means since the last line, but the norm and the rate of this step.
  void log_steps(double norm) {
    write(state.unlogged.means() + Metrics{{"grad_norm", norm},
                                           {"learning_rate", schedule.rate(state.step)},
                                           {"num_tokens", static_cast<double>(state.tokens)}});
    state.unlogged = {};
  }

  void evaluate() {
    const Metrics line = method.evaluate(engine, *data.eval);
    write(line);
    state.owes_evaluation = false;
    console.note(fmt::format("step {}/{}  eval_loss {:.4f}", state.step, plan.total_steps(),
                             line.find("eval_loss").value_or(NAN)));
  }

  void write(Metrics line) {
    line.add("epoch", plan.epochs_after(state.step));
    recorder.log(state.step, line);
    latest.update(to_json(line));
  }

  [[noreturn]] void stop_on(std::string_view what, double value, Examples examples) const {
    constexpr size_t most_lines = 32;
    std::set<int64_t> distinct;
    for (const Example* example : examples) distinct.insert(example->line);
    std::vector<int64_t> lines(distinct.begin(), distinct.end());
    lines.resize(std::min(lines.size(), most_lines));
    const std::optional<Path> last = recorder.last_checkpoint();
    throw Error(fmt::format("step {}: the {} is {}, so no weight was updated. The step's rows are at {}: lines {}{}.",
                            state.step + 1, what, std::abs(value), data.train.source.string(), fmt::join(lines, ", "),
                            distinct.size() > most_lines ? ", ..." : ""),
                "Lower --learning_rate, or check those rows and the model's weights." +
                    (last ? fmt::format(" The last checkpoint is {}.", last->string()) : ""));
  }
};

}  // namespace

Json train(const Method& method, Job& job) {
  const Stopwatch stopwatch;
  const auto& [options, blueprint, formatter, data, call] = job;
  Console& console = call.console;
  const Preview preview(options.preview_prompt, options.preview_tokens, blueprint, formatter);

  const Ranks ranks = arrange_ranks(job, method);
  const Blueprint* reference = method.reference ? &method.reference->blueprint() : nullptr;
  Recorder recorder(options, {blueprint.files, (reference != nullptr ? *reference : blueprint).files}, ranks);
  const auto [state, checkpoint] =
      find_start(identity_of(method), options, blueprint, data.train, ranks, recorder, console);
  if (ranks.all.size() > 1) {
    const Json place = {{"checkpoints", {state.step, state.tokens, state.rows_per_step}}};
    require_same_on_all_ranks(with(with(state.identity, facts_of(job)), place), ranks);
  }
  if (state.rows_per_step < method.least_rows_per_step) {
    throw InputError(fmt::format("a step has {}, but this loss compares the rows of a step with each other.",
                                 counted(state.rows_per_step, "row")),
                     "Raise --per_device_train_batch_size or --gradient_accumulation_steps. That costs no memory.");
  }
  FolderContent records;
  if (reference != nullptr) records[reference_record_name] = reference_record(*reference, options.runtime.quantization);
  recorder.prepare(checkpoint, blueprint, formatter, std::move(records));

  StepOptions steps = options.steps;
  steps.batch_size = state.rows_per_step;
  steps.accumulation = 1;
  StepPlan plan(steps, std::ssize(data.train.rows), options.data_seed.value_or(options.seed));
  const Schedule schedule(options.schedule, plan.total_steps());
  if (state.step > plan.total_steps()) {
    throw InputError(fmt::format("{} is past the job's last step, {}.", checkpoint->string(), plan.total_steps()),
                     "Raise --max_steps or --num_train_epochs, or resume from an earlier checkpoint.");
  }
  console.note(fmt::format("Training {} on {} ({}): {} of {}.", describe_model(blueprint.model),
                           counted(std::ssize(data.train.rows), "row"), counted(data.train.token_count(), "token"),
                           counted(plan.total_steps(), "step"), counted(plan.rows_per_step(), "row")));

  const Plan layout = plan_layout(job, method, plan.rows_per_step(), ranks);
  Policy policy = load_models(method, job, layout, plan.total_steps() - state.step,
                              [&](int64_t i) { return examples_of(data.train, plan.rows_of(state.step + 1 + i)); });
  if (checkpoint) {
    policy.restore(*checkpoint);
    console.note(fmt::format("Resuming after step {}, from {}.", state.step, checkpoint->string()));
  }
  recorder.begin(state.step, console);
  Engine engine(policy, options.engine, layout.free_bytes);
  if (checkpoint) engine.loss_scale().restore(state.loss_scale);

  const auto before = preview.show("Before", policy, console);
  Loop loop{method, options, data, console, recorder, plan, schedule, policy, engine, state};
  loop.run();
  console.note(fmt::format("Saved {} after {}.", recorder.path().string(), clock_time(stopwatch.seconds())));

  Json summary = {{"output_dir", recorder.path().string()}, {"step", loop.state.step}};
  summary.update(loop.latest);
  if (before) summary["preview"] = {{"before", *before}, {"after", *preview.show("After", policy, console)}};
  return summary;
}

Metrics evaluate(const Method& method, Job& job) {
  const Ranks ranks = arrange_ranks(job, method);
  if (ranks.all.size() > 1) require_same_on_all_ranks(with(identity_of(method), facts_of(job)), ranks);
  const ModelFiles& files = job.blueprint.files;
  job.call.console.note(fmt::format("Evaluating {} on {} of {}.",
                                    files.adapter ? files.adapter->string() : files.base_name,
                                    counted(std::ssize(job.data.eval->rows), "row"), job.data.eval->source.string()));
  job.call.warn_without_effect({"resume_from_checkpoint"}, "eval reads the model that model_name_or_path names");
  const Plan layout = plan_layout(job, method, 0, ranks);
  Policy policy = load_models(method, job, layout);
  Engine engine(policy, job.options.engine, layout.free_bytes);
  return method.evaluate(engine, *job.data.eval);
}

}  // namespace burnish
