// RolloutMaker's side of the Python package's Rollout.

#include <ranges>

#include <fmt/format.h>

#include "core/strings.h"
#include "method/online/rollout_maker.h"

namespace burnish {
namespace {

/// Takes a log-prob from the front of `log_probs` for each target, if it has any.
Json fields_of(const Example& branch, std::span<const double>& log_probs) {
  const int64_t start = std::ranges::find(branch.is_target, 1) - branch.is_target.begin();
  const std::span<const uint8_t> mask = std::span(branch.is_target).subspan(start);
  const std::span<const TokenId> tokens = branch.tokens;
  Json spread;
  for (const uint8_t is_drawn : mask.first(log_probs.empty() ? 0 : mask.size()))
    spread.push_back(is_drawn != 0 ? std::exchange(log_probs, log_probs.subspan(1))[0] : 0.0);
  return {{"prompt_ids", branch.side_input.empty() ? tokens.first(start) : branch.side_input.tokens},
          {"completion_ids", tokens.subspan(start)},
          {"env_mask", std::ranges::count(mask, 0) > 0 ? Json(mask) : Json()},
          {"logprobs", std::move(spread)}};
}

}  // namespace

void for_items(const Json& items, std::string_view noun, const std::function<void(const Json&, int64_t)>& work) {
  for (int64_t i = 0; i < std::ssize(items); ++i) {
    try {
      work(items[i], i + 1);
    } catch (const InputError& error) {
      throw error.at(fmt::format("{} {}", noun, i + 1));
    }
  }
}

void RolloutMaker::read_branch(const Json& branch, Trajectory& trajectory) const {
  Example& example = trajectory.example;
  if (has(branch, "prompt_ids")) {
    Example own = job_.formatter.as_prompt(branch["prompt_ids"].get<std::vector<TokenId>>());
    std::tie(example.tokens, example.is_target, example.side_input) =
        std::tie(own.tokens, own.is_target, own.side_input);
  }
  const auto completion = branch.value("completion_ids", std::vector<TokenId>());
  if (completion.empty() || std::ranges::max(completion) >= readers_[0].vocabulary)
    throw InputError("completion_ids is empty, or has an id that is not in the vocabulary.");
  for (const char* name : {"env_mask", "logprobs"}) {
    if (!has(branch, name) || branch[name].size() == completion.size()) continue;
    throw InputError(fmt::format("it has {} in completion_ids, but {} in {}.", counted(std::ssize(completion), "token"),
                                 counted(std::ssize(branch[name]), "number"), name),
                     "Give one for each token.");
  }
  for (size_t i = 0; i < completion.size(); ++i) {
    const bool is_drawn = !has(branch, "env_mask") || branch["env_mask"][i] == 1;
    example.tokens.push_back(completion[i]);
    example.is_target.push_back(is_drawn ? 1 : 0);
    if (!is_drawn || !has(branch, "logprobs")) continue;
    const Json& log_prob = branch["logprobs"][i];
    if (!log_prob.is_number() || log_prob > 1e-3)
      throw InputError(
          fmt::format("logprobs has {} for a token that the policy drew, which is no log-prob.", describe(log_prob)));
    trajectory.sampled_log_probs.push_back(log_prob.get<double>());
  }
  if (example.target_count() == 0) throw InputError("env_mask has no 1, so there is nothing to learn from.");
  const int64_t after_last_turn =
      std::ranges::find(example.is_target | std::views::reverse, 1) - example.is_target.rbegin();
  trajectory.ended = sampling().stops(std::span(completion).first(std::ssize(completion) - after_last_turn));
  Example read = example;
  read.tokens.pop_back();
  check_fits(read);
}

Trajectory RolloutMaker::trajectory_from(const Json& rollout, const Example& prompt, int64_t policy_version) const {
  std::optional<Trajectory> whole;
  const auto add = [&](const Json& branch) {
    Trajectory part{.example = prompt};
    read_branch(branch, part);
    whole ? whole->append(std::move(part)) : static_cast<void>(whole = std::move(part));
  };
  std::ranges::for_each(member(rollout, "earlier_branches"), add);
  add(rollout);
  if (!whole->earlier_branches.empty() && !prompt.side_input.empty())
    throw InputError("an encoder-decoder's rollout cannot have earlier_branches.");
  std::vector<double>& log_probs = whole->sampled_log_probs;
  if (!log_probs.empty() && std::ssize(log_probs) != whole->target_count())
    throw InputError("only some of its branches have logprobs.", "Give them for all, or for none.");
  // Scripts for TRL pass zeros where they have none.
  if (std::ranges::count(log_probs, 0.0) == std::ssize(log_probs)) log_probs.clear();
  whole->is_off_policy = !log_probs.empty() && member(rollout, "policy_version") != policy_version;
  if (has(rollout, "messages")) whole->messages = to_line(rollout["messages"]);
  if (has(rollout, "environment")) whole->environment = field<int64_t>(rollout, "environment");
  whole->text = text_of(*whole);
  return *std::move(whole);
}

Json RolloutMaker::json_of(const Trajectory& trajectory, int64_t policy_version) const {
  std::span<const double> log_probs = trajectory.sampled_log_probs;
  Json earlier = Json::array();
  for (const Example& branch : trajectory.earlier_branches) earlier.push_back(fields_of(branch, log_probs));
  Json fields = fields_of(trajectory.example, log_probs);
  fields.update({{"prompt", row_of(trajectory)["prompt"]},
                 {"completion", text_of(trajectory)},
                 {"ended", trajectory.ended},
                 {"policy_version", trajectory.is_off_policy ? Json() : Json(policy_version)}});
  if (!earlier.empty()) fields["earlier_branches"] = std::move(earlier);
  if (!trajectory.messages.empty()) fields["messages"] = Json::parse(trajectory.messages);
  if (trajectory.environment) fields["_environment"] = *trajectory.environment;
  return fields;
}

Json RolloutMaker::answer(Executor& run, const Json& request, size_t usual_samples, RandomKey key,
                          bool is_nested) const {
  if (request.contains("encode"))
    return job_.formatter.tokenizer().encode(field<std::string>(request, "encode"), Specials::without);
  const auto samples = field(request, "samples", static_cast<int64_t>(usual_samples));
  const auto longest = field(request, "longest", sampling().max_new_tokens);
  if (samples < 1) throw InputError("num_generations must be at least 1.");
  if (longest < 1 || longest > sampling().max_new_tokens ||
      (function_host_ != nullptr && !is_nested && has(request, "longest"))) {
    throw InputError(
        fmt::format("max_new_tokens must be from 1 to the job's {}, and is left to a rollout_func if there is one.",
                    sampling().max_new_tokens));
  }
  std::vector<Example> prompts;
  for_items(request["generate"], "prompt", [&](const Json& row, int64_t) { prompts.push_back(prompt_of(row)); });
  Json all = Json::array();
  if (prompts.empty()) return all;
  Sampling limited = sampling();
  limited.max_new_tokens = longest;
  for (const Trajectory& trajectory : is_nested ? draw(run, pointers_to(prompts), samples, limited, key)
                                                : sample(run, pointers_to(prompts), samples, key, longest))
    all.push_back(json_of(trajectory, run.context().steps_done));
  return all;
}

}  // namespace burnish
