#include "cli/run_command.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/driver.h"
#include "cli/outcome.h"
#include "cli/ranks/agreement.h"
#include "cli/ranks/launcher.h"
#include "cli/ranks/rank.h"
#include "cli/settings.h"

namespace burnish {
namespace {

using Arguments = std::span<const std::string>;

/// A command, from reading its options to running it.
struct Job {
  Job(const CommandEntry& command, Arguments words) : entry(command), arguments(words), prepared(command) {}

  void read() {
    // Under another launcher, each process of a command that only samples stays a job of its own.
    if (entry.uses_ranks) assignment = find_assignment(this_environment());
    if (!entry.takes_job && assignment && !assignment->report_to) assignment.reset();
    prepared.table.apply_all(read_settings(arguments, prepared.table));
    if (entry.takes_job)
      configs = prepared.configs.apply(prepared.table, assignment ? assignment->seat.size : 1, entry.uses_ranks);
    if (entry.name.starts_with("plan ")) prepared.launch.check_shares();
    if (!entry.uses_ranks) return;
    if (entry.default_ranks && !assignment && !prepared.table.given("num_processes"))
      prepared.launch.num_processes = entry.default_ranks();
    if (stands_for_machine()) take_machine();
    if (!assignment) prepared.launch.check();
    if (assignment || needs_launcher()) refuse_streams(arguments, prepared.table);
    if (assignment && !assignment->report_to && restarts().most > 0) {
      throw InputError("max_restarts is set, but another launcher has started this process.",
                       "Have that launcher restart the job, and pass --resume_from_checkpoint true.");
    }
  }

  /// Only a command that trains has anything to go on from.
  [[nodiscard]] Restarts restarts() const {
    if (!entry.takes_job || entry.name.find(' ') != std::string::npos) return {};
    return {std::stoll(prepared.table.find("max_restarts")->value), prepared.table.find("output_dir")->value};
  }

  [[nodiscard]] bool needs_launcher() const { return prepared.launch.num_processes > 1 || restarts().most > 0; }

  /// Clusters often start one process on each machine, and leave that to start the machine's ranks.
  [[nodiscard]] bool stands_for_machine() const {
    const LaunchOptions& launch = prepared.launch;
    return assignment && launch.num_machines == assignment->seat.size && launch.num_processes > launch.num_machines;
  }

  void take_machine() {
    LaunchOptions& launch = prepared.launch;
    const Seat seat = std::exchange(assignment, {})->seat_with(launch);
    launch.machine_rank = seat.rank;
    if (launch.main_process_ip.empty()) launch.main_process_ip = seat.all_on_this_machine ? loopback : seat.host;
    if (launch.main_process_port == 0) launch.main_process_port = seat.port;
  }

  void run(const World& world, Console& console) const {
    if (world.all().size() > 1) check_same_job(world.all(), entry.name, prepared.table);
    if (!configs.note.empty()) console.note(configs.note);
    std::vector<std::string> names;
    for (const auto& list : {prepared.table.given_without_effect(), configs.without_effect}) {
      for (const std::string& name : list) {
        if (std::ranges::count(names, name) == 0) names.push_back(name);
      }
    }
    if (!names.empty()) {
      console.note(fmt::format("These options have no effect in Burnish: {}.", fmt::join(names, ", ")));
    }
    std::optional<Driver> driver = take_driver();
    prepared.command->run({prepared.table, console, world, prepared.json, driver ? &*driver : nullptr,
                           static_cast<int>(prepared.launch.num_processes),
                           static_cast<int>(prepared.launch.num_machines)});
  }

  [[nodiscard]] std::vector<std::string> command_line(const Path& program) const {
    std::vector<std::string> words = {program};
    for (const auto word : std::views::split(entry.name, ' ')) words.emplace_back(word.begin(), word.end());
    words.insert(words.end(), arguments.begin(), arguments.end());
    return words;
  }

  const CommandEntry& entry;
  Arguments arguments;
  PreparedCommand prepared;
  ConfigOptions::Summary configs;
  /// Set when this process is one rank of several.
  std::optional<Assignment> assignment;
};

}  // namespace

int run_command(const CommandEntry& entry, Arguments arguments, Console& console, const Path& program) {
  Job job(entry, arguments);
  if (const Ending reading = attempt([&] { job.read(); }); reading.status != 0) {
    return job.assignment ? fail_alone(*job.assignment, reading, console) : tell(reading, console);
  }
  const LaunchOptions& options = job.prepared.launch;
  if (!job.assignment) stop_when_driver_goes();
  if (job.assignment) {
    return run_as_rank(*job.assignment, options, console, [&](const World& world) { job.run(world, console); });
  }
  if (entry.uses_ranks && job.needs_launcher()) {
    return tell(launch(job.command_line(program), options, job.restarts(), console), console);
  }
  job.run(World(), console);
  return 0;
}

}  // namespace burnish
