#include "cli/rank.h"

#include <cstdlib>
#include <thread>

#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <unistd.h>

#include "cli/outcome.h"
#include "core/parallel.h"
#include "core/signals.h"

namespace burnish {
namespace {

Seat settle_seat(const Assignment& assignment, const LaunchOptions& options) {
  Seat seat = assignment.seat;
  if (seat.host.empty()) seat.host = options.main_process_ip;
  if (seat.port == 0) seat.port = static_cast<int>(options.main_process_port);
  if (seat.port == 0) seat.port = assignment.default_port;
  if (seat.host.empty() && !seat.all_on_this_machine) {
    throw InputError(
        fmt::format("this process is rank {} of {}, but is not told where rank 0 is.", seat.rank, seat.size),
        "Set MASTER_ADDR, or pass --main_process_ip.");
  }
  return seat;
}

/// Our launcher has divided the cores already, and so has anyone who sets OMP_NUM_THREADS.
void share_cores(const World& world) {
  if (std::getenv("OMP_NUM_THREADS") != nullptr) return;
  limit_cores(usable_cores() / world.ranks_on_these_cores());
  at::set_num_threads(usable_cores());
}

void report(int pipe, const Ending& ending) {
  const std::string text = ending.encode();
  [[maybe_unused]] const ssize_t written = ::write(pipe, text.data(), text.size());
}

/// Rank 1 speaks for a job whose rank 0 has died or frozen.
bool speaks_for_job(int rank, const Ending& verdict) {
  const bool has_lost_rank_0 = verdict.rank == 0 && verdict.kind == Ending::Kind::vanished;
  return rank == (has_lost_rank_0 ? 1 : 0);
}

}  // namespace

int run_as_rank(const Assignment& assignment, const LaunchOptions& options, Console& console,
                const std::function<void(const World&)>& work) {
  const int rank = assignment.seat.rank;
  if (assignment.report_to) expect_signals_from_parent();
  if (assignment.report_to ? assignment.local_rank != 0 : rank != 0) hush_stop_notice();
  // The last word comes from another thread, which must not share the state of the progress line.
  Console last_word(console.results(), console.messages());
  if (rank != 0) console.mute();

  const auto announce = [&](const Ending& ending, bool speaks) {
    if (assignment.report_to) {
      report(*assignment.report_to, ending);
    } else if (speaks) {
      tell(ending, last_word);
    } else if (ending.status != 0) {
      // torchrun kills the other ranks when one fails, and the one that speaks must have had its turn.
      std::this_thread::sleep_for(std::chrono::milliseconds(500));
    }
  };
  const auto on_end = [&](const Ending& verdict) {
    announce(verdict, speaks_for_job(rank, verdict));
    if (verdict.kind != Ending::Kind::finished) std::_Exit(verdict.status);
  };

  std::optional<Membership> membership;
  const Ending joining =
      attempt([&] { membership.emplace(settle_seat(assignment, options), options.timeout(), on_end); });
  if (!membership) {
    announce(joining, assignment.local_rank == 0);
    return joining.status;
  }
  const Ending mine = attempt([&] {
    const World& world = membership->connect();
    share_cores(world);
    work(world);
  });
  return membership->leave(mine).status;
}

}  // namespace burnish
