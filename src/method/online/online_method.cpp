#include "method/online/online_method.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "method/agents/tool_loop.h"
#include "objective/statistics.h"
#include "text/chat/channels.h"

namespace burnish {
namespace {

Metrics lengths_of(Trajectories rollouts) {
  std::vector<double> all;
  std::vector<double> ended;
  for (const Trajectory& rollout : rollouts) {
    all.push_back(static_cast<double>(rollout.target_count()));
    if (rollout.ended) ended.push_back(all.back());
  }
  const auto summary = [](const std::vector<double>& lengths, const char* noun) {
    const Tensor x = lengths.empty() ? at::zeros({1}) : at::tensor(lengths, at::kDouble);
    return Metrics{{fmt::format("completions/mean_{}", noun), average(x)},
                   {fmt::format("completions/min_{}", noun), x.min().item<double>()},
                   {fmt::format("completions/max_{}", noun), x.max().item<double>()}};
  };
  const double clipped = 1 - static_cast<double>(ended.size()) / static_cast<double>(all.size());
  return summary(all, "length") + Metrics{{"completions/clipped_ratio", clipped}} + summary(ended, "terminated_length");
}

/// What a reward function logs must not change a metric that has the same name.
Metrics with_logged(Metrics metrics, const Metrics& logged) {
  constexpr std::array loop_names = {"step",          "epoch",      "episode",  "grad_norm",
                                     "learning_rate", "num_tokens", "step_time"};
  for (const auto& [name, value] : logged) {
    metrics.add(metrics.find(name) || std::ranges::count(loop_names, name) > 0 ? "logged/" + name : name, value);
  }
  return metrics;
}

/// A rollout teaches by how its reward differs from those of its group, or of its batch where there are no groups.
std::string idle_cause_of(Trajectories rollouts, const Tensor& totals_S, size_t group_size) {
  const Tensor groups_GC = totals_S.view({-1, static_cast<int64_t>(group_size > 1 ? group_size : rollouts.size())});
  const Tensor gaps_GC = (groups_GC - groups_GC.nanmean(1, /*keepdim=*/true)).abs();
  if (rollouts.size() == 1 || gaps_GC.gt(1e-8).any().item<bool>()) return "";
  const std::string alike = totals_S.isnan().all().item<bool>()
                                ? "Every reward was None"
                                : fmt::format("All completions{} got the same reward, {:.4g} on average",
                                              group_size > 1 ? " of a prompt" : "", totals_S.nanmean().item<double>());
  if (std::ranges::none_of(rollouts, &Trajectory::ended))
    return alike + ", and all were cut off. Raise max_completion_length, or check that the model can stop.";
  return alike + ". Check the reward against completions.jsonl, and that the task is neither too hard nor too easy.";
}

void check_groups(Trajectories rollouts, size_t size) {
  const auto first_of = [&](size_t i) -> const Example& { return rollouts[i / size * size].example; };
  bool whole = !rollouts.empty() && rollouts.size() % size == 0;
  for (size_t i = 0; whole && i < rollouts.size(); ++i) whole = rollouts[i].example.record == first_of(i).record;
  if (whole) return;
  throw InputError(rollouts.empty() ? "there are no rollouts."
                                    : fmt::format("the {} are not groups of num_generations, {}, with one row each.",
                                                  counted(std::ssize(rollouts), "rollout"), size),
                   "Pass them as generate returned them, or leave out whole groups.");
}

}  // namespace

Method::Traits OnlineMethod::online_traits(double learning_rate, const char* main_metric) {
  return {.learning_rate = learning_rate,
          .disable_dropout = true,
          .takes_encoder = true,
          .is_online = true,
          .main_metric = main_metric};
}

Method::RowSource OnlineMethod::row_source() const {
  const PromptDataOptions& data = online_.data;
  const int64_t beside =
      data.max_length ? std::max(*data.max_length - online_.sampling.max_new_tokens, *data.max_length / 2) : 512;
  return {data.splits, data.max_prompt_length.value_or(beside)};
}

void OnlineMethod::load_code(const Invocation& call) {
  python_ = std::make_shared<PythonHosts>(online_.rewards.python, call);
  toolbox_ = online_.load_tools(*python_, call);
}

Splits OnlineMethod::load_data(const Formatter& formatter, const DataRequest& request) const {
  const PromptDataOptions& data = online_.data;
  if (!data.form.has_environment || data.splits.names_rows()) return load_prompt_data(data, formatter, request);
  if (request.need == Need::evaluation || request.need == Need::both || !data.splits.eval_dataset_name.empty())
    throw InputError("an evaluation needs rows, but there is no dataset_name.",
                     "Name a data set, or leave evaluation off.");
  // One empty row stands for all.
  return {{.source = "the environment", .rows = Rows({Row{make_prompt(Json::object(), data.form, formatter)}})}};
}

void OnlineMethod::prepare_sampling(Job& job) {
  job_ = &job;
  maker_ = std::make_shared<RolloutMaker>(online_, job, *python_, toolbox_.get());
}

void OnlineMethod::prepare_rollouts(Job& job, bool needs_reference, int64_t group_size, int64_t evaluation_group_size) {
  group_size_ = group_size;
  evaluation_group_size_ = evaluation_group_size;
  rewards_ = std::make_shared<Rewards>(RewardSetup{online_.rewards, online_.sampling.max_new_tokens, job, job.data,
                                                   job.call, online_.data.form.tools, online_.stops},
                                       *python_, online_.data.form.has_environment ? toolbox_.get() : nullptr);
  prepare_sampling(job);
  if (python_->caller_runs() && job.options.max_restarts > 0)
    throw InputError("max_restarts does not go with functions that run in the caller.", "Name them as FILE.py:NAME.");
  if (needs_reference) {
    reference_ = add_reference(online_.reference, job);
    fit_into(job.reference()->spec.config);
  } else {
    job.call.warn_without_effect({"ref_model_name_or_path", "ref_model_revision", "sync_ref_model",
                                  "ref_model_mixup_alpha", "ref_model_sync_steps"},
                                 "beta is 0");
  }
}

RandomKey OnlineMethod::sampling_key(const Executor& run) const {
  const RandomKey key(job_->options.seed);
  const StepContext context = run.context();
  // Each evaluation has the same draws, so that what differs between two is the policy.
  return context.trains ? key.with("rollouts").with(context.steps_done + 1) : key.with("evaluation");
}

void OnlineMethod::supply(std::vector<Trajectory> trajectories, RewardTable rewards, bool have_advantages) {
  if (!have_advantages) check_groups(trajectories, group_size_);
  trajectories_ = std::move(trajectories);
  new_rewards_ = std::move(rewards);
  have_advantages_ = have_advantages;
  steps_left_ = 0;
  if (toolbox_) toolbox_->release();
}

void OnlineMethod::sample_and_score(Executor& run, Examples prompts, RandomKey key) {
  std::vector<Trajectory> more = maker_->sample(run, prompts, group_size(run), key);
  const RewardTable rewards = rewards_->score(run, more);
  if (toolbox_) toolbox_->release();
  new_rewards_ ? new_rewards_->append(rewards) : static_cast<void>(new_rewards_ = rewards);
  std::ranges::move(more, std::back_inserter(trajectories_));
}

/// DAPO's dynamic sampling (Yu et al., 2025).
double OnlineMethod::resample(Executor& run, int64_t times) {
  const Dataset& data = job_->data.train;
  const int64_t count = std::ssize(trajectories_);
  std::vector<int64_t> kept(count);
  std::iota(kept.begin(), kept.end(), 0);
  for (int64_t time = 0; time < times; ++time) {
    const Tensor groups_GC =
        new_rewards_->totals_S().index_select(0, at::tensor(kept, at::kLong)).view({-1, group_size_});
    const Tensor differs_G = (groups_GC - groups_GC.nanmean(1, /*keepdim=*/true)).abs().gt(1e-8).any(1);
    const RandomKey key = sampling_key(run).with("resampling").with(time);
    std::vector<int64_t> rows;
    for (int64_t group = 0; group < differs_G.size(0); ++group) {
      if (differs_G[group].item<bool>()) continue;
      std::iota(kept.begin() + group * group_size_, kept.begin() + (group + 1) * group_size_,
                std::ssize(trajectories_) + std::ssize(rows) * group_size_);
      rows.push_back(static_cast<int64_t>(key.with("rows").bits(group) % data.rows.size()));
    }
    if (rows.empty()) break;
    sample_and_score(run, pointers_to(examples_of(data, rows)), key);
  }
  new_rewards_->keep(kept);
  std::vector<Trajectory> all = std::exchange(trajectories_, {});
  for (const int64_t index : kept) trajectories_.push_back(std::move(all[index]));
  return static_cast<double>(std::ranges::count_if(kept, [&](int64_t index) { return index >= count; })) /
         static_cast<double>(count);
}

const RewardTable& OnlineMethod::roll_out(Executor& run, Examples prompts, int64_t resamplings) {
  if (!new_rewards_) {
    const StepContext context = run.context();
    const bool has_environment = online_.data.form.has_environment;
    std::vector<const Example*> all(prompts.begin(), prompts.end());
    if (has_environment && !online_.data.splits.names_rows()) all.resize(prompts_per_batch_, all[0]);
    // An evaluation uses no more environments at once than a step does.
    const size_t most = has_environment && !context.trains && !context.is_dry_run ? prompts_per_batch_ : all.size();
    trajectories_.clear();
    for (size_t first = 0; first < all.size(); first += most) {
      sample_and_score(run, Examples(all).subspan(first, std::min(most, all.size() - first)),
                       first == 0 ? sampling_key(run) : sampling_key(run).with("from").with(first));
    }
    if (resamplings > 0 && context.trains && !context.is_dry_run)
      of_sampling_.add("frac_resampled", resample(run, resamplings));
    if (toolbox_) of_sampling_ += tool_metrics(trajectories_);
  }
  if (const StepContext context = run.context(); context.trains && !context.is_dry_run) note_rollouts();
  episodes_ += std::ssize(trajectories_);
  steps_left_ = steps_per_batch_;
  return *new_rewards_;
}

/// Keeps some for the log of completions, and finds out whether they can teach anything.
void OnlineMethod::note_rollouts() {
  note_completions();
  idle_cause_.clear();
  if (have_advantages_) return;
  const Tensor totals_S = new_rewards_->totals_S();
  if (totals_S.isnan().any().item<bool>() && !std::exchange(has_warned_of_no_reward_, true)) {
    job_->call.console.warn(
        "every reward is None for some completions. They count as neither better nor worse than the others.");
  }
  idle_cause_ = idle_cause_of(trajectories_, totals_S, group_size_);
}

void OnlineMethod::note_completions() {
  const int64_t count = std::ssize(trajectories_);
  const int64_t logged = online_.logs_all ? count : std::min(count, online_.samples_shown.value_or(4));
  samples_.clear();
  for (int64_t i = 0; i < logged; ++i) {
    const int64_t index = i * count / logged;
    const Trajectory& trajectory = trajectories_[index];
    samples_.push_back({{"prompt", row_of(trajectory)["prompt"]},
                        {"completion", chat::readable_reply(job_->formatter.tokenizer(),
                                                            maker_->sampling().without_stop(trajectory.answer()))},
                        {"completion_ids", trajectory.completion()}});
    if (!trajectory.messages.empty()) samples_.back()["messages"] = messages_of(trajectory);
    if (new_rewards_) samples_.back().update(new_rewards_->fields_of(index));
  }
}

Metrics OnlineMethod::length_metrics() const { return lengths_of(trajectories_); }

Scores OnlineMethod::score(Executor& run, ModelId model) const {
  return by_trajectory(run.score(batch_of(examples_of(trajectories_)), model), trajectories_);
}

void OnlineMethod::set_log_probs(PerToken field, const Scores& scores) {
  set_column(trajectories_, field, scores[Score::log_prob], scores.lengths_S());
}

void OnlineMethod::score_with_reference(Executor& run) {
  set_log_probs(&Trajectory::reference_log_probs, score(run, *reference_));
  constexpr int64_t patience = 3;
  constexpr double rounding = 1e-5;
  if (!run.context().trains || !online_.sampling.distorts() || negative_batches_ == patience) return;
  negative_batches_ = average(log_ratios_N(trajectories_)) < -rounding ? negative_batches_ + 1 : 0;
  if (negative_batches_ < patience) return;
  job_->call.console.warn(
      fmt::format("the mean KL from the reference has been negative for {} batches. Rollouts are drawn under top_k, "
                  "top_p, min_p, min_new_tokens or repetition_penalty but scored without, and the policy can earn a "
                  "reward from that gap.\nSample by temperature alone.",
                  patience));
}

std::vector<Trajectory> OnlineMethod::mini_batch(const Executor& run, int64_t index, int64_t parts,
                                                 std::optional<RandomKey> key) const {
  const int64_t count = std::ssize(trajectories_);
  // A plan puts the longest prompts first, so no part could cost more than this one.
  if (run.context().is_dry_run) return {trajectories_.begin(), trajectories_.begin() + (count + parts - 1) / parts};
  const std::vector<int64_t> order = key ? key->permutation(count) : std::vector<int64_t>();
  std::vector<Trajectory> part;
  for (int64_t i = count * index / parts; i < count * (index + 1) / parts; ++i)
    part.push_back(trajectories_[key ? order[i] : i]);
  return part;
}

Metrics OnlineMethod::forward_backward(Executor& run, Trajectories part, const Objective& objective, ModelId model) {
  Metrics metrics = run.forward_backward(batch_of(examples_of(part)), over_branches(objective, part), model);
  const double weight = metrics.find("sampling/importance_sampling_ratio/mean").value_or(1);
  if (weight < 0.1 && !std::exchange(has_warned_of_weights_, true)) {
    job_->call.console.warn(fmt::format(
        "the rollouts' mean importance weight is {:.2g}, so they teach little.\nTheir logprobs must be from a policy "
        "close to this one, at temperature {}. Or use importance_sampling_mode token_truncate.",
        weight, online_.sampling.temperature));
  }
  return metrics;
}

StepResult OnlineMethod::end_step(const Metrics& metrics) {
  --steps_left_;
  StepResult result{.metrics = metrics, .idle_cause = idle_cause_};
  if (const std::optional<RewardTable> rewards = std::exchange(new_rewards_, {})) {
    result.metrics =
        with_logged(metrics + rewards->metrics() + length_metrics() + std::exchange(of_sampling_, {}), rewards->logged);
    for (const Trajectory& trajectory : trajectories_) {
      // As TRL counts them: without the results of tools.
      const auto& is_target = trajectory.branches().front()->is_target;
      result.tokens += std::ranges::find(is_target, 1) - is_target.begin() + trajectory.target_count();
    }
  }
  return result;
}

std::vector<Json> OnlineMethod::take_samples() {
  const size_t shown = online_.logs_all ? std::min<size_t>(samples_.size(), online_.samples_shown.value_or(4)) : 0;
  for (size_t i = 0; i < shown; ++i) {
    const Json& sample = samples_[i * samples_.size() / shown];
    const Json& prompt =
        sample["prompt"].is_string() ? sample["prompt"] : sample["prompt"].back().value("content", Json());
    const std::string reward = sample.contains("reward") ? fmt::format("  reward {}\n", to_line(sample["reward"])) : "";
    job_->call.console.note(fmt::format("> {}\n{}\n{}",
                                        prompt.is_string() ? prompt.get<std::string>() : to_line(prompt),
                                        sample["completion"].get<std::string>(), reward));
  }
  return std::exchange(samples_, {});
}

Json OnlineMethod::state() const {
  return {{"episodes", episodes_}, {"steps_left", steps_left_}, {"unlogged", samples_}};
}

void OnlineMethod::restore(const Json& saved) {
  episodes_ = saved.at("episodes");
  steps_left_ = saved.at("steps_left");
  samples_ = saved.value("unlogged", Json::array()).get<std::vector<Json>>();
}

}  // namespace burnish
