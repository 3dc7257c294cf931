#include <cmath>

#include <fmt/format.h>

#include "core/strings.h"
#include "method/online/online_method.h"
#include "serve/server.h"
#include "train/agreement.h"
#include "train/trainer.h"

namespace burnish {
namespace {

/// From a number, or from a list with one for each token of the last branch's completion.
void set_advantages(const Json& given, size_t tokens, bool takes_lists, Trajectory& rollout) {
  const std::span<const uint8_t> mask = std::span(rollout.example.is_target).last(tokens);
  const bool is_list = takes_lists && rollout.earlier_branches.empty() && given.is_array() && given.size() == tokens &&
                       std::ranges::all_of(given, &Json::is_number);
  if (!given.is_number() && !is_list) {
    throw InputError(
        fmt::format("its advantage is {}.", describe(given)),
        "Give a finite number or, for GRPO and a rollout without branches, one for each of its completion_ids.");
  }
  if (!is_list) {
    rollout.advantage = given.get<double>();
    return;
  }
  for (size_t i = 0; i < tokens; ++i) {
    if (mask[i] != 0) rollout.advantages.push_back(given[i].get<double>());
  }
}

/// Adds the requests that are about rollouts.
class RolloutLoop final : public OpenLoop {
 public:
  RolloutLoop(Trainer& trainer, OnlineMethod& method, const Job& job)
      : OpenLoop(trainer, method, job), method_(method) {}

 private:
  bool work_meanwhile() override {
    if (server_) server_->work(trainer_.context().steps_done, 5);
    return server_.has_value();
  }

  void close() override { server_.reset(); }

  Json answer_to(const Json& request) override {
    if (request.contains("serve")) return serve(request["serve"]);
    if (request.contains("take")) return take(request["take"]);
    if (request.contains("stop_serving")) {
      server_.reset();
      return {};
    }
    // The others need its memory, and may change the weights.
    if (server_ && !request.contains("log") && !request.contains("encode")) server_->release_memory();
    if (!request.contains("score") && !request.contains("step")) return OpenLoop::answer_to(request);
    if (!method_.has_rewards()) throw InputError("distillation takes no rollouts or rewards.", "Pass rows to step.");
    return request.contains("score") ? score(rollouts_of(request["score"])) : step(request);
  }

  Json generate(const Json& request, int64_t earlier_calls) override {
    // The first call of a step draws what the command would. Later ones draw anew.
    const RandomKey key = method_.sampling_key(trainer_);
    return method_.maker().answer(trainer_, request, method_.group_size(trainer_),
                                  earlier_calls == 0 ? key : key.with("again").with(earlier_calls),
                                  /*is_nested=*/false);
  }

  [[nodiscard]] std::vector<Example> examples_in(const Json& request) const override {
    if (!method_.has_rewards()) return OpenLoop::examples_in(request);
    if (!has(request, "rollouts")) throw InputError("this method takes rollouts.", "Pass what generate returns.");
    std::vector<Example> examples;
    for (int64_t number = 1; const Trajectory& rollout : rollouts_of(request["rollouts"])) {
      for (const Example* branch : rollout.branches()) examples.emplace_back(*branch).line = number;
      ++number;
    }
    return examples;
  }

  [[nodiscard]] Batch batch_of(Examples examples) const override { return method_.batch_of(examples); }

  StepResult differentiate(Examples examples) override {
    if (!method_.has_rewards()) return OpenLoop::differentiate(examples);
    throw InputError("this method's own loss is part of its step.", "Pass the rollouts to step, or give a loss.");
  }

  Json serve(const Json& settings) {
    if (server_) throw InputError("the trainer has a server already.", "Close that one first.");
    ServerOptions options{.port = 0};
    OptionTable table;
    options.declare(table);
    for (const auto& [name, value] : settings.items())
      table.apply({.name = name, .values = {value.get<std::string>()}});
    options.check();
    const ServedModel model{job_.options.model.name, trainer_.models().policy(), job_.formatter,
                            method_.maker().sampling(), method_.maker().form().template_variables};
    server_.emplace(options, std::vector{model}, trainer_.models().sampler_settings(),
                    RandomKey(job_.options.seed).with("serving"), /*records=*/true);
    return server_->base_url();
  }

  Json take(const Json& names) {
    if (!server_) throw InputError("the server is closed.", "Take its rollouts before that.");
    return from_leader(ranks_, [&] {
      Json all = Json::array();
      for (const auto& [name, trajectory, version] : server_->take_episodes(
               names.is_null() ? std::nullopt : std::optional(names.get<std::vector<std::string>>()))) {
        all.push_back(method_.maker().json_of(trajectory, version));
        if (!name.empty()) all.back()["episode"] = name;
      }
      return all;
    });
  }

  /// With its own tokens, a rollout needs no prompt in its row.
  [[nodiscard]] Example prompt_of(const Json& rollout) const {
    try {
      return method_.maker().prompt_of(rollout["row"]);
    } catch (const InputError&) {
      if (!has(rollout, "prompt_ids")) throw;
      Json row = rollout["row"];
      if (!has(row, "prompt")) row["prompt"] = "";
      Example prompt = job_.formatter.as_prompt(rollout["prompt_ids"].get<std::vector<TokenId>>());
      prompt.record = to_line(row);
      return prompt;
    }
  }

  [[nodiscard]] std::vector<Trajectory> rollouts_of(const Json& given) const {
    if (given.empty()) throw InputError("there are no rollouts.");
    std::vector<Trajectory> rollouts;
    for_items(given, "rollout", [&](const Json& one, int64_t number) {
      Example prompt = prompt_of(one);
      prompt.line = number;
      rollouts.push_back(method_.maker().trajectory_from(one, prompt, trainer_.context().steps_done));
    });
    return rollouts;
  }

  void take_advantages(const Json& request, std::vector<Trajectory>& rollouts) const {
    using Advantages = OnlineMethod::Advantages;
    if (method_.takes_advantages() == Advantages::none)
      throw InputError("this method must work out its own advantages.",
                       "Pass rewards, or use grpo, or rloo with beta 0.");
    const Json& given = request["advantages"];
    require_one_each(rollouts, given, "advantage");
    for_items(request["step"], "rollout", [&](const Json& one, int64_t number) {
      set_advantages(given[number - 1], one["completion_ids"].size(),
                     method_.takes_advantages() == Advantages::per_token, rollouts[number - 1]);
    });
    if (std::ranges::none_of(given, &Json::is_array)) return;
    for (Trajectory& rollout : rollouts) rollout.advantages.resize(rollout.target_count(), rollout.advantage);
  }

  static void require_one_each(Trajectories rollouts, const Json& given, std::string_view noun) {
    if (given.size() == rollouts.size()) return;
    throw InputError(fmt::format("there are {}, but {}.", counted(std::ssize(rollouts), "rollout"),
                                 counted(std::ssize(given), noun)),
                     fmt::format("Give one {} for each.", noun));
  }

  RewardTable rewards_of(Trajectories rollouts) {
    if (method_.rewards().empty()) {
      throw InputError("the job names no reward.",
                       "Pass rewards to step, or reward_model_path or reward_funcs to the trainer.");
    }
    return method_.rewards().score(trainer_, rollouts);
  }

  Json score(Trajectories rollouts) {
    const Tensor totals_S = rewards_of(rollouts).totals_S();
    return std::vector(totals_S.const_data_ptr<double>(), totals_S.const_data_ptr<double>() + totals_S.numel());
  }

  Json step(const Json& request) {
    std::vector<Trajectory> rollouts = rollouts_of(request["step"]);
    require_step();
    if (has_gradients()) throw InputError("a forward_backward has had no step yet.", "Call step without rollouts.");
    const bool have_advantages = has(request, "advantages");
    if (have_advantages) take_advantages(request, rollouts);
    const Json& given = request["rewards"];
    if (!given.is_null()) require_one_each(rollouts, given, "reward");
    std::vector<double> rewards;
    for (const Json& reward : given) rewards.push_back(reward.is_null() ? NAN : reward.get<double>());
    rewards.resize(rollouts.size(), NAN);
    RewardTable reward_table = given.is_null() && !have_advantages ? rewards_of(rollouts) : RewardTable::of(rewards);
    method_.supply(std::move(rollouts), std::move(reward_table), have_advantages);
    Json latest = Json::object();
    do {
      latest.update(to_json(trainer_.train_step([&] { return method_.step(trainer_, {}); })));
      trainer_.checkpoint_if_due();
    } while (method_.steps_left() > 0 && !is_at_end());
    return end_step(std::move(latest));
  }

  OnlineMethod& method_;
  std::optional<Server> server_;
};

}  // namespace

std::unique_ptr<OpenLoop> OnlineMethod::open_loop(Trainer& trainer, const Job& job) {
  return std::make_unique<RolloutLoop>(trainer, *this, job);
}

}  // namespace burnish
