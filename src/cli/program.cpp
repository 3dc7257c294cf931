#include "cli/program.h"

#include <algorithm>

#include <c10/util/Exception.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/help.h"
#include "cli/settings.h"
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
  const auto guess = nearest(arguments[0], names);
  throw InputError(
      fmt::format("unknown command {}.", in_quotes(arguments[0])),
      guess ? fmt::format("Did you mean {}?", *guess) : fmt::format("Choose from: {}.", fmt::join(names, ", ")));
}

void dispatch(Arguments arguments, Console& console) {
  if (arguments.empty()) throw InputError("no command is named.", program_help());
  if (asks_for_help(arguments[0]) || arguments[0] == "help") return console.result(program_help());
  if (arguments[0] == "--version") return console.result(fmt::format("burnish {}", version()));
  if (arguments[0] == "--options-reference") return console.result(options_reference());

  const CommandEntry& entry = take_command(arguments);
  if (std::ranges::any_of(arguments, asks_for_help)) return console.result(command_help(entry));

  PreparedCommand prepared(entry);
  prepared.table.apply_all(read_settings(arguments, prepared.table));
  if (const auto names = prepared.table.given_without_effect(); !names.empty()) {
    console.note(fmt::format("These options have no effect in Burnish: {}.", fmt::join(names, ", ")));
  }
  prepared.command->run({prepared.table, console, prepared.json});
}

}  // namespace

void prepare_program() {
  handle_stop_signals();
  prepare_process();
}

int run_program(const std::vector<std::string>& arguments, Console& console) {
  try {
    dispatch(arguments, console);
    return 0;
  } catch (const Interrupted& stop) {
    console.warn(stop.what());
    return 128 + stop.signal;
  } catch (const InputError& error) {
    console.error(error.what());
    return 2;
  } catch (const c10::Error& error) {
    console.error(error.what_without_backtrace());
  } catch (const std::exception& error) {
    console.error(error.what());
  }
  return 1;
}

}  // namespace burnish
