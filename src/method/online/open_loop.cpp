#include <cmath>
#include <set>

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

/// Serves the Python package's Trainer. A request that is wrong gets an error for its answer, and changes nothing.
class OpenLoop {
 public:
  OpenLoop(Trainer& trainer, OnlineMethod& method, const Job& job)
      : trainer_(trainer),
        method_(method),
        job_(job),
        output_(job.options.output),
        ranks_(job.call.world.all()),
        channel_(job.call.driver->channel) {}

  void run() {
    const DeferredSignals signals;
    for (Json answer = {{"result", {{"step", trainer_.context().steps_done}}}};;) {
      if (ranks_.rank() == 0) channel_.send(to_line(answer));
      const Json request = next_request(signals);
      if (request.contains("close")) {
        server_.reset();
        return trainer_.save();
      }
      try {
        trainer_.saving_on_failure([&] { answer = {{"result", answer_to(request)}}; });
      } catch (const InputError& error) {
        answer = {{"error", error.what()}};
      }
    }
  }

 private:
  /// When the driver has gone, a signal follows.
  Json next_request(const DeferredSignals& signals) {
    while (true) {
      trainer_.stop_if_signalled(signals);
      Json request = from_leader(ranks_, [&] {
        const std::optional<std::string> line = channel_.receive(server_ ? 0 : 200);
        // A driver that hangs up may leave half a line.
        return line && !channel_.has_ended() ? parse_json(*line, "a request") : Json();
      });
      if (!request.is_null()) return request;
      if (server_) server_->work(trainer_.context().steps_done, 5);
    }
  }

  Json answer_to(const Json& request) {
    if (request.contains("serve")) return serve(request["serve"]);
    if (request.contains("take")) return take(request["take"]);
    if (request.contains("stop_serving")) {
      server_.reset();
      return {};
    }
    if (request.contains("log")) return log(metrics_from(request["log"]));
    if (request.contains("encode"))
      return method_.maker().answer(trainer_, request, 1, RandomKey(0), /*is_nested=*/false);
    // The others need its memory, and may change the weights.
    if (server_) server_->release_memory();
    if (request.contains("generate")) return generate(request);
    if (request.contains("score")) return score(rollouts_of(request["score"]));
    if (request.contains("step")) return step(request);
    return save(field<std::string>(request, "save", output_.folder));
  }

  Json generate(const Json& request) {
    // The first call of a step draws what the command would. Later ones draw anew.
    const RandomKey key = method_.sampling_key(trainer_);
    Json all = method_.maker().answer(trainer_, request, method_.group_size(trainer_),
                                      calls_ == 0 ? key : key.with("again").with(calls_), /*is_nested=*/false);
    ++calls_;
    return all;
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
    if (is_at_end()) {
      throw InputError(fmt::format("all {} of the job are taken.", counted(trainer_.context().total_steps, "step")),
                       "Raise max_steps.");
    }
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
      latest.update(to_json(trainer_.train_step({})));
      trainer_.checkpoint_if_due();
    } while (method_.steps_left() > 0 && !is_at_end());
    latest["step"] = trainer_.context().steps_done;
    calls_ = 0;
    return last_step_ = latest;
  }

  /// Users pass on what `step` returned, which has its line already.
  Json log(const Metrics& metrics) {
    Metrics line;
    for (const auto& [name, value] : metrics) {
      if (last_step_.value(name, Json()) == Json(value)) continue;
      if (name == "step" || name == "loss" || name == "eval_loss") {
        throw InputError(fmt::format("the metric {} marks the trainer's own lines.", in_quotes(name)),
                         "Give it another name.");
      }
      line.add(name, value);
    }
    if (line.begin() != line.end()) trainer_.log(line);
    return {};
  }

  Json save(const std::string& folder) {
    trainer_.save({folder, output_.overwrite || saved_.contains(folder)});
    saved_.insert(folder);
    return folder;
  }

  [[nodiscard]] bool is_at_end() const { return trainer_.context().steps_done >= trainer_.context().total_steps; }

  Trainer& trainer_;
  OnlineMethod& method_;
  const Job& job_;
  const OutputOptions& output_;
  Group ranks_;
  Channel& channel_;
  /// Of `generate`, since the last step.
  int64_t calls_ = 0;
  Json last_step_ = Json::object();
  std::set<std::string> saved_;
  std::optional<Server> server_;
};

}  // namespace

void OnlineMethod::run_open_loop(Trainer& trainer) { OpenLoop(trainer, *this, *job_).run(); }

}  // namespace burnish
