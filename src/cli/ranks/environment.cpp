#include "cli/ranks/environment.h"

#include <charconv>
#include <limits>

#include <fmt/format.h>
#include <unistd.h>

#include "core/os/system.h"
#include "core/strings.h"

namespace burnish {
namespace {

constexpr const char* listener_variable = "BURNISH_LISTENER";
constexpr const char* report_variable = "BURNISH_REPORT";
constexpr int last_port = 65535;

struct Variables {
  const Environment& all;

  [[nodiscard]] std::string text(std::string_view name) const {
    const auto found = all.find(name);
    return found == all.end() ? "" : found->second;
  }

  [[nodiscard]] std::optional<int> number(std::string_view name, int least = 0,
                                          int most = std::numeric_limits<int>::max()) const {
    const std::string written = text(name);
    if (written.empty()) return std::nullopt;
    int value = 0;
    const auto [end, error] = std::from_chars(written.data(), written.data() + written.size(), value);
    if (error == std::errc{} && *end == '\0' && value >= least && value <= most) return value;
    throw InputError(fmt::format("the environment variable {} is {}, but must be an integer from {} to {}.", name,
                                 in_quotes(written), least, most),
                     "Correct it, or unset it if no launcher started this process.");
  }
};

/// "node[07-09,12],login" starts with node07.
std::string first_host(std::string_view list) {
  std::string host;
  while (!list.empty() && list[0] != ',') {
    const size_t length = list[0] == '[' ? std::min(list.find(']'), list.size() - 1) + 1 : 1;
    host += list[0] == '[' ? list.substr(1, list.find_first_of("-,]") - 1) : list.substr(0, 1);
    list.remove_prefix(length);
  }
  return host;
}

std::optional<Assignment> from_torch_variables(const Variables& variables, int size) {
  if (size == 1 && variables.text(report_variable).empty()) return std::nullopt;
  const int rank = *variables.number("RANK", 0, size - 1);
  Assignment assignment{.rendezvous = {.rank = rank,
                                       .size = size,
                                       .host = variables.text("MASTER_ADDR"),
                                       .port = variables.number("MASTER_PORT", 1, last_port).value_or(0),
                                       .all_on_this_machine = variables.number("LOCAL_WORLD_SIZE") == size,
                                       .listener = variables.number(listener_variable)},
                        .report_to = variables.number(report_variable),
                        .local_rank = variables.number("LOCAL_RANK").value_or(0)};
  if (variables.text("TORCHELASTIC_USE_AGENT_STORE") == "True") {
    assignment.rendezvous.agent_attempt = variables.text("TORCHELASTIC_RESTART_COUNT");
  }
  return assignment;
}

/// Whether this process was started by hand in the terminal of `srun --pty`, which only task 0 has. It then has that
/// task's variables, though nobody starts it in the others.
bool is_started_in_srun_terminal(const Variables& variables) {
  if (variables.text("SLURM_PTY_PORT").empty() || variables.number("SLURM_PROCID") != 0) return false;
  const auto task = status_of_process(variables.number("SLURM_TASK_PID").value_or(0));
  if (!task) return true;
  // A step that is started from that terminal inherits SLURM_PTY_PORT, but its tasks have no terminal. A script that
  // every task runs keeps its commands in its own process group, which an interactive shell does not.
  return task->has_terminal && task->group != ::getpgrp();
}

/// A batch script has SLURM_NTASKS and SLURM_PROCID too, but only the tasks of srun have the variables of a step.
std::optional<Assignment> from_slurm_variables(const Variables& variables) {
  const int size = variables.number("SLURM_STEP_NUM_TASKS", 1).value_or(1);
  if (size == 1 || variables.text("SLURM_PROCID").empty() || is_started_in_srun_terminal(variables))
    return std::nullopt;
  Rendezvous rendezvous{.rank = *variables.number("SLURM_PROCID", 0, size - 1),
                        .size = size,
                        .host = variables.text("MASTER_ADDR"),
                        .port = variables.number("MASTER_PORT", 1, last_port).value_or(0),
                        .all_on_this_machine = variables.number("SLURM_STEP_NUM_NODES") == 1};
  // Steps that share a node must not share a port. These lie below the ports that the kernel hands out.
  const int64_t job = variables.number("SLURM_JOB_ID").value_or(0);
  const int64_t step = job * 31 + variables.number("SLURM_STEP_ID").value_or(0);
  return Assignment{.rendezvous = rendezvous,
                    .local_rank = variables.number("SLURM_LOCALID").value_or(0),
                    .default_host = first_host(variables.text("SLURM_STEP_NODELIST")),
                    .default_port = 20'000 + static_cast<int>(step % 9'000)};
}

}  // namespace

Rendezvous Assignment::rendezvous_with(const LaunchOptions& options) const {
  Rendezvous settled = rendezvous;
  if (settled.host.empty()) settled.host = options.main_process_ip;
  if (settled.host.empty()) settled.host = default_host;
  if (settled.port == 0) settled.port = static_cast<int>(options.main_process_port);
  if (settled.port == 0) settled.port = default_port;
  if (settled.host.empty() && !rendezvous.all_on_this_machine) {
    throw InputError(fmt::format("this process is rank {} of {}, but is not told where rank 0 is.", rendezvous.rank,
                                 rendezvous.size),
                     "Set MASTER_ADDR, or pass --main_process_ip.");
  }
  return settled;
}

Environment Assignment::as_variables() const {
  return {{"RANK", std::to_string(rendezvous.rank)},
          {"WORLD_SIZE", std::to_string(rendezvous.size)},
          {"LOCAL_RANK", std::to_string(local_rank)},
          {"LOCAL_WORLD_SIZE", rendezvous.all_on_this_machine ? std::to_string(rendezvous.size) : ""},
          {"MASTER_ADDR", rendezvous.host},
          {"MASTER_PORT", std::to_string(rendezvous.port)},
          {"TORCHELASTIC_USE_AGENT_STORE", ""},
          {listener_variable, rendezvous.listener ? std::to_string(*rendezvous.listener) : ""},
          {report_variable, report_to ? std::to_string(*report_to) : ""}};
}

std::optional<Assignment> find_assignment(const Environment& environment) {
  const Variables variables{environment};
  // torchrun under srun sets both kinds, and its own count. Some platforms set WORLD_SIZE alone, for any process.
  if (!variables.text("RANK").empty() && !variables.text("WORLD_SIZE").empty()) {
    return from_torch_variables(variables, *variables.number("WORLD_SIZE", 1));
  }
  return from_slurm_variables(variables);
}

}  // namespace burnish
