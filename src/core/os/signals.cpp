#include "core/os/signals.h"

#include <atomic>
#include <csignal>
#include <string_view>

#include <unistd.h>

namespace burnish {
namespace {

// A signal handler can reach nothing but globals.
std::atomic<bool> deferring = false;
std::atomic<int> received = 0;
std::atomic<bool> received_directly = false;
std::atomic<bool> hushed = false;
std::atomic<pid_t> relay = -1;

void on_signal(int number, siginfo_t* origin, void* /*context*/) {
  const bool is_relayed = origin->si_code == SI_USER && origin->si_pid == relay;
  if (!is_relayed && received_directly.exchange(true)) ::_exit(128 + number);
  if (int none = 0; !received.compare_exchange_strong(none, number)) return;
  if (!deferring) ::_exit(128 + number);
  if (hushed) return;
  constexpr std::string_view notice = "\nStopping after this step. Send the signal again to stop at once.\n";
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, notice.data(), notice.size());
}

}  // namespace

void handle_stop_signals() {
  struct sigaction action{};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_RESTART | SA_SIGINFO;
  for (const int number : {SIGINT, SIGTERM, SIGUSR1}) ::sigaction(number, &action, nullptr);
  // Under nohup, a hang-up stays ignored.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) ::sigaction(SIGHUP, &action, nullptr);
}

void hush_stop_notice() { hushed = true; }

void expect_signals_from_parent() { relay = ::getppid(); }

DeferredSignals::DeferredSignals() {
  // Ctrl-C also ends a `tee` that reads our output, and a job must outlive its reader to save.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  received = 0;
  received_directly = false;
  deferring = true;
}

DeferredSignals::~DeferredSignals() { deferring = false; }

std::optional<int> DeferredSignals::pending() const {
  const int number = received;
  return number == 0 ? std::nullopt : std::optional(number);
}

}  // namespace burnish
