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

void append_examples(std::vector<const Example*>& examples, const Row& row) {
  for (const Example& example : row) examples.push_back(&example);
}

void check_rows_fit(const Dataset& data, const DecoderConfig& config) {
  for (const Row& row : data.rows) {
    for (const Example& example : row) {
      try {
        config.check_fits(example.tokens);
      } catch (const InputError& error) {
        throw error.at(fmt::format("{}:{}", data.source.string(), example.line));
      }
    }
  }
}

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

/// What all ranks must have read alike, from files of their own.
Json facts_of(const RunState& state, const Blueprint& blueprint, const Splits& data) {
  Json facts = state.identity;
  facts.update({{"model's weights", blueprint.trained_fingerprint()},
                {"evaluation rows", data.eval ? data.eval->fingerprint() : ""},
                {"checkpoints", {state.step, state.tokens, state.rows_per_step}}});
  return facts;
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
    std::vector<const Example*> examples;
    for (const int64_t row : plan.rows_of(step)) append_examples(examples, data.train.rows[row]);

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
    state.unlogged += metrics + Metrics{{"step_time", stopwatch.seconds()}};
    ++state.unlogged_steps;

    const bool logged = options.logging.due(step, plan) || (step == 1 && options.log_first_step);
    if (logged) log_steps(norm);
    progress.advance(loss, tokens, stopwatch.seconds(), logged);
  }

  /// As in TRL: means since the last line, but the norm and the rate of this step.
  void log_steps(double norm) {
    Metrics line;
    for (const auto& [name, sum] : state.unlogged) line.add(name, sum / static_cast<double>(state.unlogged_steps));
    write(line + Metrics{{"grad_norm", norm},
                         {"learning_rate", schedule.rate(state.step)},
                         {"num_tokens", static_cast<double>(state.tokens)}});
    state.unlogged = {};
    state.unlogged_steps = 0;
  }

  void evaluate() {
    const Stopwatch stopwatch;
    std::vector<const Example*> examples;
    for (const Row& row : data.eval->rows) append_examples(examples, row);
    Metrics line;
    for (const auto& [name, value] : method.evaluate(engine, examples)) line.add("eval_" + name, value);
    write(line + Metrics{{"eval_runtime", stopwatch.seconds()}});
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

Json train(const Method& method, const TrainingOptions& options, Blueprint blueprint, const Formatter& formatter,
           const Splits& data, const Invocation& call) {
  const Stopwatch stopwatch;
  Console& console = call.console;
  check_rows_fit(data.train, blueprint.config);
  if (data.eval) check_rows_fit(*data.eval, blueprint.config);
  const Preview preview(options.preview_prompt, options.preview_tokens, blueprint, formatter);

  const int stages = options.placement.stages(call.world.all().size(), std::ssize(blueprint.config.layers));
  const Ranks ranks = arrange_ranks(call.world, stages);
  Recorder recorder(options, blueprint.files, ranks);
  const auto [state, checkpoint] =
      find_start(method.identity, options, blueprint, data.train, ranks, recorder, console);
  if (ranks.all.size() > 1) require_same_on_all_ranks(facts_of(state, blueprint, data), ranks);
  recorder.prepare(checkpoint, blueprint, formatter);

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

  const Plan layout = plan_layout(options, blueprint, data, plan.rows_per_step(), ranks, call);
  Policy policy(std::move(blueprint), options.runtime, options.optimizer, RandomKey(options.seed).with("adapter"),
                layout);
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

}  // namespace burnish
