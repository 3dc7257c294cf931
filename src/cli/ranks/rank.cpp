#include "cli/ranks/rank.h"

#include <cstdlib>
#include <thread>

#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <unistd.h>

#include "cli/outcome.h"
#include "core/os/signals.h"
#include "core/parallel.h"

namespace burnish {
namespace {

void check_count(const Rendezvous& rendezvous, const LaunchOptions& options) {
  if (options.num_processes != 1 && options.num_processes != rendezvous.size) {
    throw InputError(
        fmt::format("num_processes is {}, but a launcher has started {} ranks.", options.num_processes,
                    rendezvous.size),
        fmt::format("Pass --num_processes {}, or start one process and let it start the ranks.", rendezvous.size));
  }
}

/// Our launcher has divided the cores already, and so has anyone who sets OMP_NUM_THREADS.
void share_cores(const World& world) {
  if (std::getenv("OMP_NUM_THREADS") != nullptr) return;
  limit_cores(usable_cores() / world.ranks_on_these_cores());
  at::set_num_threads(usable_cores());
}

void announce(const Assignment& assignment, const Ending& ending, bool speaks, Console& console) {
  if (assignment.report_to) {
    const std::string text = ending.encode();
    [[maybe_unused]] const ssize_t written = ::write(*assignment.report_to, text.data(), text.size());
  } else if (speaks) {
    tell(ending, console);
  } else if (ending.status != 0) {
    // torchrun kills the other ranks when one fails, and the one that speaks must have had its turn.
    std::this_thread::sleep_for(std::chrono::seconds(2));
  }
}

/// Rank 1 speaks for a job whose rank 0 has died or frozen.
bool speaks_for_job(int rank, const Ending& verdict) {
  const bool has_lost_rank_0 = verdict.rank == 0 && verdict.kind == Ending::Kind::died;
  return rank == (has_lost_rank_0 ? 1 : 0);
}

}  // namespace

int run_as_rank(const Assignment& assignment, const LaunchOptions& options, Console& console,
                const std::function<void(const World&)>& work) {
  const int rank = assignment.rendezvous.rank;
  if (assignment.report_to) expect_signals_from_parent();
  if (assignment.report_to ? assignment.local_rank != 0 : rank != 0) hush_stop_notice();
  // The last word comes from another thread, which must not share the state of the progress line.
  Console last_word(console.results(), console.messages());
  if (rank != 0) console.mute();

  const auto on_end = [&](const Ending& verdict) {
    announce(assignment, verdict, speaks_for_job(rank, verdict), last_word);
    if (verdict.kind != Ending::Kind::finished) std::_Exit(verdict.status);
  };

  std::optional<Membership> membership;
  const Ending joining = attempt([&] {
    check_count(assignment.rendezvous, options);
    membership.emplace(assignment.rendezvous_with(options), options.timeout(), on_end);
  });
  if (!membership) return fail_alone(assignment, joining, last_word);
  const Ending mine = attempt([&] {
    const World& world = membership->connect();
    share_cores(world);
    work(world);
  });
  // Rank 0 may still be saving, and a signal must not end the job for that.
  hush_stop_notice();
  const DeferredSignals signals;
  return membership->leave(mine).status;
}

int fail_alone(const Assignment& assignment, const Ending& failure, Console& console) {
  announce(assignment, failure, assignment.local_rank == 0, console);
  return failure.status;
}

}  // namespace burnish
