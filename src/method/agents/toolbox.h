#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/forms/conversation.h"
#include "method/python/python_host.h"

namespace burnish {

/// The user's code that takes part in rollouts.
struct AgentOptions {
  std::vector<std::string> tools;
  std::string environment_factory;
  std::string rollout_function;
  std::optional<int64_t> most_rounds;
  double timeout = 60;
  bool has_threads = true;

  void declare(OptionTable& table);
  /// Throws InputError for options that cannot be used, and reports those without effect.
  void check(const Invocation& call) const;
  [[nodiscard]] bool offers_tools() const { return !tools.empty() || !environment_factory.empty(); }
};

/// A job's tools and environments, in their Python process. Every rank calls it alike, and gets the same.
class Toolbox {
 public:
  /// Throws InputError for any that cannot be loaded or described. `longest` is the limit on a completion's tokens.
  Toolbox(const AgentOptions& options, int64_t longest, PythonHosts& hosts, Console& console);

  [[nodiscard]] PythonHost& host() const { return host_; }
  /// As PromptForm::tools has them.
  [[nodiscard]] const Json& schemas() const { return schemas_; }
  /// Of the environments that have `get_reward`.
  [[nodiscard]] const std::vector<std::string>& reward_names() const { return reward_names_; }

  struct Begun {
    /// The rollouts are numbered from this on.
    int64_t first = 0;
    /// What each one's environment adds to its prompt.
    std::vector<std::string> observations;
  };
  /// Starts a rollout for each of these rows, which are lines of JSON. It may take over the environments of all that
  /// began before the last `release`.
  Begun begin(const std::vector<std::string_view>& rows);
  void release() { keeps_earlier_ = false; }

  /// Has the calls of a rollout's turn run in the background.
  void start(int64_t rollout, const std::vector<ToolCall>& calls);

  struct Result {
    /// None where it has far more text than any completion may.
    std::optional<std::string> content;
    bool has_failed = false;
  };
  /// Waits for the calls of these rollouts, and gives their results in the order of the calls.
  std::vector<std::vector<Result>> collect(std::span<const int64_t> rollouts);

 private:
  AgentOptions options_;
  PythonHost& host_;
  Console& console_;
  Json schemas_;
  std::vector<std::string> reward_names_;
  bool keeps_earlier_ = false;
  /// The most calls that one turn has made. Each may take its time.
  size_t most_calls_ = 0;
};

}  // namespace burnish
