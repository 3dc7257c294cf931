#include "train/trainer.h"

#include <cmath>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "report/completion_log.h"
#include "train/checkpoints/resume.h"
#include "train/planning/planning.h"
#include "train/reference/precompute.h"
#include "train/reference/reference_files.h"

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

JobInputs inputs_of(const Job& job) {
  JobInputs inputs{{job.model_spec.files}, job.files};
  for (const OtherModel& other : job.other_models) inputs.models.push_back(other.spec.files);
  return inputs;
}

JobOutputs outputs_of(const Job& job, int64_t done, const StepPlan& steps) {
  const auto is_trained = [](const OtherModel& other) {
    return other.spec.tuning.trains && !other.spec.tuning.follows;
  };
  JobOutputs outputs{
      {MetricsLog::file_name}, std::ranges::any_of(job.other_models, is_trained), done + 1, steps.total_steps()};
  if (job.is_online) outputs.logs.emplace_back(completion_log_name);
  return outputs;
}

/// Values from other rows cannot be compared.
void forget_best_of_other_rows(RunState& state, const Job& job) {
  const std::string rows = job.evaluation_fingerprint();
  if (const std::string before = std::exchange(state.evaluation_rows, rows);
      before.empty() || before == rows || state.best.step == 0)
    return;
  job.call.console.warn("the evaluation rows are not the checkpoint's, so the search for the best model starts anew.");
  state.best = {};
}

}  // namespace

Trainer::Trainer(Method& method, Job& job)
    : method_(method),
      job_(job),
      options_(job.options),
      console_(job.call.console),
      record_(record_of(job)),
      stop_tokens_(job.model_spec.stop_tokens(job.formatter.stop_tokens())),
      preview_(options_.preview_prompt, options_.preview_tokens, record_.trained_on_chats, job.model_spec,
               job.formatter),
      ranks_(arrange_ranks(job)),
      recorder_(options_, inputs_of(job), ranks_) {
  const auto [state, checkpoint] = find_start(job, ranks_, recorder_);
  state_ = state;
  first_step_ = state.step;
  if (ranks_.all.size() > 1)
    require_same_job(job, state.identity, ranks_, {state.step, state.tokens, state.rows_per_step});
  StepPlan& steps = steps_.emplace(plan_steps(job, method, state.rows_per_step));
  schedule_.emplace(options_.schedule, steps.total_steps());
  if (state.step > steps.total_steps()) {
    throw InputError(fmt::format("{} is past the job's last step, {}.", checkpoint->string(), steps.total_steps()),
                     "Raise --max_steps or --num_train_epochs, or resume from an earlier checkpoint.");
  }
  console_.note(describe_work(job, steps));
  Json planned_memory;
  const Plan layout = plan_layout(job, method, &steps, state.step, ranks_,
                                  options_.keep_layout ? state.layout : std::nullopt, &planned_memory);
  state_.layout = saved_layout(layout);
  state_.started = job.formatter.now();
  forget_best_of_other_rows(state_, job);

  FolderContent records = {{ModelRecord::file_name, record_.text()}};
  if (const OtherModel* reference = job.reference())
    records[reference_record_name] = reference_record(reference->spec, options_.runtime.quantization);
  recorder_.prepare(checkpoint, job, outputs_of(job, state.step, steps), DiskSpace(job, steps, state.step),
                    std::move(records));
  publisher_.emplace(options_.push, recorder_.path(), job.call);
  if (options_.push.is_on && job.model_spec.tuning.lora) warn_of_local_base(job.model_spec.files.base_name, console_);
  watcher_.emplace(job, method.traits().main_metric, steps, layout, std::move(planned_memory), checkpoint);
  load_models(layout, checkpoint);
  recorder_.begin(state.step, console_);
  watcher_->begin(state.step);
}

void Trainer::load_models(const Plan& layout, const std::optional<Path>& checkpoint) {
  models_.emplace(job_, layout, precompute_reference(job_, method_, layout, &*steps_, state_.step));
  for (Engine* engine : models_->trained_engines()) engine->loss_scale().restore(state_.loss_scale);
  if (!checkpoint) return;
  models_->restore(*checkpoint);
  restore_method(method_, *checkpoint);
  console_.note(fmt::format("Resuming after step {}, from {}.", state_.step, checkpoint->string()));
}

Json Trainer::run() {
  const auto before = preview_.show("Before", models_->policy(), console_);
  if (before) watcher_->add({{"preview", {{"before", *before}}}});
  if (job_.is_open_loop() || job_.call.driver_does(Driver::Role::follows)) requests_ = method_.open_loop(*this, job_);
  try {
    job_.is_open_loop() ? requests_->run() : train();
  } catch (const Interrupted&) {
    watcher_->stop();
    throw;
  }
  return finish(before);
}

Json Trainer::finish(const std::optional<std::string>& preview_before) {
  const std::string saved =
      fmt::format("Saved {} after {}.", recorder_.path().string(), clock_time(since_start_.seconds()));
  const std::string verdict = learning_signal_.verdict();
  if (verdict.empty()) console_.note(saved);

  Policy& policy = models_->policy();
  Json summary = {{"output_dir", recorder_.path().string()}, {"step", state_.step}};
  summary.update(latest_);
  summary["peak_memory"] = peak_memory(policy.placement());
  summary["sent_bytes"] = -ranks_.all.least(-ranks_.all.sent_bytes());
  if (preview_before)
    summary["preview"] = {{"before", *preview_before}, {"after", *preview_.show("After", policy, console_)}};
  watcher_->finish(summary, state_);
  if (!verdict.empty()) console_.note(saved + verdict);
  if (const auto url = publisher_->push_result()) summary["hub_url"] = *url;
  return summary;
}

StepContext Trainer::context() const {
  StepContext context{.steps_done = state_.step, .total_steps = steps_->total_steps()};
  // An online method scores without dropout, as it samples.
  if (!job_.is_online) context.dropout_key = RandomKey(options_.seed).with("step").with(state_.step + 1);
  return context;
}

std::vector<Completion> Trainer::sample(Examples prompts, size_t samples, const Sampling& sampling, RandomKey key,
                                        Dialogue* dialogue) {
  return models_->sample(prompts, samples, sampling, key, dialogue);
}

Scores Trainer::score(const Batch& batch, ModelId model, std::optional<RandomKey> dropout_key) {
  return models_->score(batch, model, dropout_key);
}

Metrics Trainer::forward_backward(const Batch& batch, const Objective& objective, ModelId model) {
  pending_.push_back({{batch.examples.begin(), batch.examples.end()}, batch, objective, model});
  return add_gradients(pending_.back());
}

Metrics Trainer::add_gradients(Backward& call) {
  call.batch.examples = call.examples;
  Metrics metrics = models_->engine(call.model).forward_backward(call.batch, call.objective, context().dropout_key);
  call.loss = *metrics.find("loss");
  return metrics;
}

void Trainer::step() {
  const std::vector<Engine*> engines = models_->trained_engines();
  while (true) {
    double loss = 0;
    for (const Backward& call : pending_) loss += call.loss;
    if (!std::isfinite(loss)) stop_on("loss", loss);
    gradient_norm_ = Engine::step(engines, schedule_->rate(state_.step + 1), state_.updates + 1);
    if (std::isfinite(gradient_norm_)) break;
    // In fp16 the gradients may only have overflowed.
    if (!std::ranges::all_of(engines, [](Engine* engine) { return engine->loss_scale().lower(); }))
      stop_on("gradient norm", gradient_norm_);
    for (Backward& call : pending_) add_gradients(call);
  }
  pending_.clear();
  ++state_.updates;
  state_.loss_scale = engines[0]->loss_scale().factor();
}

void Trainer::stop_on(std::string_view what, double value) const {
  constexpr size_t most_lines = 32;
  std::set<int64_t> distinct;
  for (const Backward& call : pending_) {
    for (const Example* example : call.examples) distinct.insert(example->line);
  }
  std::vector<int64_t> lines(distinct.begin(), distinct.end());
  lines.resize(std::min(lines.size(), most_lines));
  const Dataset& data = job_.data.train;
  const std::optional<Path> last = recorder_.last_checkpoint();
  throw Error(
      fmt::format("step {}: the {} is {}, so no weight was updated. The step's rows are at {}: {}{}.", state_.step + 1,
                  what, std::abs(value), data.rows.empty() ? "the given rollouts" : data.source,
                  data.origins.describe(lines), distinct.size() > most_lines ? ", ..." : ""),
      "Lower --learning_rate, or check those rows and the model's weights." +
          (last ? fmt::format(" The last checkpoint is {}.", last->string()) : ""));
}

}  // namespace burnish
