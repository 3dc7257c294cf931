#pragma once

#include <optional>

#include "core/error.h"

namespace burnish {

/// Makes SIGINT, SIGTERM, SIGHUP and SIGUSR1 end the process at once with status 128 + N, unless they are deferred.
void handle_stop_signals();

/// Leaves the notice of a deferred signal to another process of the job.
void hush_stop_notice();

/// Says that the parent passes signals on. One that was sent to both of us, as Ctrl-C is, then counts once.
void expect_signals_from_parent();

/// While one exists, the first stop signal is only remembered, so that work can be saved. A second is not deferred.
class DeferredSignals {
 public:
  DeferredSignals();
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals();

  [[nodiscard]] std::optional<int> pending() const;
};

/// Thrown once the work is saved. Exit status 128 + `signal`.
class Interrupted : public Error {
 public:
  Interrupted(int number, const std::string& problem, const std::string& remedy)
      : Error(problem, remedy), signal(number) {}

  int signal;
};

}  // namespace burnish
