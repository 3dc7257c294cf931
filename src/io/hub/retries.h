#pragma once

#include <functional>
#include <string>

#include "io/hub/http.h"
#include "io/hub/hub.h"

namespace burnish {

/// Repeats requests to the hub, with growing pauses, while they fail in a way that may pass.
class HubRetries {
 public:
  /// `progress` hears of the pauses that the hub asks for.
  HubRetries(HubSettings settings, std::string repository, DownloadProgress progress)
      : settings_(std::move(settings)), repository_(std::move(repository)), progress_(std::move(progress)) {}

  /// Runs `attempt` until it throws no TransientError. A try after which `gained` has grown is not counted.
  void persist(const std::function<void()>& attempt, const std::function<int64_t()>& gained = {});
  /// Throws TransientError for a status that may pass, and notes how long the hub asks to wait.
  void throw_if_busy(const HttpResponse& response, const std::string& problem);

 private:
  HubSettings settings_;
  std::string repository_;
  DownloadProgress progress_;
  std::chrono::seconds asked_to_wait_{0};
};

}  // namespace burnish
