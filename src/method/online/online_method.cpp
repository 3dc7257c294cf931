#include "method/online/online_method.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "objective/statistics.h"
#include "text/chat/channels.h"

namespace burnish {
namespace {

Metrics lengths_of(Trajectories rollouts) {
  std::vector<double> all;
  std::vector<double> ended;
  for (const Trajectory& rollout : rollouts) {
    all.push_back(static_cast<double>(rollout.completion().size()));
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

Trajectory continued(Example prompt, const Completion& completion) {
  prompt.tokens.insert(prompt.tokens.end(), completion.tokens.begin(), completion.tokens.end());
  prompt.is_target.resize(prompt.tokens.size(), 1);
  return {.example = std::move(prompt), .ended = completion.ended};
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

void OnlineMethod::prepare_sampling(Job& job) {
  job_ = &job;
  if (!job.assumed) online_.stops.apply(job.model_spec, job.formatter, online_.sampling);
  online_.sampling.max_length = online_.data.max_length;
  fit_into(job.model_spec.config);
}

void OnlineMethod::prepare_rollouts(Job& job, bool needs_reference, int64_t group_size, int64_t evaluation_group_size) {
  group_size_ = group_size;
  evaluation_group_size_ = evaluation_group_size;
  rewards_ = std::make_shared<Rewards>(online_.rewards, online_.sampling.max_new_tokens, job);
  prepare_sampling(job);
  if (needs_reference) {
    reference_ = add_reference(online_.reference, job);
    fit_into(job.reference()->spec.config);
  } else {
    job.call.warn_without_effect({"ref_model_name_or_path", "ref_model_revision"}, "beta is 0");
  }
}

void OnlineMethod::fit_into(const DecoderConfig& config) {
  readers_.push_back(config);
  std::optional<int64_t>& max_length = online_.sampling.max_length;
  // The last token is never read.
  if (const auto limit = config.position_limit()) max_length = std::min(max_length.value_or(*limit + 1), *limit + 1);
}

Example OnlineMethod::prompt_of(const Json& row) const {
  Example prompt = make_prompt(row, online_.data.form, job_->formatter);
  online_.data.shorten(prompt);
  if (!online_.data.fits(prompt)) {
    throw InputError(fmt::format("it leaves no room for a completion within max_length {}.", *online_.data.max_length),
                     "Raise max_length, or set max_prompt_length.");
  }
  for (const DecoderConfig& config : readers_) config.check_fits(prompt);
  return prompt;
}

RandomKey OnlineMethod::sampling_key(const Executor& run) const {
  const RandomKey key(job_->options.seed);
  const StepContext context = run.context();
  // Each evaluation has the same draws, so that what differs between two is the policy.
  return context.trains ? key.with("rollouts").with(context.steps_done + 1) : key.with("evaluation");
}

std::vector<Trajectory> OnlineMethod::sample(Executor& run, Examples prompts, size_t samples, RandomKey key) const {
  // Under LongRoPE, a token may be drawn in a short sequence, and scored in a long one.
  const bool are_as_scored = job_->options.runtime.samples_as_it_scores() && !readers_[0].short_context();
  std::vector<Trajectory> all;
  for (const Completion& completion : run.sample(prompts, samples, online_.sampling, key)) {
    Trajectory& trajectory = all.emplace_back(continued(*prompts[all.size() / samples], completion));
    if (are_as_scored) trajectory.log_probs.assign(completion.log_probs.begin(), completion.log_probs.end());
    if (!run.context().is_dry_run) trajectory.text = text_of(trajectory);
  }
  return all;
}

std::string OnlineMethod::text_of(const Trajectory& trajectory) const {
  return job_->formatter.tokenizer().decode(online_.sampling.without_stop(trajectory.completion()), Specials::without);
}

Trajectory OnlineMethod::trajectory_of(Example prompt, const std::vector<TokenId>& completion) const {
  if (completion.empty() || std::ranges::min(completion) < 0 ||
      std::ranges::max(completion) >= readers_[0].vocabulary) {
    throw InputError("completion_ids is empty, or has an id that is not in the vocabulary.");
  }
  Trajectory trajectory =
      continued(std::move(prompt), {.tokens = completion, .ended = online_.sampling.stops(completion)});
  trajectory.text = text_of(trajectory);
  Example read = trajectory.example;
  read.tokens.pop_back();
  for (const DecoderConfig& config : readers_) config.check_fits(read);
  return trajectory;
}

void OnlineMethod::supply(std::vector<Trajectory> trajectories, RewardTable rewards) {
  check_groups(trajectories, group_size_);
  trajectories_ = std::move(trajectories);
  new_rewards_ = std::move(rewards);
  steps_left_ = 0;
}

const RewardTable& OnlineMethod::roll_out(Executor& run, Examples prompts) {
  if (!new_rewards_) {
    trajectories_ = sample(run, prompts, group_size(run), sampling_key(run));
    new_rewards_ = rewards_->score(run, trajectories_);
  }
  if (const StepContext context = run.context(); context.trains && !context.is_dry_run) note_rollouts();
  episodes_ += std::ssize(trajectories_);
  steps_left_ = steps_per_batch_;
  return *new_rewards_;
}

/// Keeps some for the log of completions, and finds out whether they can teach anything.
void OnlineMethod::note_rollouts() {
  const Tensor totals_S = new_rewards_->totals_S();
  if (totals_S.isnan().any().item<bool>() && !std::exchange(has_warned_of_no_reward_, true)) {
    job_->call.console.warn(
        "every reward is None for some completions. They count as neither better nor worse than the others.");
  }
  note_completions();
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
                                                            online_.sampling.without_stop(trajectory.completion()))},
                        {"completion_ids", trajectory.completion()}});
    if (new_rewards_) samples_.back().update(new_rewards_->fields_of(index));
  }
}

Metrics OnlineMethod::length_metrics() const { return lengths_of(trajectories_); }

Scores OnlineMethod::score(Executor& run, ModelId model) const {
  return run.score(batch_of(examples_of(trajectories_)), model);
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

Metrics OnlineMethod::forward_backward(Executor& run, Trajectories part, const Objective& objective,
                                       ModelId model) const {
  return run.forward_backward(batch_of(examples_of(part)), objective, model);
}

StepResult OnlineMethod::end_step(const Metrics& metrics) {
  --steps_left_;
  StepResult result{.metrics = metrics, .idle_cause = idle_cause_};
  if (const std::optional<RewardTable> rewards = std::exchange(new_rewards_, {})) {
    result.metrics = with_logged(metrics + rewards->metrics() + length_metrics(), rewards->logged);
    for (const Trajectory& trajectory : trajectories_) result.tokens += trajectory.example.total_length();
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
