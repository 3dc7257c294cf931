#include "method/online/online_method.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/strings.h"
#include "objective/statistics.h"

namespace burnish {
namespace {

constexpr const char* state_file_name = "burnish_method.json";

Metrics length_metrics(Rollouts rollouts) {
  std::vector<double> all;
  std::vector<double> ended;
  for (const Rollout& rollout : rollouts) {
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
std::string idle_cause_of(Rollouts rollouts, const Tensor& totals_S, size_t group_size) {
  const Tensor groups_GC = totals_S.view({-1, static_cast<int64_t>(group_size > 1 ? group_size : rollouts.size())});
  const Tensor gaps_GC = (groups_GC - groups_GC.nanmean(1, /*keepdim=*/true)).abs();
  if (rollouts.size() == 1 || gaps_GC.gt(1e-8).any().item<bool>()) return "";
  const std::string alike = totals_S.isnan().all().item<bool>()
                                ? "Every reward was None"
                                : fmt::format("All completions{} got the same reward, {:.4g} on average",
                                              group_size > 1 ? " of a prompt" : "", totals_S.nanmean().item<double>());
  if (std::ranges::none_of(rollouts, &Rollout::ended))
    return alike + ", and all were cut off. Raise max_completion_length, or check that the model can stop.";
  return alike + ". Check the reward against completions.jsonl, and that the task is neither too hard nor too easy.";
}

void check_groups(Rollouts rollouts, size_t size) {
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

OnlineMethod::OnlineMethod(const OnlineOptions& options, Job& job, bool needs_reference, size_t group_size,
                           size_t evaluation_group_size)
    : options_(options),
      job_(job),
      key_(job.options.seed),
      sampling_(options.sampling),
      group_size_(group_size),
      evaluation_group_size_(evaluation_group_size),
      rewards_(options.rewards, options.sampling.max_new_tokens, job),
      leads_(job.call.world.all().rank() == 0) {
  if (!job.assumed) options.stops.apply(job.model_spec, job.formatter, sampling_);
  sampling_.max_length = options.data.max_length;
  fit_into(job.model_spec.config);
  if (needs_reference) {
    reference = std::make_unique<Reference>(options.reference, job, ReferenceInputs());
    fit_into(reference->model_spec().config);
  } else {
    job.call.warn_without_effect({"ref_model_name_or_path", "ref_model_revision"}, "beta is 0");
  }
}

void OnlineMethod::fit_into(const DecoderConfig& config) {
  readers_.push_back(config);
  // The last token is never read.
  if (const auto limit = config.position_limit())
    sampling_.max_length = std::min(sampling_.max_length.value_or(*limit + 1), *limit + 1);
}

void OnlineMethod::list_calls(Examples prompts, DryRun& dry_run) const {
  const size_t samples = dry_run.learns() ? group_size_ : evaluation_group_size_;
  const double times = dry_run.learns() ? 1 / static_cast<double>(steps_per_batch_) : 1;
  dry_run.sample(prompts, samples, sampling_, times);
  // Each completion is as long as it may be, and like no other.
  std::vector<Example> made;
  for (size_t i = 0; i < prompts.size() * samples; ++i) {
    const Example& prompt = *prompts[i / samples];
    Example& rollout =
        made.emplace_back(Example{.tokens = prompt.tokens, .is_target = prompt.is_target, .source = prompt.source});
    rollout.tokens.resize(prompt.length() + most_new_tokens(prompt, sampling_, std::nullopt), static_cast<TokenId>(i));
    rollout.is_target.resize(rollout.tokens.size(), 1);
  }
  const Examples rollouts = dry_run.keep(std::move(made));
  for (const ModelSpec* model : rewards_.models())
    dry_run.score(*model, {.examples = rollouts, .scored = Scored::last_token, .by_prompt = true}, times);
  if (reference) dry_run.score(reference->model_spec(), batch_of(rollouts), times);
  list_study_calls(rollouts, dry_run);
}

StepResult OnlineMethod::learn(const StepContext& context) {
  stand_at(context.step - 1, context.total_steps);
  if (steps_left_ == 0) {
    std::vector<Rollout> rollouts =
        roll_out(context.engine, context.examples, group_size_, key_after(context.step - 1));
    const RewardTable reward_table = rewards_.judge(rollouts, context_);
    accept(context.engine, std::move(rollouts), reward_table);
  }
  StepResult result = std::exchange(news_, {});
  result.metrics = with_logged(study(context, steps_per_batch_ - steps_left_), result.metrics);
  result.idle_cause = idle_cause_;
  --steps_left_;
  ++context_.steps_done;
  return result;
}

Metrics OnlineMethod::evaluate(Engine& engine, const Dataset& rows) {
  // Each evaluation has the same draws, so that what differs between two is the policy.
  const std::vector<Example> prompts = examples_of(rows);
  std::vector<Rollout> rollouts =
      roll_out(engine, pointers_to(prompts), evaluation_group_size_, key_.with("evaluation"));
  const RewardTable reward_table = rewards_.judge(rollouts, context_);
  const Metrics metrics = reward_table.metrics() + length_metrics(rollouts);
  return with_logged(assess(engine, std::move(rollouts), reward_table) + metrics, reward_table.logged);
}

Example OnlineMethod::prompt_of(const Json& row) const {
  Example prompt = make_prompt(row, options_.data.form, job_.formatter);
  options_.data.shorten(prompt);
  if (!options_.data.fits(prompt)) {
    throw InputError(fmt::format("it leaves no room for a completion within max_length {}.", *options_.data.max_length),
                     "Raise max_length, or set max_prompt_length.");
  }
  for (const DecoderConfig& config : readers_) config.check_fits(prompt);
  return prompt;
}

std::vector<Rollout> OnlineMethod::roll_out(Engine& engine, Examples prompts, size_t samples, RandomKey key) {
  const auto on_retry = [this] {
    if (++sampler_halvings_ > 1) return;
    job_.call.console.warn(
        "a rank ran out of memory, so fewer sequences are sampled at a time from now on. The result is the same.");
  };
  // The KV cache takes the memory that activations do in training.
  const SamplerLimits limits{engine.free_bytes(), engine.micro_batch_tokens(), sampler_halvings_};
  std::vector<Rollout> rollouts;
  for (Completion& completion : complete(engine.policy(), prompts, sampling_, key,
                                         {.samples = samples, .limits = limits, .on_retry = on_retry})) {
    // Under LongRoPE, a token may be drawn in a short sequence, and scored in a long one.
    if (!job_.options.runtime.samples_as_it_scores() || engine.policy().config().short_context())
      completion.log_probs.clear();
    rollouts.push_back(make_rollout(*prompts[rollouts.size() / samples], std::move(completion)));
  }
  return rollouts;
}

Rollout OnlineMethod::make_rollout(Example prompt, Completion completion) const {
  prompt.tokens.insert(prompt.tokens.end(), completion.tokens.begin(), completion.tokens.end());
  prompt.is_target.resize(prompt.tokens.size(), 1);
  return {std::move(prompt),
          job_.formatter.tokenizer().decode(sampling_.without_stop(completion.tokens), Specials::without),
          completion.ended, std::move(completion.log_probs)};
}

Rollout OnlineMethod::adopt(Example prompt, const std::vector<TokenId>& completion) const {
  if (completion.empty() || std::ranges::min(completion) < 0 ||
      std::ranges::max(completion) >= readers_[0].vocabulary) {
    throw InputError("completion_ids is empty, or has an id that is not in the vocabulary.");
  }
  Rollout rollout = make_rollout(std::move(prompt), {.tokens = completion, .ended = sampling_.stops(completion)});
  Example read = rollout.example;
  read.tokens.pop_back();
  for (const DecoderConfig& config : readers_) config.check_fits(read);
  return rollout;
}

void OnlineMethod::accept(Engine& engine, std::vector<Rollout> rollouts, const RewardTable& reward_table) {
  check_groups(rollouts, group_size_);
  if (reward_table.totals_S().isnan().any().item<bool>() && !std::exchange(has_warned_of_no_reward_, true)) {
    job_.call.console.warn(
        "every reward is None for some completions. They count as neither better nor worse than the others.");
  }
  const int64_t count = std::ssize(rollouts);
  const int64_t logged = options_.logs_all ? count : std::min(count, options_.samples_shown.value_or(4));
  samples_.clear();
  for (int64_t i = 0; i < logged; ++i) {
    const int64_t index = i * count / logged;
    const Rollout& rollout = rollouts[index];
    samples_.push_back(
        {{"prompt", rollout.row()["prompt"]}, {"completion", rollout.text}, {"completion_ids", rollout.completion()}});
    samples_.back().update(reward_table.fields_of(index));
  }
  idle_cause_ = idle_cause_of(rollouts, reward_table.totals_S(), group_size_);
  news_ = {reward_table.metrics() + length_metrics(rollouts)};
  for (const Rollout& rollout : rollouts) news_.tokens += rollout.example.total_length();
  news_.metrics = with_logged(prepare(engine, std::move(rollouts), reward_table) + news_.metrics, reward_table.logged);
  episodes_ += count;
  steps_left_ = steps_per_batch_;
}

std::vector<Json> OnlineMethod::take_samples() {
  const size_t shown = options_.logs_all ? std::min<size_t>(samples_.size(), options_.samples_shown.value_or(4)) : 0;
  for (size_t i = 0; i < shown; ++i) {
    const Json& sample = samples_[i * samples_.size() / shown];
    const Json& prompt =
        sample["prompt"].is_string() ? sample["prompt"] : sample["prompt"].back().value("content", Json());
    job_.call.console.note(fmt::format("> {}\n{}\n  reward {}\n",
                                       prompt.is_string() ? prompt.get<std::string>() : to_line(prompt),
                                       sample["completion"].get<std::string>(), to_line(sample["reward"])));
  }
  return std::exchange(samples_, {});
}

void OnlineMethod::watch_divergence(double mean) {
  constexpr int64_t patience = 3;
  constexpr double rounding = 1e-5;
  if (!sampling_.distorts() || negative_batches_ == patience) return;
  negative_batches_ = mean < -rounding ? negative_batches_ + 1 : 0;
  if (negative_batches_ < patience) return;
  job_.call.console.warn(
      fmt::format("the mean KL from the reference has been negative for {} batches. Rollouts are drawn under top_k, "
                  "top_p, min_p, min_new_tokens or "
                  "repetition_penalty but scored without, and the policy can earn a reward from that gap.\nSample by "
                  "temperature alone.",
                  patience));
}

void OnlineMethod::save(const Path& folder, bool resumable) const {
  if (!resumable || !leads_) return;
  const Json saved = {
      {"episodes", episodes_}, {"steps_left", steps_left_}, {"unlogged", samples_}, {"method", state()}};
  write_file(folder / state_file_name, to_line(saved) + "\n");
}

void OnlineMethod::restore(const Path& checkpoint) {
  const Path path = checkpoint / state_file_name;
  const Json saved = read_json_object(path);
  try {
    episodes_ = saved.at("episodes");
    steps_left_ = saved.at("steps_left");
    samples_ = saved.value("unlogged", Json::array()).get<std::vector<Json>>();
    restore_state(saved.at("method"));
  } catch (const Json::exception&) {
    throw InputError(fmt::format("{}: is damaged.", path.string()), "Resume from another checkpoint.");
  }
}

}  // namespace burnish
