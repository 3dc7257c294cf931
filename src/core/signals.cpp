#include "core/signals.h"

#include <atomic>
#include <csignal>
#include <string_view>

#include <unistd.h>

namespace burnish {
namespace {

// A signal handler can reach nothing but globals.
std::atomic<bool> deferring = false;
std::atomic<int> received = 0;

void on_signal(int number) {
  if (!deferring || received.exchange(number) != 0) ::_exit(128 + number);
  constexpr std::string_view notice = "\nStopping after this step. Send the signal again to stop at once.\n";
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, notice.data(), notice.size());
}

}  // namespace

void handle_stop_signals() {
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGINT, SIGTERM, SIGUSR1}) ::sigaction(number, &action, nullptr);
  // Under nohup, a hang-up stays ignored.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) ::sigaction(SIGHUP, &action, nullptr);
}

DeferredSignals::DeferredSignals() {
  // Ctrl-C also ends a `tee` that reads our output, and a job must outlive its reader to save.
  std::signal(SIGPIPE, SIG_IGN);
  received = 0;
  deferring = true;
}

DeferredSignals::~DeferredSignals() { deferring = false; }

std::optional<int> DeferredSignals::pending() const {
  const int number = received;
  return number == 0 ? std::nullopt : std::optional(number);
}

}  // namespace burnish
