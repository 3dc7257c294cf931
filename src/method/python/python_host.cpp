#include "method/python/python_host.h"

#include <csignal>
#include <regex>
#include <thread>

#include <fmt/format.h>
#include <sys/wait.h>

#include "comm/ending.h"
#include "core/strings.h"
#include "report/progress.h"
#include "train/agreement.h"
#include "train/python_process.h"

namespace burnish {
namespace {

/// From python/burnish, so that the program needs no package.
std::string worker_source() {
  Json modules;
  modules["errors"] =
#include "errors_script.inc"
      ;
  modules["values"] =
#include "values_script.inc"
      ;
  modules["loading"] =
#include "loading_script.inc"
      ;
  modules["rewards"] =
#include "rewards_script.inc"
      ;
  modules["schemas"] =
#include "schemas_script.inc"
      ;
  modules["lanes"] =
#include "lanes_script.inc"
      ;
  modules["tools"] =
#include "tools_script.inc"
      ;
  modules["rollout"] =
#include "rollout_script.inc"
      ;
  modules["host"] =
#include "host_script.inc"
      ;
  modules["worker"] =
#include "worker_script.inc"
      ;
  const char* const bootstrap =
#include "bootstrap_script.inc"
      ;
  // An object of texts in JSON is a dictionary in Python.
  return fmt::format("{}\nstart({})", bootstrap, to_line(modules));
}

}  // namespace

bool names_python_object(const std::string& spec) {
  static const std::regex dotted(R"([A-Za-z_]\w*(\.[A-Za-z_]\w*)+)");
  return spec.starts_with(of_caller) || spec.find(".py:") != npos ||
         (!spec.ends_with(".py") && std::regex_match(spec, dotted));
}

PythonHost::PythonHost(PythonOptions options, const Invocation& call, bool is_caller)
    : options_(std::move(options)), call_(call) {
  if (is_caller) {
    channel_ = &call.driver->channel;
  } else if (call.world.all().rank() == 0) {
    auto [channel, theirs] = Channel::open();
    channel_ = &own_channel_.emplace(std::move(channel));
    worker_.emplace(python_process(options_.interpreter, worker_source().c_str(), theirs));
  }
}

void PythonHost::tell(const Json& request) {
  if (call_.world.all().rank() == 0) channel_->send(to_line(request));
}

Json PythonHost::ask(const Question& question) {
  const std::string& subject = question.subject;
  std::optional<Stopwatch> waiting;
  const auto attempt = [&]() -> std::optional<Json> {
    if (!waiting) {
      tell(question.request());
      waiting.emplace();
    }
    if (const auto line = channel_->receive(100)) return parse_json(*line, subject);
    if (channel_->has_ended() || (worker_ && worker_->status())) fail_for_death(subject);
    if (const double most = options_.timeout + question.seconds; waiting->seconds() > most)
      fail_for_silence(subject, most);
    return std::nullopt;
  };
  try {
    Json answer = from_leader(call_.world.all(), attempt);
    if (has(answer, "error"))
      throw Error(fmt::format("{} {}", subject, field<std::string>(answer, "error")), question.remedy);
    return answer;
  } catch (const PeerLost&) {
    throw;
  } catch (const Error& error) {
    throw CleanFailure(error.problem(), error.remedy());
  }
}

Json PythonHost::prepare(const Question& question) {
  try {
    return ask(question);
  } catch (const CleanFailure& failure) {
    throw InputError(failure.problem(), failure.remedy());
  }
}

std::string PythonHost::how_to_name_code() const {
  return fmt::format(
      "Name one as FILE.py:NAME, and check that {} can import the file. --reward_python names another interpreter.",
      options_.interpreter);
}

void PythonHost::fail_for_death(const std::string& subject) {
  for (const Stopwatch waiting; worker_ && !worker_->status() && waiting.seconds() < 1;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  const std::optional<int> status = worker_ ? worker_->status() : std::nullopt;
  if (!status) throw Error(fmt::format("{} got no answer: Python has gone.", subject));
  if (could_not_start(*status)) {
    throw Error(fmt::format("{} needs Python, but {} cannot be run.", subject, options_.interpreter),
                "Name an interpreter with --reward_python.");
  }
  throw Error(
      fmt::format("{} ended its Python process, {} {}.", subject, WIFSIGNALED(*status) ? "by signal" : "with status",
                  WIFSIGNALED(*status) ? WTERMSIG(*status) : WEXITSTATUS(*status)),
      "Look for a crash, a call to exit, or a lack of memory.");
}

void PythonHost::fail_for_silence(const std::string& subject, double seconds) {
  if (worker_) {
    // The worker answers this by printing where it is.
    worker_->signal(SIGUSR2);
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    worker_.reset();
  }
  throw Error(fmt::format("{} has not returned after {} seconds.", subject, seconds),
              "Find what it waits for, or raise --reward_timeout.");
}

PythonHost& PythonHosts::of(const std::vector<std::string>& specs) {
  const auto callers = std::ranges::find_if(specs, [](const std::string& spec) { return spec.starts_with(of_caller); });
  const bool is_caller = callers != specs.end();
  if (is_caller && call_.driver == nullptr) {
    throw InputError(fmt::format("{} names a caller's function, but the Python package did not start this job.",
                                 in_quotes(*callers)),
                     "Name one as FILE.py:NAME.");
  }
  std::optional<PythonHost>& host = is_caller ? caller_ : worker_;
  return host ? *host : host.emplace(options_, call_, is_caller);
}

}  // namespace burnish
