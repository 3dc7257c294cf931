#include "cli/program.h"

#include <algorithm>
#include <optional>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/completion.h"
#include "cli/help.h"
#include "cli/outcome.h"
#include "cli/run_command.h"
#include "core/os/signals.h"
#include "core/os/system.h"
#include "core/strings.h"
#include "core/version.h"
#include "engine/runtime.h"

namespace burnish {
namespace {

using Arguments = std::span<const std::string>;

/// What help is asked about: the word after --help, or an empty one. None when it is not asked for.
std::optional<std::string> help_topic(Arguments arguments) {
  for (size_t at = 0; at < arguments.size(); ++at) {
    const std::string& word = arguments[at];
    if (word.starts_with("--help=")) return word.substr(7);
    if (word == "--help" || word == "-h") return at + 1 < arguments.size() ? arguments[at + 1] : "";
  }
  return std::nullopt;
}

bool names_command(Arguments words, const std::string& name) {
  const std::string written = fmt::to_string(fmt::join(words, " "));
  // That is TRL's name for it.
  return written == name || (name.ends_with("distill") && written == name + "ation");
}

/// Finds the command, and takes its words off the arguments.
const CommandEntry& take_command(Arguments& arguments) {
  std::vector<std::string> names;
  for (const CommandEntry& entry : commands()) {
    const size_t words = 1 + std::ranges::count(entry.name, ' ');
    if (arguments.size() >= words && names_command(arguments.first(words), entry.name)) {
      arguments = arguments.subspan(words);
      return entry;
    }
    names.emplace_back(entry.name);
  }
  if (std::ranges::any_of(names, [&](const std::string& name) { return name.starts_with(arguments[0] + " "); })) {
    std::erase_if(names, [&](const std::string& name) { return !name.starts_with(arguments[0] + " "); });
    // For help, the first method stands for all.
    if (arguments.size() > 1 && help_topic(arguments.subspan(1, 1)))
      return *std::ranges::find(commands(), names[0], &CommandEntry::name);
    throw InputError(fmt::format("{} needs the name of a method after it.", arguments[0]),
                     fmt::format("Choose from: {}.", fmt::join(names, ", ")));
  }
  names.emplace_back("completion");
  const auto guess = nearest(arguments[0], names);
  throw InputError(
      fmt::format("unknown command {}.", in_quotes(arguments[0])),
      guess ? fmt::format("Did you mean {}?", *guess) : fmt::format("Choose from: {}.", fmt::join(names, ", ")));
}

/// `burnish help [COMMAND [TOPIC]]`, given the words after "help".
std::string help_about(Arguments arguments) {
  if (arguments.empty() || arguments[0].starts_with('-')) return program_help();
  if (arguments[0] == "all") return program_help(/*with_examples=*/true);
  if (arguments[0] == "completion") return completion_help();
  const std::vector<std::string> verb_alone = {arguments[0], "--help"};
  if (arguments.size() == 1) arguments = verb_alone;
  const CommandEntry& entry = take_command(arguments);
  return command_help(entry, help_topic(arguments).value_or(arguments.empty() ? "" : arguments[0]));
}

int dispatch(Arguments arguments, Console& console, const Path& program) {
  const auto show = [&](const std::string& text) {
    console.result(text);
    return 0;
  };
  if (arguments.empty()) throw InputError("no command is named.", program_help());
  if (arguments[0] == "--help=all") return show(program_help(/*with_examples=*/true));
  if (arguments[0] == "help" || help_topic(arguments.first(1))) return show(help_about(arguments.subspan(1)));
  if (arguments[0] == "--version") return show(fmt::format("burnish {}", version()));
  if (arguments[0] == "--options-reference") return show(options_reference());
  if (arguments[0] == "--defaults" && arguments.size() > 1) {
    arguments = arguments.subspan(1);
    return show(defaults_of(take_command(arguments)));
  }
  if (arguments[0] == "--complete") return show(completions(arguments.subspan(1)));
  if (arguments[0] == "completion")
    return show(help_topic(arguments) ? completion_help() : completion_script(arguments.subspan(1)));

  const CommandEntry& entry = take_command(arguments);
  if (const auto topic = help_topic(arguments)) return show(command_help(entry, *topic));

  return run_command(entry, arguments, console, program);
}

}  // namespace

void prepare_program() {
  handle_stop_signals();
  prepare_process();
}

Path this_program() { return std::filesystem::read_symlink(own_executable); }

int run_program(const std::vector<std::string>& arguments, Console& console, const Path& program) {
  int status = 0;
  const Ending ending = attempt([&] { status = dispatch(arguments, console, program); });
  return ending.status == 0 ? status : tell(ending, console);
}

}  // namespace burnish
