#include "cli/program.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/help.h"
#include "cli/outcome.h"
#include "cli/run_command.h"
#include "core/signals.h"
#include "core/strings.h"
#include "core/version.h"
#include "engine/runtime.h"

namespace burnish {
namespace {

using Arguments = std::span<const std::string>;

bool asks_for_help(const std::string& argument) { return argument == "--help" || argument == "-h"; }

/// Finds the command, and takes its words off the arguments.
const CommandEntry& take_command(Arguments& arguments) {
  std::vector<std::string> names;
  for (const CommandEntry& entry : commands()) {
    const size_t words = 1 + std::ranges::count(entry.name, ' ');
    if (arguments.size() >= words && fmt::to_string(fmt::join(arguments.first(words), " ")) == entry.name) {
      arguments = arguments.subspan(words);
      return entry;
    }
    names.emplace_back(entry.name);
  }
  if (std::ranges::any_of(names, [&](const std::string& name) { return name.starts_with(arguments[0] + " "); })) {
    std::erase_if(names, [&](const std::string& name) { return !name.starts_with(arguments[0] + " "); });
    throw InputError(fmt::format("{} needs the name of a method after it.", arguments[0]),
                     fmt::format("Choose from: {}.", fmt::join(names, ", ")));
  }
  const auto guess = nearest(arguments[0], names);
  throw InputError(
      fmt::format("unknown command {}.", in_quotes(arguments[0])),
      guess ? fmt::format("Did you mean {}?", *guess) : fmt::format("Choose from: {}.", fmt::join(names, ", ")));
}

int dispatch(Arguments arguments, Console& console, const Path& program) {
  const auto show = [&](const std::string& text) {
    console.result(text);
    return 0;
  };
  if (arguments.empty()) throw InputError("no command is named.", program_help());
  if (asks_for_help(arguments[0]) || arguments[0] == "help") return show(program_help());
  if (arguments[0] == "--version") return show(fmt::format("burnish {}", version()));
  if (arguments[0] == "--options-reference") return show(options_reference());

  const CommandEntry& entry = take_command(arguments);
  if (std::ranges::any_of(arguments, asks_for_help)) return show(command_help(entry));

  return run_command(entry, arguments, console, program);
}

}  // namespace

void prepare_program() {
  handle_stop_signals();
  prepare_process();
}

Path this_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

int run_program(const std::vector<std::string>& arguments, Console& console, const Path& program) {
  int status = 0;
  const Ending ending = attempt([&] { status = dispatch(arguments, console, program); });
  return ending.status == 0 ? status : tell(ending, console);
}

}  // namespace burnish
