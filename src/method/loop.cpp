#include "method/loop.h"

#include <cmath>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/memory.h"
#include "core/signals.h"
#include "core/strings.h"
#include "method/preview.h"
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

/// The tokenizer and the generation config as they will be saved. Made before the first step, a fault in them costs
/// no training, and no save needs the model's folder to still be there.
FolderContent read_companions(const Blueprint& blueprint, const Formatter& formatter, const OutputFolder& output) {
  const AtomicFolder scratch(output.path() / "companions");
  formatter.save(scratch.staging());
  blueprint.save_stop_tokens(scratch.staging(), formatter.stop_tokens());
  return read_folder(scratch.staging());
}

/// One job, from its first step to its last.
struct Loop {
  const Method& method;
  const TrainingOptions& options;
  const FolderContent& companions;
  const Splits& data;
  Console& console;
  const OutputFolder& output;
  StepPlan& plan;
  const Schedule& schedule;
  Policy& policy;
  Engine& engine;
  MetricsLog& log;
  RunState state;
  /// The last lines of metrics, of both kinds.
  Json latest = Json::object();

  /// Trains to the last step, and saves the result.
  void run() {
    if (state.step == 0 && options.eval_on_start) evaluate();
    const DeferredSignals signals;
    if (data.eval && state.owes_evaluation) evaluate();

    for (TrainingProgress progress(console, state.step, plan.total_steps()); state.step < plan.total_steps();) {
      take_step(progress);
      state.owes_evaluation =
          data.eval && (state.step == plan.total_steps() || options.evaluation.due(state.step, plan));
      if (state.owes_evaluation && !signals.pending()) evaluate();
      if (const auto signal = signals.pending()) {
        throw Interrupted(*signal,
                          fmt::format("stopped by signal {}, and saved {}.", *signal, save_checkpoint(true).string()),
                          "Pass --resume_from_checkpoint true to go on.");
      }
      if (options.saving.due(state.step, plan)) save_checkpoint(!options.save_only_model);
    }

    save_model(output.path());
    if (const auto signal = signals.pending()) {
      throw Interrupted(*signal, fmt::format("stopped by signal {}, after saving the result.", *signal), "");
    }
  }

  void take_step(TrainingProgress& progress) {
    const Stopwatch stopwatch;
    const int64_t step = state.step + 1;
    std::vector<const Example*> examples;
    for (const int64_t row : plan.rows_of(step)) append_examples(examples, data.train.rows[row]);

    const Metrics metrics = method.learn(engine, examples, RandomKey(options.seed).with("step").with(step));
    const double loss = metrics.find("loss").value_or(0);
    if (!std::isfinite(loss)) stop_on("loss", loss, examples);
    const double norm = engine.step(schedule.rate(step), step);
    if (!std::isfinite(norm)) stop_on("gradient norm", norm, examples);

    int64_t tokens = 0;
    for (const Example* example : examples) tokens += example->length();
    state.step = step;
    state.tokens += tokens;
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
    log.write(state.step, line);
    latest.update(to_json(line));
  }

  void save_model(const Path& folder) const {
    write_folder(folder, companions);
    policy.save(folder);
  }

  Path save_checkpoint(bool resumable) const {
    Path path = checkpoint_path(output.path(), state.step);
    AtomicFolder checkpoint(path);
    save_model(checkpoint.staging());
    if (resumable) {
      policy.save_training_state(checkpoint.staging());
      log.copy_to(checkpoint.staging());
      state.write(checkpoint.staging());
    }
    checkpoint.commit();
    if (options.save_total_limit > 0) output.prune_checkpoints(options.save_total_limit);
    return path;
  }

  [[noreturn]] void stop_on(std::string_view what, double value, Examples examples) const {
    constexpr size_t most_lines = 32;
    std::set<int64_t> distinct;
    for (const Example* example : examples) distinct.insert(example->line);
    std::vector<int64_t> lines(distinct.begin(), distinct.end());
    lines.resize(std::min(lines.size(), most_lines));
    const std::vector<Path> checkpoints = list_checkpoints(output.path());
    throw Error(
        fmt::format("step {}: the {} is {}, so no weight was updated. The step's rows are at {}: lines {}{}.",
                    state.step + 1, what, std::abs(value), data.train.source.string(), fmt::join(lines, ", "),
                    distinct.size() > most_lines ? ", ..." : ""),
        "Lower --learning_rate, or check those rows and the model's weights." +
            (checkpoints.empty() ? "" : fmt::format(" The last checkpoint is {}.", checkpoints.back().string())));
  }
};

}  // namespace

Json train(const Method& method, const TrainingOptions& options, Blueprint blueprint, const Formatter& formatter,
           const Splits& data, Console& console) {
  const Stopwatch stopwatch;
  check_rows_fit(data.train, blueprint.config);
  if (data.eval) check_rows_fit(*data.eval, blueprint.config);
  const Preview preview(options.preview_prompt, options.preview_tokens, blueprint, formatter);

  const OutputFolder output(options.output, blueprint.files);
  const auto [state, checkpoint] = find_start(method.identity, options, blueprint, data.train, output.path(), console);
  const bool goes_on_here = checkpoint && std::filesystem::equivalent(*checkpoint / "..", output.path());
  if (!goes_on_here) output.refuse_to_lose_results();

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

  const FolderContent companions = read_companions(blueprint, formatter, output);
  const int64_t free_bytes = available_memory();
  Policy policy(std::move(blueprint), options.runtime, options.optimizer, RandomKey(options.seed).with("adapter"));
  if (checkpoint) {
    policy.restore(*checkpoint);
    console.note(fmt::format("Resuming after step {}, from {}.", state.step, checkpoint->string()));
  }
  const std::string earlier_lines = checkpoint ? read_file(*checkpoint / MetricsLog::file_name) : "";
  output.clear_partial();
  if (!goes_on_here) output.clear();
  for (const Path& path : output.set_aside_checkpoints_after(state.step)) {
    console.warn(fmt::format("a checkpoint from after step {} is kept as {}.", state.step, path.string()));
  }
  MetricsLog log(output.path(), earlier_lines);
  Engine engine(policy, options.engine, free_bytes);

  const auto before = preview.show("Before", policy, console);
  Loop loop{method, options, companions, data, console, output, plan, schedule, policy, engine, log, state};
  loop.run();
  console.note(fmt::format("Saved {} after {}.", output.path().string(), clock_time(stopwatch.seconds())));

  Json summary = {{"output_dir", output.path().string()}, {"step", loop.state.step}};
  summary.update(loop.latest);
  if (before) summary["preview"] = {{"before", *before}, {"after", *preview.show("After", policy, console)}};
  return summary;
}

}  // namespace burnish
