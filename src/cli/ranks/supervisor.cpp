#include "cli/ranks/supervisor.h"

#include <algorithm>
#include <csignal>
#include <cstring>

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "report/progress.h"

namespace burnish {
namespace {

/// Ranks end by themselves when the job does. This is for one that is frozen, or has not joined yet.
constexpr double seconds_to_end = 2;

Ending silent_death(int rank, int wait_status, std::optional<int> stop_signal) {
  const bool was_killed = WIFSIGNALED(wait_status);
  const int status = was_killed ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
  const int signal = status - 128;
  // Before there is work to save, a signal ends the ranks as it does one process: at once, and without a word.
  if (signal == stop_signal) return {Ending::Kind::finished, status, rank};

  Ending ending{Ending::Kind::died, 1, rank};
  if (was_killed) {
    ending.message = fmt::format("rank {} was killed by signal {} ({}).{}", rank, signal, ::strsignal(signal),
                                 signal == SIGKILL ? "\nIf nobody sent it, the machine ran out of memory." : "");
  } else if (signal > 0) {
    ending.status = status;
    ending.message = fmt::format("rank {} was stopped by signal {}.", rank, signal);
  } else {
    ending.message = fmt::format("rank {} exited with status {}, and gave no reason.", rank, status);
  }
  return ending;
}

}  // namespace

Supervisor::Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw Error(fmt::format("no pipe can be opened: {}.", std::strerror(errno)), "Lower --num_processes.");
  }
  reader = Descriptor(ends[0]);
  writer = Descriptor(ends[1]);
}

void Supervisor::start(Child::Plan plan, Assignment assignment) {
  Rank& rank = ranks_.emplace_back(assignment.rendezvous.rank);
  assignment.report_to = rank.report.writer.get();
  for (const auto& [name, value] : assignment.as_variables()) plan.environment[name] = value;
  plan.shared = {*assignment.report_to};
  if (assignment.rendezvous.listener) plan.shared.push_back(*assignment.rendezvous.listener);
  plan.out = descriptor_for(0);
  plan.err = descriptor_for(1);
  rank.process.emplace(std::move(plan));
  rank.report.writer = Descriptor();
}

Ending Supervisor::wait(const DeferredSignals& signals) {
  for (Pipe& pipe : output_) pipe.writer = Descriptor();
  bool has_passed_signal = false;
  std::optional<Stopwatch> since_end;
  while (endings_.size() < ranks_.size() && (!since_end || since_end->seconds() < seconds_to_end)) {
    if (const auto signal = signals.pending(); signal && !std::exchange(has_passed_signal, true)) {
      for (const Rank& rank : ranks_) rank.process->signal(*signal);
    }
    read_pipes(20);
    for (Rank& rank : ranks_) {
      if (!rank.is_over && !rank.report.reader.is_open() && rank.process->status()) record_end(rank, signals.pending());
    }
    if (!since_end && !endings_.empty()) since_end.emplace();
  }
  for (Rank& rank : ranks_) rank.process.reset();
  while (read_pipes(0)) continue;
  return first_cause();
}

int Supervisor::descriptor_for(size_t stream) const {
  // Ranks write straight to a real file, so that a terminal stays one.
  return screens_[stream].descriptor >= 0 ? screens_[stream].descriptor : output_[stream].writer.get();
}

bool Supervisor::read_pipes(int milliseconds) {
  std::vector<Pipe*> pipes;
  pipes.reserve(output_.size() + ranks_.size());
  for (Pipe& pipe : output_) pipes.push_back(&pipe);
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

void Supervisor::record_end(Rank& rank, std::optional<int> stop_signal) {
  rank.is_over = true;
  const auto reported = Ending::decode(rank.report.text);
  if (!reported) deaths_.push_back(silent_death(rank.number, *rank.process->status(), stop_signal));
  endings_.push_back(reported ? *reported : deaths_.back());
}

Ending Supervisor::first_cause() const {
  // The ranks agree on a verdict, if they lived to reach one. Of a death here, we know more than they do.
  const auto blames_no_peer = [](const Ending& ending) { return ending.kind != Ending::Kind::peer_lost; };
  const auto found = std::ranges::find_if(endings_, blames_no_peer);
  const Ending& cause = found == endings_.end() ? endings_[0] : *found;
  const auto death = std::ranges::find(deaths_, cause.rank, &Ending::rank);
  return cause.kind == Ending::Kind::died && death != deaths_.end() ? *death : cause;
}

}  // namespace burnish
