#include "cli/ranks/launcher.h"

#include <algorithm>
#include <random>

#include <fmt/format.h>

#include "cli/ranks/supervisor.h"
#include "core/os/cpus.h"
#include "core/parallel.h"
#include "train/output/output_folder.h"

namespace burnish {
namespace {

/// Nothing when there are too few to go round. The hardware threads of one core go to one rank.
std::vector<int> share_of_cores(int local_rank, int ranks) {
  std::vector<std::pair<int, int>> by_core;
  for (const int cpu : allowed_cores()) by_core.emplace_back(first_sibling_of(cpu), cpu);
  std::ranges::sort(by_core);
  std::vector<int> share(by_core.size() / ranks);
  for (size_t i = 0; i < share.size(); ++i) share[i] = by_core[local_rank * share.size() + i].second;
  return share;
}

Ending launch_once(Child::Plan plan, const LaunchOptions& options, const DeferredSignals& signals,
                   const Console& console) {
  const int ranks = options.ranks_per_machine();
  Rendezvous rendezvous{.size = static_cast<int>(options.num_processes),
                        .port = static_cast<int>(options.main_process_port),
                        .all_on_this_machine = options.num_machines == 1};
  if (!rendezvous.all_on_this_machine) {
    rendezvous.host = options.main_process_ip;
    if (rendezvous.port == 0) rendezvous.port = default_main_port;
  }
  // Opened here, a free port is known to all ranks and cannot be taken in the meantime.
  Descriptor listener;
  if (options.machine_rank == 0) {
    listener = listen_on(rendezvous.host, rendezvous.port);
    rendezvous.port = local_end(listener).port;
  }

  // With more ranks than cores each has one thread, so there is no team whose members could spin.
  plan.environment["OMP_NUM_THREADS"] = std::to_string(std::max(usable_cores() / ranks, 1));

  Supervisor supervisor(console);
  for (int local_rank = 0; local_rank < ranks; ++local_rank) {
    rendezvous.rank = static_cast<int>(options.machine_rank) * ranks + local_rank;
    rendezvous.listener = rendezvous.rank == 0 ? std::optional(listener.get()) : std::nullopt;
    plan.cores = share_of_cores(local_rank, ranks);
    supervisor.start(plan, {.rendezvous = rendezvous, .local_rank = local_rank});
  }
  listener = Descriptor();
  return supervisor.wait(signals);
}

}  // namespace

Ending launch(std::vector<std::string> words, const LaunchOptions& options, const Restarts& restarts,
              Console& console) {
  Child::Plan plan{.words = std::move(words), .environment = this_environment()};
  std::random_device entropy;
  const std::string name = restarts.most > 0 ? fmt::format("{:x}{:x}", entropy(), entropy()) : "";
  plan.environment[launch_variable] = name;
  hush_stop_notice();
  const DeferredSignals signals;
  Ending ending = launch_once(plan, options, signals, console);
  const auto has_died = [&] { return ending.kind == Ending::Kind::died || ending.kind == Ending::Kind::peer_lost; };
  for (int64_t restart = 1; restart <= restarts.most && has_died() && !signals.pending(); ++restart) {
    console.warn(fmt::format("{}\nStarting again from the last checkpoint: restart {} of {}.", ending.message, restart,
                             restarts.most));
    ending = launch_once(plan, options, signals, console);
  }
  const Path claim = restarts.folder / launch_file;
  if (std::error_code gone; !name.empty() && exists(claim, gone) && read_file(claim) == name) remove(claim, gone);
  return ending;
}

}  // namespace burnish
