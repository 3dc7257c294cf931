#include "method/rewards/python.h"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <regex>
#include <set>
#include <thread>

#include <fmt/format.h>
#include <sys/wait.h>

#include "comm/ending.h"
#include "method/rewards/solutions.h"
#include "report/metrics_log.h"
#include "report/progress.h"
#include "train/agreement.h"
#include "train/method.h"
#include "train/python_process.h"

namespace burnish {
namespace {

/// python/burnish/_worker.py, so that the program needs no package.
constexpr const char* worker_source =
#include "worker_script.inc"
    ;

/// python/burnish/_math_verify.py.
constexpr const char* math_verify_source =
#include "math_verify_script.inc"
    ;

constexpr std::string_view of_caller = "caller:";

/// A Python process that answers each line of JSON with one.
class PythonChannel {
 public:
  /// The driver.
  PythonChannel(Channel& channel, double timeout) : channel_(&channel), timeout_(timeout) {}

  /// A new worker, which only the leading rank starts.
  PythonChannel(const RewardOptions& options, const Invocation& call)
      : timeout_(options.timeout), python_(options.python) {
    if (call.world.all().rank() != 0) return;
    auto [channel, theirs] = Channel::open();
    channel_ = &own_channel_.emplace(std::move(channel));
    worker_.emplace(python_process(python_, worker_source, theirs));
  }

  /// Throws Error, on every rank, when no answer comes. `what` names the work in that.
  Json ask(const std::function<Json()>& request, const std::string& what, const Group& ranks) {
    std::optional<Stopwatch> waiting;
    return from_leader(ranks, [&]() -> std::optional<Json> {
      if (!waiting) {
        channel_->send(to_line(request()));
        waiting.emplace();
      }
      if (const auto line = channel_->receive(100)) return parse_json(*line, what);
      if (channel_->has_ended() || (worker_ && worker_->status())) fail_for_death(what);
      if (waiting->seconds() > timeout_) fail_for_silence(what);
      return std::nullopt;
    });
  }

 private:
  [[noreturn]] void fail_for_death(const std::string& what) {
    for (const Stopwatch waiting; worker_ && !worker_->status() && waiting.seconds() < 1;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    const std::optional<int> status = worker_ ? worker_->status() : std::nullopt;
    if (!status) throw Error(fmt::format("{} got no answer: Python has gone.", what));
    if (could_not_start(*status)) {
      throw Error(fmt::format("{} needs Python, but {} cannot be run.", what, python_),
                  "Name an interpreter with --reward_python.");
    }
    throw Error(
        fmt::format("{} ended its Python process, {} {}.", what, WIFSIGNALED(*status) ? "by signal" : "with status",
                    WIFSIGNALED(*status) ? WTERMSIG(*status) : WEXITSTATUS(*status)),
        "Look for a crash, a call to exit, or a lack of memory.");
  }

  [[noreturn]] void fail_for_silence(const std::string& what) {
    if (worker_) {
      // The worker answers this by printing where it is.
      worker_->signal(SIGUSR2);
      std::this_thread::sleep_for(std::chrono::milliseconds(300));
      worker_.reset();
    }
    throw Error(fmt::format("{} has not returned after {} seconds.", what, timeout_),
                "Find what it waits for, or raise --reward_timeout.");
  }

  Channel* channel_ = nullptr;
  double timeout_;
  std::string python_;
  std::optional<Channel> own_channel_;
  std::optional<Child> worker_;
};

/// A function may ask for any column that some row has.
std::set<std::string> column_names(const Splits& data) {
  std::set<std::string> names;
  for_each_example(data, [&](const Example& example) {
    const Json row = Json::parse(example.record);
    for (const auto& [name, value] : row.items()) names.insert(name);
  });
  return names;
}

class PythonReward final : public RewardSource {
 public:
  PythonReward(std::string spec, std::shared_ptr<PythonChannel> python, std::set<std::string> columns,
               std::string answer_column, Group ranks)
      : spec_(std::move(spec)),
        python_(std::move(python)),
        columns_(std::move(columns)),
        answer_column_(std::move(answer_column)),
        ranks_(std::move(ranks)) {
    name = spec_.substr(spec_.starts_with(of_caller) ? of_caller.size() : spec_.find_last_of(":.") + 1);
  }

  RewardColumn score(Executor& run, Trajectories rollouts) override {
    const std::string what = "the reward function " + name;
    // Every rank must refuse a bad solution, and only the leading one makes the request.
    const Json solutions = needs_math_verify(spec_) ? solutions_of(rollouts) : Json::object();
    const auto request = [&] {
      Json given = arguments(rollouts);
      given.update(solutions);
      return Json{{"reward", spec_},
                  {"arguments", std::move(given)},
                  {"state", {{"global_step", run.context().steps_done}, {"max_steps", run.context().total_steps}}}};
    };
    try {
      const Json answer = python_->ask(request, what, ranks_);
      if (has(answer, "error"))
        throw Error(
            fmt::format("{} {}", what, field<std::string>(answer, "error")),
            needs_math_verify(spec_) ? "Upgrade Math-Verify, or use the reward accuracy." : "Correct the function.");
      RewardColumn found{.metrics = metrics_from(answer["metrics"]), .columns = answer["columns"]};
      for (const Json& reward : answer["rewards"])
        found.rewards.push_back(reward.is_null() ? NAN : reward.get<double>());
      return found;
    } catch (const PeerLost&) {
      throw;
    } catch (const Error& error) {
      throw CleanFailure(error.problem(), error.remedy());
    }
  }

 private:
  /// TRL's: a list for each of prompts, completions, completion_ids and the rows' other columns.
  [[nodiscard]] Json arguments(Trajectories rollouts) const {
    std::set<std::string> columns = columns_;
    std::vector<Json> rows;
    for (const Trajectory& rollout : rollouts) {
      for (const auto& [column, value] : rows.emplace_back(row_of(rollout)).items()) columns.insert(column);
    }
    for (const char* taken : {"prompt", "prompts", "completion", "completions", "completion_ids"}) columns.erase(taken);
    Json all = Json::object();
    for (size_t i = 0; i < rows.size(); ++i) {
      const std::string& text = rollouts[i].text;
      all["prompts"].push_back(rows[i]["prompt"]);
      all["completions"].push_back(
          rows[i]["prompt"].is_string() ? Json(text) : Json::array({{{"role", "assistant"}, {"content", text}}}));
      all["completion_ids"].push_back(rollouts[i].completion());
      for (const std::string& column : columns) all[column].push_back(rows[i].value(column, Json()));
    }
    return all;
  }

  [[nodiscard]] Json solutions_of(Trajectories rollouts) const {
    Json all;
    for (const Trajectory& rollout : rollouts) {
      const std::optional<std::string> solution = solution_of(row_of(rollout), answer_column_);
      all["solution"].push_back(solution ? Json(*solution) : Json());
    }
    return all;
  }

  std::string spec_;
  std::shared_ptr<PythonChannel> python_;
  std::set<std::string> columns_;
  std::string answer_column_;
  Group ranks_;
};

std::shared_ptr<PythonChannel> start_worker(const std::vector<std::string>& specs, const RewardOptions& options,
                                            const Invocation& call) {
  auto worker = std::make_shared<PythonChannel>(options, call);
  for (const std::string& spec : specs) {
    const std::string what = "the reward function " + spec;
    Json request = {{"load", spec}};
    std::string remedy = fmt::format(
        "Name one as FILE.py:NAME, and check that {} can import the file. --reward_python names another interpreter.",
        options.python);
    if (needs_math_verify(spec)) {
      request["source"] = math_verify_source;
      remedy = fmt::format(
          "Run `{} -m pip install math-verify`, name another interpreter with --reward_python, or use the reward "
          "accuracy, which needs no Python.",
          options.python);
    }
    try {
      const Json answer = worker->ask([&] { return request; }, what, call.world.all());
      if (has(answer, "error")) throw Error(fmt::format("{} {}", what, field<std::string>(answer, "error")), remedy);
    } catch (const PeerLost&) {
      throw;
    } catch (const Error& error) {
      throw InputError(error.problem(), error.remedy());
    }
  }
  return worker;
}

}  // namespace

bool needs_math_verify(const std::string& spec) { return std::ranges::count(math_verify_rewards, spec) > 0; }

bool names_python_function(const std::string& spec) {
  static const std::regex dotted(R"([A-Za-z_]\w*(\.[A-Za-z_]\w*)+)");
  return needs_math_verify(spec) || spec.starts_with(of_caller) || spec.find(".py:") != std::string::npos ||
         (!spec.ends_with(".py") && std::regex_match(spec, dotted));
}

std::vector<std::unique_ptr<RewardSource>> python_rewards(const std::vector<std::string>& specs,
                                                          const RewardOptions& options, const Job& job) {
  if (specs.empty()) return {};
  const auto is_callers = [](const std::string& spec) { return spec.starts_with(of_caller); };
  std::vector<std::string> in_files = specs;
  if (std::erase_if(in_files, is_callers) > 0 && job.call.driver == nullptr) {
    throw InputError("reward_funcs names a caller's function, but the Python package did not start this job.",
                     "Name one as FILE.py:NAME.");
  }
  if (in_files.size() < specs.size() && job.options.max_restarts > 0) {
    throw InputError("max_restarts does not go with reward functions that run in the caller.",
                     "Name them as FILE.py:NAME.");
  }
  for (const std::string& spec : specs) {
    if (needs_math_verify(spec)) check_solutions(job.data, options.answer_column, spec);
  }
  const std::shared_ptr<PythonChannel> worker = in_files.empty() ? nullptr : start_worker(in_files, options, job.call);
  const std::set<std::string> columns = column_names(job.data);
  std::vector<std::unique_ptr<RewardSource>> sources;
  sources.reserve(specs.size());
  for (const std::string& spec : specs) {
    auto python =
        is_callers(spec) ? std::make_shared<PythonChannel>(job.call.driver->channel, options.timeout) : worker;
    sources.push_back(
        std::make_unique<PythonReward>(spec, std::move(python), columns, options.answer_column, job.call.world.all()));
  }
  return sources;
}

}  // namespace burnish
