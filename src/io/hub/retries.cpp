#include "io/hub/retries.h"

#include <algorithm>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"

namespace burnish {
namespace {

/// The hub counts requests in windows of five minutes.
constexpr std::chrono::minutes longest_pause{10};

/// `RateLimit: "api";r=0;t=55` says that no request remains for 55 seconds. It is on every response, and so explains
/// only a 429.
std::chrono::seconds pause_asked_by(const HttpResponse& response) {
  static const std::regex used_up(R"(;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d{1,9}))");
  std::chrono::seconds pause = response.retry_after();
  if (response.status != 429) return pause;
  // The seconds are rounded down.
  for (const std::string& seconds : response.captures("ratelimit", used_up))
    pause = std::max(pause, std::chrono::seconds(std::stoll(seconds) + 1));
  return pause;
}

}  // namespace

void HubRetries::throw_if_busy(const HttpResponse& response, const std::string& problem) {
  if (response.status < 500 && response.status != 408 && response.status != 429) return;
  asked_to_wait_ = pause_asked_by(response);
  if (response.status != 429) throw TransientError(problem, "The hub is busy or down. Try again later.");
  throw TransientError(
      problem, fmt::format("Its rate limit is reached. Try again {}{}.",
                           asked_to_wait_.count() > 0 ? "in " + counted(asked_to_wait_.count(), "second") : "later",
                           settings_.token.empty() ? ", or set HF_TOKEN, which raises the limit" : ""));
}

void HubRetries::persist(const std::function<void()>& attempt, const std::function<int64_t()>& gained) {
  int64_t best = gained ? gained() : 0;
  for (int failures = 1;; ++failures) {
    try {
      return attempt();
    } catch (const TransientError&) {
      if (gained && gained() > best) {
        best = gained();
        failures = 1;
      }
      if (failures >= settings_.attempts || asked_to_wait_ > longest_pause) throw;
    }
    if (progress_ && asked_to_wait_.count() > 0) progress_(repository_, asked_to_wait_.count(), hub_pause);
    const std::chrono::milliseconds asked = std::exchange(asked_to_wait_, {});
    std::this_thread::sleep_for(std::max(asked, settings_.first_pause * (1 << (failures - 1))));
  }
}

}  // namespace burnish
