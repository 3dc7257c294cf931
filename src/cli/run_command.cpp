#include "cli/run_command.h"

#include <algorithm>
#include <array>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/commands/train.h"
#include "cli/driver.h"
#include "cli/outcome.h"
#include "cli/ranks/agreement.h"
#include "cli/ranks/launcher.h"
#include "cli/ranks/rank.h"
#include "compat/launchers/options.h"
#include "compat/settings.h"
#include "ops/kernels/gpu/device.h"

namespace burnish {
namespace {

using Arguments = std::span<const std::string>;

Request read_request(const CommandEntry& asked, Arguments arguments) {
  if (!asked.make) return translate_job(asked, arguments);
  if (asked.takes_job) return read_job(asked, arguments);
  return {&asked, read_settings(arguments, PreparedCommand(asked).table)};
}

/// Under another launcher, each process of a command that only samples stays a job of its own.
std::optional<Assignment> assignment_for(const CommandEntry& entry) {
  const std::optional<Assignment> found = entry.uses_ranks ? find_assignment(this_environment()) : std::nullopt;
  return found && (entry.takes_job || found->report_to) ? found : std::nullopt;
}

/// A command, from reading its options to running it.
struct ReadCommand {
  ReadCommand(const CommandEntry& command, Arguments words, std::optional<Assignment>& place)
      : asked(command),
        arguments(words),
        request(read_request(asked, arguments)),
        entry(*request.command),
        prepared(entry),
        assignment(place) {
    prepared.table.apply_all(request.settings);
    if (entry.takes_job)
      configs = compat::apply_launcher_options(prepared.table, assignment ? assignment->rendezvous.size : 1,
                                               entry.uses_ranks);
    if (entry.name.starts_with("plan ")) prepared.launch.check_shares();
    if (!entry.uses_ranks) return;
    if (entry.default_ranks && !assignment && !prepared.table.given("num_processes"))
      prepared.launch.num_processes = entry.default_ranks();
    if (!asked.make && !assignment) take_all_gpus();
    if (stands_for_machine()) take_machine();
    if (!assignment) prepared.launch.check();
    if (assignment || needs_launcher()) refuse_streams(arguments, prepared.table);
    if (assignment && !assignment->report_to && restarts().most > 0) {
      throw InputError("max_restarts is set, but another launcher has started this process.",
                       "Have that launcher restart the job, and pass --resume_from_checkpoint true.");
    }
  }

  /// As LLaMA-Factory and Axolotl do, unless the job says where to run.
  void take_all_gpus() {
    const auto is_given = [&](const char* name) { return prepared.table.given(name); };
    if (std::ranges::any_of(std::array{"num_processes", "config_file", "device", "gpu_ids"}, is_given)) return;
    if (const int64_t ranks = gpu::count() * prepared.launch.num_machines; ranks > 1)
      prepared.table.apply({"num_processes", {std::to_string(ranks)}});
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
    return assignment && launch.num_machines == assignment->rendezvous.size &&
           launch.num_processes > launch.num_machines;
  }

  void take_machine() {
    LaunchOptions& launch = prepared.launch;
    const Rendezvous rendezvous = std::exchange(assignment, {})->rendezvous_with(launch);
    launch.machine_rank = rendezvous.rank;
    if (launch.main_process_ip.empty())
      launch.main_process_ip = rendezvous.all_on_this_machine ? loopback : rendezvous.host;
    if (launch.main_process_port == 0) launch.main_process_port = rendezvous.port;
  }

  void run(const World& world, Console& console) const {
    if (world.all().size() > 1) check_same_job(world.all(), entry.name, prepared.table);
    if (!configs.note.empty()) console.note(configs.note);
    for (const std::string& remark : request.remarks) console.note(remark);
    std::vector<std::string> names;
    for (const auto& list : {request.without_effect, prepared.table.given_without_effect(), configs.without_effect}) {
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
    for (const auto word : std::views::split(asked.name, ' ')) words.emplace_back(word.begin(), word.end());
    words.insert(words.end(), arguments.begin(), arguments.end());
    return words;
  }

  const CommandEntry& asked;
  Arguments arguments;
  Request request;
  const CommandEntry& entry;
  PreparedCommand prepared;
  compat::ConfigSummary configs;
  /// Set when this process is one rank of several.
  std::optional<Assignment>& assignment;
};

}  // namespace

int run_command(const CommandEntry& entry, Arguments arguments, Console& console, const Path& program) {
  std::optional<Assignment> assignment;
  std::optional<ReadCommand> read;
  const Ending reading = attempt([&] {
    assignment = assignment_for(entry);
    read.emplace(entry, arguments, assignment);
  });
  if (reading.status != 0) return assignment ? fail_alone(*assignment, reading, console) : tell(reading, console);
  const ReadCommand& job = *read;
  const LaunchOptions& options = job.prepared.launch;
  if (!assignment) stop_when_driver_goes();
  if (assignment) {
    return run_as_rank(*assignment, options, console, [&](const World& world) { job.run(world, console); });
  }
  if (entry.uses_ranks && job.needs_launcher()) {
    return tell(launch(job.command_line(program), options, job.restarts(), console), console);
  }
  job.run(World(), console);
  return 0;
}

}  // namespace burnish
