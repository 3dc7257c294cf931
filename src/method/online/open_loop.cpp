#include <cmath>
#include <set>

#include <fmt/format.h>

#include "core/strings.h"
#include "method/online/online_method.h"
#include "train/agreement.h"
#include "train/trainer.h"

namespace burnish {
namespace {

/// Calls `work` for each item of a list, and says which one an InputError is about.
void for_items(const Json& items, std::string_view noun, const std::function<void(const Json&, int64_t)>& work) {
  for (int64_t i = 0; i < std::ssize(items); ++i) {
    try {
      work(items[i], i + 1);
    } catch (const InputError& error) {
      throw error.at(fmt::format("{} {}", noun, i + 1));
    }
  }
}

/// Serves the Python package's Trainer. A request that is wrong gets an error for its answer, and changes nothing.
class OpenLoop {
 public:
  OpenLoop(Trainer& trainer, OnlineMethod& method, const Job& job)
      : trainer_(trainer),
        method_(method),
        output_(job.options.output),
        ranks_(job.call.world.all()),
        channel_(job.call.driver->channel) {}

  void run() {
    const DeferredSignals signals;
    for (Json answer = {{"result", {{"step", trainer_.context().steps_done}}}};;) {
      if (ranks_.rank() == 0) channel_.send(to_line(answer));
      const Json request = next_request(signals);
      if (request.contains("close")) return trainer_.save();
      try {
        trainer_.saving_on_failure([&] { answer = {{"result", serve(request)}}; });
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
        const std::optional<std::string> line = channel_.receive(200);
        // A driver that hangs up may leave half a line.
        return line && !channel_.has_ended() ? parse_json(*line, "a request") : Json();
      });
      if (!request.is_null()) return request;
    }
  }

  Json serve(const Json& request) {
    if (request.contains("generate"))
      return generate(request["generate"], field(request, "samples", method_.group_size(trainer_)));
    if (request.contains("score")) return score(rollouts_of(request["score"]));
    if (request.contains("step")) return step(rollouts_of(request["step"]), request["rewards"]);
    if (request.contains("log")) return log(metrics_from(request["log"]));
    return save(field<std::string>(request, "save", output_.folder));
  }

  Json generate(const Json& rows, int64_t samples) {
    if (samples < 1) throw InputError("num_generations must be at least 1.");
    std::vector<Example> prompts;
    for_items(rows, "prompt", [&](const Json& row, int64_t) { prompts.push_back(method_.prompt_of(row)); });
    // The first call of a step draws what the command would. Later ones draw anew.
    const RandomKey key = method_.sampling_key(trainer_);
    const int64_t earlier = calls_++;
    Json all = Json::array();
    for (const Trajectory& rollout : method_.sample(trainer_, pointers_to(prompts), samples,
                                                    earlier == 0 ? key : key.with("again").with(earlier))) {
      all.push_back({{"prompt", row_of(rollout)["prompt"]},
                     {"completion", rollout.text},
                     {"completion_ids", rollout.completion()},
                     {"ended", rollout.ended}});
    }
    return all;
  }

  [[nodiscard]] std::vector<Trajectory> rollouts_of(const Json& given) const {
    if (given.empty()) throw InputError("there are no rollouts.");
    std::vector<Trajectory> rollouts;
    for_items(given, "rollout", [&](const Json& one, int64_t number) {
      rollouts.push_back(
          method_.trajectory_of(method_.prompt_of(one["row"]), one["completion_ids"].get<std::vector<TokenId>>()));
      rollouts.back().example.line = number;
    });
    return rollouts;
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

  Json step(std::vector<Trajectory> rollouts, const Json& given) {
    if (is_at_end()) {
      throw InputError(fmt::format("all {} of the job are taken.", counted(trainer_.context().total_steps, "step")),
                       "Raise max_steps.");
    }
    std::vector<double> rewards;
    for (const Json& reward : given) rewards.push_back(reward.is_null() ? NAN : reward.get<double>());
    if (!given.is_null() && rewards.size() != rollouts.size()) {
      throw InputError(fmt::format("there are {}, but {}.", counted(std::ssize(rollouts), "rollout"),
                                   counted(std::ssize(rewards), "reward")),
                       "Give one reward for each.");
    }
    RewardTable reward_table = given.is_null() ? rewards_of(rollouts) : RewardTable::of(rewards);
    method_.supply(std::move(rollouts), std::move(reward_table));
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
  const OutputOptions& output_;
  Group ranks_;
  Channel& channel_;
  /// Of `generate`, since the last step.
  int64_t calls_ = 0;
  Json last_step_ = Json::object();
  std::set<std::string> saved_;
};

}  // namespace

void OnlineMethod::run_open_loop(Trainer& trainer) { OpenLoop(trainer, *this, *job_).run(); }

}  // namespace burnish
