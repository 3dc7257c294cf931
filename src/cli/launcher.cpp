#include "cli/launcher.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <deque>
#include <fstream>

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/child.h"
#include "core/parallel.h"
#include "core/signals.h"
#include "report/progress.h"

namespace burnish {
namespace {

/// Ranks end by themselves when the job does. This is for one that is frozen, or has not joined yet.
constexpr double seconds_to_end = 2;

/// A pipe from the ranks, and what has come through it.
struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
      throw Error(fmt::format("no pipe can be opened: {}.", std::strerror(errno)), "Lower --num_processes.");
    }
    reader = Descriptor(ends[0]);
    writer = Descriptor(ends[1]);
  }

  Descriptor reader;
  Descriptor writer;
  std::string text;
};

/// Nothing when there are too few to go round. The hardware threads of one core go to one rank.
std::vector<int> share_of_cores(int local_rank, int ranks) {
  std::vector<std::pair<int, int>> by_core;
  for (const int cpu : allowed_cores()) {
    int first_sibling = cpu;
    std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >> first_sibling;
    by_core.emplace_back(first_sibling, cpu);
  }
  std::ranges::sort(by_core);
  std::vector<int> share(by_core.size() / ranks);
  for (size_t i = 0; i < share.size(); ++i) share[i] = by_core[local_rank * share.size() + i].second;
  return share;
}

Ending silent_death(int rank, int wait_status) {
  Ending ending{.kind = Ending::Kind::vanished, .status = 1, .rank = rank};
  if (WIFSIGNALED(wait_status)) {
    const int number = WTERMSIG(wait_status);
    ending.message = fmt::format("rank {} was killed by signal {} ({}).{}", rank, number, ::strsignal(number),
                                 number == SIGKILL ? "\nIf nobody sent it, the machine ran out of memory." : "");
  } else if (const int status = WEXITSTATUS(wait_status); status > 128) {
    ending.status = status;
    ending.message = fmt::format("rank {} was stopped by signal {}.", rank, status - 128);
  } else {
    ending.message = fmt::format("rank {} exited with status {}, and gave no reason.", rank, status);
  }
  return ending;
}

class Supervisor {
 public:
  explicit Supervisor(Console& console) : screens_{console.results(), console.messages()} {}

  void start(Child::Plan plan, Assignment assignment) {
    Rank& rank = ranks_.emplace_back(assignment.seat.rank);
    assignment.report_to = rank.report.writer.get();
    for (const auto& [name, value] : assignment.as_variables()) plan.environment[name] = value;
    plan.shared = {*assignment.report_to, assignment.seat.listener.value_or(-1)};
    plan.out = descriptor_for(0);
    plan.err = descriptor_for(1);
    rank.process.emplace(std::move(plan));
    rank.report.writer = Descriptor();
  }

  Ending wait(const DeferredSignals& signals) {
    for (Pipe& pipe : output_) pipe.writer = Descriptor();
    std::optional<int> passed_on;
    std::optional<Stopwatch> since_end;
    while (!std::ranges::all_of(ranks_, &Rank::is_over) && !(since_end && since_end->seconds() > seconds_to_end)) {
      if (!passed_on && (passed_on = signals.pending())) {
        for (const Rank& rank : ranks_) rank.process->signal(*passed_on);
      }
      read_pipes(20);
      for (Rank& rank : ranks_) {
        if (!rank.is_over && !rank.report.reader.is_open() && rank.process->status()) record_end(rank);
      }
      if (!since_end && !endings_.empty()) since_end.emplace();
    }
    while (read_pipes(0)) continue;

    const Ending ending = first_cause();
    // Before there is work to save, a signal ends the ranks at once, as it does one process: without a word.
    const auto signal = signals.pending();
    return signal && ending.kind == Ending::Kind::vanished && !was_killed(ending.rank, *signal)
               ? Ending{.status = 128 + *signal}
               : ending;
  }

 private:
  struct Rank {
    explicit Rank(int rank) : number(rank) {}

    int number;
    Pipe report;
    std::optional<Child> process;
    bool is_over = false;
  };

  /// Ranks write straight to a real file, so that a terminal stays one.
  [[nodiscard]] int descriptor_for(size_t stream) const {
    return screens_[stream].descriptor >= 0 ? screens_[stream].descriptor : output_[stream].writer.get();
  }

  /// Returns whether there was anything to read.
  bool read_pipes(int milliseconds) {
    std::vector<Pipe*> pipes = {output_.data(), &output_[1]};
    for (Rank& rank : ranks_) pipes.push_back(&rank.report);
    std::vector<pollfd> ready(pipes.size());
    std::ranges::transform(pipes, ready.begin(), [](const Pipe* pipe) { return pollfd{pipe->reader.get(), POLLIN}; });
    if (::poll(ready.data(), ready.size(), milliseconds) <= 0) return false;
    for (size_t i = 0; i < pipes.size(); ++i) {
      if (ready[i].revents != 0) pipes[i]->reader.read_into(pipes[i]->text);
    }
    for (size_t i = 0; i < output_.size(); ++i) screens_[i].stream << std::exchange(output_[i].text, "") << std::flush;
    return true;
  }

  void record_end(Rank& rank) {
    rank.is_over = true;
    if (const auto reported = Ending::decode(rank.report.text)) {
      endings_.push_back(*reported);
    } else {
      endings_.push_back(deaths_.emplace_back(silent_death(rank.number, *rank.process->status())));
    }
  }

  /// The ranks agree on a verdict, if they lived to reach one. Of a death here, we know more than they do.
  [[nodiscard]] Ending first_cause() const {
    const auto blames_no_peer = [](const Ending& ending) { return ending.kind != Ending::Kind::stranded; };
    const auto found = std::ranges::find_if(endings_, blames_no_peer);
    const Ending& cause = found == endings_.end() ? endings_[0] : *found;
    const auto death = std::ranges::find(deaths_, cause.rank, &Ending::rank);
    return cause.kind == Ending::Kind::vanished && death != deaths_.end() ? *death : cause;
  }

  /// Whether that rank died of something other than the signal.
  bool was_killed(int number, int signal) {
    const auto rank = std::ranges::find(ranks_, number, &Rank::number);
    const auto status = rank == ranks_.end() ? std::nullopt : rank->process->status();
    return !status || (WIFSIGNALED(*status) ? WTERMSIG(*status) : WEXITSTATUS(*status) - 128) != signal;
  }

  /// Standard output, then standard error.
  std::array<Screen, 2> screens_;
  std::array<Pipe, 2> output_;
  std::deque<Rank> ranks_;
  std::vector<Ending> endings_;
  std::vector<Ending> deaths_;
};

}  // namespace

Ending launch(const Path& program, std::span<const std::string> arguments, const LaunchOptions& options,
              Console& console) {
  const int ranks = options.ranks_per_machine();
  Seat seat{.size = static_cast<int>(options.num_processes),
            .port = static_cast<int>(options.main_process_port),
            .all_on_this_machine = options.num_machines == 1};
  if (!seat.all_on_this_machine) {
    seat.host = options.main_process_ip;
    if (seat.port == 0) seat.port = default_main_port;
  }
  // Opened here, a free port is known to all ranks and cannot be taken in the meantime.
  Descriptor listener;
  if (options.machine_rank == 0) {
    listener = listen_on(seat.host, seat.port);
    seat.port = local_end(listener).port;
  }

  Child::Plan plan{.words = {program}, .environment = this_environment()};
  plan.words.insert(plan.words.end(), arguments.begin(), arguments.end());
  // With more ranks than cores each has one thread, so there is no team whose members could spin.
  plan.environment["OMP_NUM_THREADS"] = std::to_string(std::max(usable_cores() / ranks, 1));

  hush_stop_notice();
  const DeferredSignals signals;
  Supervisor supervisor(console);
  for (int local_rank = 0; local_rank < ranks; ++local_rank) {
    seat.rank = static_cast<int>(options.machine_rank) * ranks + local_rank;
    seat.listener = seat.rank == 0 ? std::optional(listener.get()) : std::nullopt;
    plan.cores = share_of_cores(local_rank, ranks);
    supervisor.start(plan, {.seat = seat, .local_rank = local_rank});
  }
  listener = Descriptor();
  return supervisor.wait(signals);
}

}  // namespace burnish
