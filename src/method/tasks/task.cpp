#include "method/tasks/task.h"

#include <fmt/format.h>

#include "core/strings.h"
#include "method/online/generation_kwargs.h"
#include "method/tasks/estimates.h"
#include "text/chat/channels.h"

namespace burnish {

Metrics mean_scores(std::span<const JudgedRow> rows) {
  Metrics means;
  for (const auto& [name, unused] : rows.front().scores) {
    std::vector<double> scores;
    for (const JudgedRow& row : rows) scores.push_back(row.scores.find(name).value_or(NAN));
    means.add(name, estimate_mean(scores).mean);
  }
  return means;
}

void Task::declare(OptionTable& table) {
  options_.data.declare(table);
  options_.rewards.declare(table);
  table.option("pass_at_k", pass_at_, "Also report the chance that one of this many samples passes, for each number.")
      .at_least(1)
      .at_most(1 << 16);
  table.option("pass_threshold", pass_threshold_, "The reward with which a sample passes.");
  options_.agent.declare(table);
  table.section("Sampling");
  table.option("max_new_tokens", options_.sampling.max_new_tokens, "The most tokens of a completion.")
      .alias("max_completion_length")
      .at_least(1)
      .at_most(1 << 24);
  table.option("num_generations", samples_, "The samples of each row; by default 1, or the largest pass_at_k.")
      .alias("num_return_sequences")
      .at_least(1)
      .at_most(1 << 16);
  table
      .option("temperature", temperature_,
              "Divides the logits. By default 0, which is greedy, and 1 for several samples.")
      .at_least(0);
  options_.sampling.declare(table);
  options_.stops.declare(table);
  table.option("generation_kwargs", options_.generation_settings,
               R"(Settings that override these, by the names of transformers or vLLM, as {"suppress_tokens": [7]}.)");
}

void Task::settle() {
  const double most = pass_at_.empty() ? 1 : std::ranges::max(pass_at_);
  const int64_t samples = samples_.emplace(samples_.value_or(static_cast<int64_t>(most)));
  if (std::ranges::any_of(pass_at_, [&](double k) { return k != std::trunc(k) || k > static_cast<double>(samples); }))
    throw InputError(fmt::format("pass_at_k needs whole numbers up to num_generations, which is {}.", samples),
                     "Change one of them.");
  std::ranges::sort(pass_at_);
  pass_at_.erase(std::ranges::unique(pass_at_).begin(), pass_at_.end());
  if (pass_at_.empty()) call_->warn_without_effect({"pass_threshold"}, "there is no pass_at_k");
  Sampling& sampling = options_.sampling;
  sampling.temperature = temperature_.value_or(samples > 1 ? 1 : 0);
  apply_generation_kwargs(options_.generation_settings, sampling, options_.stops);
  if (sampling.temperature > 0) return;
  if (samples > 1)
    throw InputError("num_generations is above 1, but at temperature 0 all would be the same.",
                     "Raise the temperature.");
  call_->warn_without_effect({"top_k", "top_p", "min_p"}, "temperature is 0");
}

void Task::load_code(const Invocation& call) {
  call_ = &call;
  settle();
  options_.data.form.check();
  python_ = std::make_shared<PythonHosts>(options_.rewards.python, call);
  toolbox_ = options_.load_tools(*python_, call);
}

Splits Task::load_data(const Formatter& formatter, const DataRequest& request) const {
  return load_prompt_data(options_.data, formatter, request);
}

Json Task::prepare(Job& job) {
  job_ = &job;
  const PromptForm& form = options_.data.form;
  const RewardSetup setup{
      options_.rewards, options_.sampling.max_new_tokens, job, job.task ? job.task->data : job.data, *call_, form.tools,
      options_.stops};
  check_rows_fit(setup.data, job.model_spec.config);
  rewards_ = std::make_shared<Rewards>(setup, *python_, form.has_environment ? toolbox_.get() : nullptr);
  maker_ = std::make_shared<RolloutMaker>(options_, job, *python_, toolbox_.get());
  return {{"method", "task"}};
}

JudgedRow Task::judged(Trajectories all, const RewardTable& rewards, int64_t first) const {
  const int64_t count = samples_.value_or(1);
  const Tensor totals_S = rewards.totals_S().narrow(0, first, count);
  JudgedRow row{all[first].example.line, row_of(all[first]), {{"reward", totals_S.nanmean().item<double>()}}};
  for (int64_t kind = 0; const std::string& name : rewards.names)
    row.scores.add(fmt::format("rewards/{}/mean", name),
                   rewards.rewards_SX.select(1, kind++).narrow(0, first, count).nanmean().item<double>());
  for (const double k : pass_at_) {
    const auto passed = totals_S.ge(pass_threshold_).sum().item<int64_t>();
    row.scores.add(fmt::format("pass@{}", k),
                   std::isnan(row.score()) ? NAN : pass_at(static_cast<int64_t>(k), passed, count));
  }
  for (int64_t index = first; const Trajectory& rollout : all.subspan(first, count)) {
    const bool has_ended = rollout.ended && !rollout.tool_use.lacked_room;
    Json sample = {{"completion", chat::readable_reply(job_->formatter.tokenizer(),
                                                       maker_->sampling().without_stop(rollout.answer()))},
                   {"ended", has_ended}};
    if (!rollout.messages.empty()) sample["messages"] = messages_of(rollout);
    sample.update(rewards.fields_of(index++));
    row.samples.push_back(std::move(sample));
    row.scores.add("length", static_cast<double>(rollout.target_count()) / static_cast<double>(count));
    row.scores.add("clipped_ratio", has_ended ? 0 : 1 / static_cast<double>(count));
  }
  return row;
}

std::vector<JudgedRow> Task::judge(Executor& run, Examples prompts) const {
  const int64_t samples = samples_.value_or(1);
  // Enough to keep the sampler's batch full, and few enough for each rollout to have an environment.
  const size_t most = std::max<int64_t>((options_.data.form.has_environment ? 64 : 512) / samples, 1);
  const RandomKey key = RandomKey(job_->options.seed).with("task");
  std::vector<JudgedRow> rows;
  for (size_t first = 0; first < prompts.size(); first += most) {
    const bool is_real = !run.context().is_dry_run;
    if (is_real)
      call_->console.status(fmt::format("Answering row {} of {}", with_commas(static_cast<int64_t>(first) + 1),
                                        with_commas(std::ssize(prompts))));
    const std::vector<Trajectory> rollouts =
        maker_->sample(run, prompts.subspan(first, std::min(most, prompts.size() - first)), samples, key.with(first));
    const RewardTable rewards = rewards_->score(run, rollouts);
    if (!is_real) continue;
    if (toolbox_) toolbox_->release();
    for (int64_t i = 0; i < std::ssize(rollouts); i += samples) rows.push_back(judged(rollouts, rewards, i));
    call_->console.status("");
  }
  return rows;
}

StepResult Task::step(Executor& run, Examples prompts) {
  const std::vector<JudgedRow> rows = judge(run, prompts);
  StepResult result;
  for (const auto& [name, mean] : rows.empty() ? Metrics() : mean_scores(rows))
    result.metrics.add("task_" + name, mean);
  return result;
}

}  // namespace burnish
