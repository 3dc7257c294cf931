#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/os/child.h"
#include "train/method.h"

namespace burnish {

struct PythonOptions {
  std::string interpreter = "python3";
  double timeout = 600;
};

/// Starts the name under which the Python package holds an object of its caller's.
constexpr std::string_view of_caller = "caller:";

/// Whether it has the form "FILE.py:NAME", "package.module.NAME" or "caller:NAME".
bool names_python_object(const std::string& spec);

/// A Python process that runs the user's code; python/burnish/_host.py is its side. Only the leading rank speaks to it,
/// but every rank calls this alike, and gets the same.
class PythonHost {
 public:
  /// The program that drives the job, or else a new worker.
  PythonHost(PythonOptions options, const Invocation& call, bool is_caller);

  struct Question {
    /// Only the leading rank calls it.
    std::function<Json()> request;
    /// What messages name as having failed, and what they advise when the user's code has.
    std::string subject;
    std::string remedy = "Correct the function.";
    /// Beyond the usual limit.
    double seconds = 0;
  };
  /// Throws CleanFailure when the user's code fails or no answer comes.
  Json ask(const Question& question);
  /// The same before the job has begun, when that is an InputError.
  Json prepare(const Question& question);
  /// A request that gets no answer.
  void tell(const Json& request);

  /// For a message about something that cannot be loaded.
  [[nodiscard]] std::string how_to_name_code() const;
  [[nodiscard]] const std::string& interpreter() const { return options_.interpreter; }

 private:
  [[noreturn]] void fail_for_death(const std::string& subject);
  [[noreturn]] void fail_for_silence(const std::string& subject, double seconds);

  PythonOptions options_;
  const Invocation& call_;
  Channel* channel_ = nullptr;
  std::optional<Channel> own_channel_;
  std::optional<Child> worker_;
};

/// A job's hosts, each of which starts when it is first needed.
class PythonHosts {
 public:
  PythonHosts(PythonOptions options, const Invocation& call) : options_(std::move(options)), call_(call) {}

  /// The one for code that must run together: the caller if any of it is there. Throws InputError if there is no
  /// caller.
  PythonHost& of(const std::vector<std::string>& specs);

  [[nodiscard]] bool any_runs() const { return worker_ || caller_; }
  [[nodiscard]] bool caller_runs() const { return caller_.has_value(); }

 private:
  PythonOptions options_;
  const Invocation& call_;
  std::optional<PythonHost> worker_;
  std::optional<PythonHost> caller_;
};

}  // namespace burnish
