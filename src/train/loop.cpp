#include "train/loop.h"

#include <limits>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "report/completion_log.h"
#include "train/agreement.h"
#include "train/checkpoints/resume.h"
#include "train/output/model_record.h"
#include "train/planning/planning.h"
#include "train/preview.h"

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
  return with(method.identity, {{"reference", method.reference->model_spec().fingerprint()}});
}

/// What all ranks must have read alike, from files of their own.
Json facts_of(const Job& job) {
  return {{"model's weights", job.model_spec.fingerprint()},
          {"evaluation rows", job.data.eval ? job.data.eval->fingerprint() : ""}};
}

/// Loads the job's models. `step_at` gives the examples of each training step that is left.
Policy load_models(Method& method, Job& job, const Plan& layout, int64_t steps = 0,
                   const std::function<std::vector<Example>(int64_t)>& step_at = {}) {
  Reference* reference = method.reference.get();
  if (reference != nullptr && reference->is_precomputed()) {
    reference->precompute(layout, steps + (job.data.eval ? 1 : 0),
                          [&](int64_t i) { return i < steps ? step_at(i) : examples_of(*job.data.eval); });
  }
  const TrainingOptions& options = job.options;
  Policy policy(std::move(job.model_spec), options.runtime, options.optimizer, RandomKey(options.seed).with("adapter"),
                layout);
  if (reference != nullptr && !reference->is_precomputed()) reference->load(layout, &policy);
  method.load(layout, policy);
  return policy;
}

/// The loop of a driver has no rows of its own, and no end unless max_steps gives one.
StepPlan plan_steps(Method& method, const Job& job, int64_t rows_per_step) {
  StepOptions steps = job.options.steps;
  steps.batch_size = rows_per_step;
  steps.accumulation = 1;
  steps = method.settle_steps(steps);
  if (job.is_open_loop() && steps.max_steps <= 0) steps.max_steps = std::numeric_limits<int32_t>::max();
  const int64_t rows = job.is_open_loop() ? steps.batch_size : std::llround(job.data.train.estimated_rows());
  return {steps, rows, static_cast<uint64_t>(job.options.data_seed.value_or(job.options.seed))};
}

std::string describe_work(const Job& job, const StepPlan& plan) {
  const Dataset& rows = job.data.train;
  if (job.is_open_loop()) return fmt::format("Training {} from Python.", describe_model(job.model_spec.model));
  return fmt::format("Training {} on {} ({}): {} of {}.", describe_model(job.model_spec.model),
                     counted(std::ssize(rows.rows), "row"), counted(rows.token_count(), "token"),
                     counted(plan.total_steps(), "step"), counted(plan.rows_per_step(), "row"));
}

/// None when there are no rows to tell by.
std::optional<bool> has_chats(const Job& job) {
  constexpr int64_t most_looked_at = 64;
  const Rows& rows = job.data.train.rows;
  const int64_t count = std::min(rows.size(), most_looked_at);
  for (int64_t i = 0; i < count; ++i) {
    if (job.formatter.is_chat(rows[i * rows.size() / count][0].tokens)) return true;
  }
  return count > 0 ? std::optional(false) : std::nullopt;
}

ModelRecord record_of(const Job& job) {
  const ModelSpec& model = job.model_spec;
  ModelRecord record{.base_fingerprint = model.tuning.lora ? fingerprint_base(model.files.base) : "",
                     .trained_on_chats = has_chats(job),
                     .scores_pad = model.tuning.head == Head::score && !job.options.format.skipped_pad,
                     .rope_scaling = model.tuning.lora ? model.files.rope_scaling : Json()};
  record.keep_options(job.call.table);
  return record;
}

JobOutputs outputs_of(const Job& job, const Method& method, int64_t done, const StepPlan& plan) {
  const auto is_trained = [](const ModelSpec* other) { return other->tuning.trains; };
  JobOutputs outputs{
      {MetricsLog::file_name}, std::ranges::any_of(method.other_models(), is_trained), done + 1, plan.total_steps()};
  if (job.is_online) outputs.logs.emplace_back(completion_log_name);
  return outputs;
}

/// Values from other rows cannot be compared.
void forget_best_of_other_rows(RunState& state, const Job& job) {
  const std::string rows = job.data.eval ? job.data.eval->fingerprint() : "";
  if (const std::string before = std::exchange(state.evaluation_rows, rows);
      before.empty() || before == rows || state.best.step == 0)
    return;
  job.call.console.warn("the evaluation rows are not the checkpoint's, so the search for the best model starts anew.");
  state.best = {};
}

}  // namespace

Json train(Method& method, Job& job, const std::function<void(TrainingRun&)>& drive) {
  const Stopwatch stopwatch;
  const auto& [options, model_spec, formatter, data, call, is_online, assumed, files] = job;
  Console& console = call.console;
  const ModelRecord record = record_of(job);
  const Preview preview(options.preview_prompt, options.preview_tokens, record.trained_on_chats, model_spec, formatter);

  const Ranks ranks = arrange_ranks(job, method);
  const ModelSpec* reference = method.reference ? &method.reference->model_spec() : nullptr;
  JobInputs inputs{{model_spec.files}, files};
  for (const ModelSpec* other : models_of(method)) inputs.models.push_back(other->files);
  Recorder recorder(options, std::move(inputs), ranks);
  auto [state, checkpoint] = find_start(identity_of(method), options, model_spec, data.train, ranks, recorder, console);
  if (ranks.all.size() > 1) {
    const Json place = {{"checkpoints", {state.step, state.tokens, state.rows_per_step}}};
    require_same_on_all_ranks(with(with(state.identity, facts_of(job)), place), ranks);
  }
  StepPlan plan = plan_steps(method, job, state.rows_per_step);

  const Schedule schedule(options.schedule, plan.total_steps());
  if (state.step > plan.total_steps()) {
    throw InputError(fmt::format("{} is past the job's last step, {}.", checkpoint->string(), plan.total_steps()),
                     "Raise --max_steps or --num_train_epochs, or resume from an earlier checkpoint.");
  }
  console.note(describe_work(job, plan));
  Json planned_memory;
  const Plan layout = plan_layout(job, method, &plan, state.step, ranks,
                                  options.keep_layout ? state.layout : std::nullopt, &planned_memory);
  state.layout = saved_layout(layout);
  state.started = formatter.now();
  forget_best_of_other_rows(state, job);
  FolderContent records = {{ModelRecord::file_name, record.text()}};
  if (reference != nullptr) records[reference_record_name] = reference_record(*reference, options.runtime.quantization);
  recorder.prepare(checkpoint, job, outputs_of(job, method, state.step, plan), DiskSpace(job, method, plan, state.step),
                   std::move(records));
  Watcher watcher(job, method, plan, layout, std::move(planned_memory), checkpoint);
  Policy policy = load_models(method, job, layout, plan.total_steps() - state.step,
                              [&](int64_t i) { return examples_of(data.train, plan.rows_of(state.step + 1 + i)); });
  if (checkpoint) {
    policy.restore(*checkpoint);
    method.restore(*checkpoint);
    console.note(fmt::format("Resuming after step {}, from {}.", state.step, checkpoint->string()));
  }
  recorder.begin(state.step, console);
  watcher.begin(state.step);
  Engine engine(policy, layout);
  for (Engine* each : {&engine, method.second_engine()}) {
    if (each != nullptr) each->loss_scale().restore(state.loss_scale);
  }

  const auto before = preview.show("Before", policy, console);
  TrainingRun run{method, options, data, console, recorder, watcher, plan, schedule, policy, engine, state};
  if (before) watcher.add({{"preview", {{"before", *before}}}});
  try {
    drive(run);
  } catch (const Interrupted&) {
    watcher.stop();
    throw;
  }
  const std::string saved =
      fmt::format("Saved {} after {}.", recorder.path().string(), clock_time(stopwatch.seconds()));
  const std::string verdict = run.learning.verdict();
  if (verdict.empty()) console.note(saved);

  Json summary = {{"output_dir", recorder.path().string()}, {"step", run.state.step}};
  summary.update(run.latest);
  summary["peak_memory"] = peak_memory(layout.placement);
  if (before) summary["preview"] = {{"before", *before}, {"after", *preview.show("After", policy, console)}};
  watcher.finish(summary, run.state);
  if (!verdict.empty()) console.note(saved + verdict);
  return summary;
}

void plan(Method& method, const Job& job) {
  const Ranks ranks = arrange_ranks(job, method);
  StepPlan steps = plan_steps(method, job, job.options.steps.rows_per_step() * ranks.replicas.size());
  show_plan(job, method, steps, ranks);
}

Metrics evaluate(Method& method, Job& job) {
  const Ranks ranks = arrange_ranks(job, method);
  if (ranks.all.size() > 1) require_same_on_all_ranks(with(identity_of(method), facts_of(job)), ranks);
  const ModelFiles& files = job.model_spec.files;
  job.call.console.note(fmt::format("Evaluating {} on {} of {}.",
                                    files.adapter ? files.adapter->string() : files.base_name,
                                    counted(std::ssize(job.data.eval->rows), "row"), job.data.eval->source));
  job.call.warn_without_effect({"resume_from_checkpoint"}, "eval reads the model that model_name_or_path names");
  job.call.warn_without_effect({"report_to", "plot_loss"}, "eval writes nothing");
  const Plan layout = plan_layout(job, method, nullptr, 0, ranks);
  Policy policy = load_models(method, job, layout);
  Engine engine(policy, layout);
  return evaluation_line(method, engine, *job.data.eval);
}

}  // namespace burnish
