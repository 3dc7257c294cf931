#include "cli/ranks/agreement.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "core/version.h"
#include "report/report_options.h"
#include "train/agreement.h"

namespace burnish {
namespace {

bool names_path(std::string_view option) {
  constexpr std::array endings = {"_path",      "_dir",      "_file",       "dataset_name",
                                  "checkpoint", "deepspeed", "fsdp_config", "reward_python"};
  return std::ranges::any_of(endings, [&](const char* ending) { return option.ends_with(ending); });
}

bool names_machine(std::string_view option) { return option == "machine_rank" || option.starts_with("main_process_"); }

Json describe_job(std::string_view command, const OptionTable& table) {
  Json job = {{"the release of Burnish", version()}, {"the command", command}};
  for (const Option& option : table.options()) {
    if (option.effect != Option::Effect::honoured || names_machine(option.name)) continue;
    // Only the leading rank reports, and a run's name often has each machine's own clock in it.
    if (option.section == ReportOptions::section) continue;
    const std::string& value = option.value;
    job[option.name] = value.empty() ? "not set" : names_path(option.name) && !as_boolean(value) ? "a path" : value;
  }
  return job;
}

void refuse_stream(const std::string& name) {
  std::error_code ignored;
  const auto status = std::filesystem::status(name, ignored);
  if (!is_fifo(status) && !is_character_file(status) && !is_socket(status)) return;
  throw InputError(fmt::format("{} is a pipe or a device, but each rank must read the whole of it.", in_quotes(name)),
                   "Write it to a file, and name that.");
}

}  // namespace

void check_same_job(const Group& ranks, std::string_view command, const OptionTable& table) {
  if (const auto found = find_disagreement(describe_job(command, table), ranks)) {
    throw InputError(fmt::format("{} is {} on rank 0, but {} on rank {}.", found->key, found->first.get<std::string>(),
                                 found->theirs.get<std::string>(), found->rank),
                     "Give every rank the same options. Only paths and --machine_rank may differ.");
  }
}

void refuse_streams(std::span<const std::string> arguments, const OptionTable& table) {
  // The job's YAML file is no option.
  for (const std::string& argument : arguments) refuse_stream(argument.substr(argument.find('=') + 1));
  for (const Option& option : table.options()) {
    if (option.effect == Option::Effect::honoured && names_path(option.name)) refuse_stream(option.value);
  }
}

}  // namespace burnish
