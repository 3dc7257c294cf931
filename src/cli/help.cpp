#include "cli/help.h"

#include <algorithm>
#include <sstream>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace burnish {
namespace {

using Section = std::pair<std::string, std::vector<const Option*>>;

/// The options that do something, under their headings, in the order of their declaration.
std::vector<Section> sections_of(const OptionTable& table) {
  std::vector<Section> sections;
  for (const Option& option : table.options()) {
    if (option.effect != Option::Effect::honoured) continue;
    auto section = std::ranges::find(sections, option.section, &Section::first);
    if (section == sections.end()) section = sections.insert(section, {option.section, {}});
    section->second.push_back(&option);
  }
  return sections;
}

std::string wrapped(const std::string& text, size_t indent, size_t width) {
  std::istringstream words(text);
  std::string result;
  size_t column = width;
  for (std::string word; words >> word; column += word.size() + 1) {
    const bool fits = column + word.size() < width;
    result += fits ? " " : (result.empty() ? "" : "\n") + std::string(indent, ' ');
    result += word;
    if (!fits) column = indent;
  }
  return result + "\n";
}

std::string as_code(const std::vector<std::string>& words) {
  return words.empty() ? "" : fmt::format("`{}`", fmt::join(words, "`, `"));
}

std::string reference_of_honoured(const OptionTable& table) {
  std::string text;
  for (const auto& [title, options] : sections_of(table)) {
    text += fmt::format("\n### {}\n\n| Option | Values | Default | Meaning |\n|---|---|---|---|\n", title);
    for (const Option* option : options) {
      text += fmt::format("| `{}` | {} | {} | {}{} |\n", option->name, option->describe_values(),
                          option->default_value.empty() ? "" : as_code({option->default_value}), option->help,
                          option->aliases.empty() ? "" : fmt::format(" Also {}.", as_code(option->aliases)));
    }
  }
  return text;
}

std::string reference_of_foreign(const OptionTable& table) {
  std::vector<std::string> without_effect;
  std::string refused;
  for (const Option& option : table.options()) {
    if (option.effect == Option::Effect::none) without_effect.push_back(option.name);
    if (option.effect != Option::Effect::refused) continue;
    std::vector<std::string> neutral = option.choices;
    std::erase(neutral, "");
    refused += fmt::format("| `{}` | {} | {} |\n", option.name, as_code(neutral), option.help);
  }
  if (without_effect.empty()) return "";
  return fmt::format(
      "\n### Accepted without effect\n\nThese steer only other tools' machinery. A run lists those that it was "
      "given.\n\n{}\n### Refused\n\nThese would change the result, so any value but null or a neutral one is an "
      "error.\n\n| Option | Neutral values | Instead |\n|---|---|---|\n{}",
      wrapped(as_code(without_effect) + ".", 0, 120), refused);
}

}  // namespace

std::string program_help() {
  std::string text =
      "Burnish post-trains language models.\n\nusage: burnish COMMAND [FILE.yaml] [--option value ...]\n\n";
  for (const CommandEntry& entry : commands()) text += fmt::format("  {:<13}{}\n", entry.name, entry.summary);
  return text + "\n`burnish COMMAND --help` lists a command's options, and `burnish --version` the release.";
}

std::string command_help(const CommandEntry& entry) {
  std::string text =
      fmt::format("{0}\n\nusage: burnish {1} [FILE.yaml] [--option value ...]\nexample: burnish {1} {2}\n",
                  entry.summary, entry.name, entry.example);
  const PreparedCommand prepared(entry);
  for (const auto& [title, options] : sections_of(prepared.table)) {
    text += fmt::format("\n{}\n", title);
    for (const Option* option : options) {
      text += fmt::format("  --{}{}\n", option->name,
                          option->default_value.empty() ? "" : fmt::format(" [{}]", option->default_value));
      text += wrapped(option->help + (option->choices.empty() ? "" : fmt::format(" ({})", option->describe_values())),
                      6, 100);
    }
  }
  text.pop_back();
  return text;
}

std::string options_reference() {
  std::string text = R"(# Options

<!-- `./dev docs` writes this page from the option tables. -->

A command takes `[FILE.yaml] [--option value ...]`, and the command line beats the file, which `--config` may name too.
`--a_b v` and `--a-b=v` are the same. A boolean is bare, `true` or `False`, and `--no_a_b` turns it off. Numbers may be
written `200_000` or `2e-5`. A list is separated by spaces or commas. `null` or `None` leaves an option at its
default, and lifts a limit such as `max_length`. Relative paths start at the working folder, in a file too.

The exit status is 0 when done, 2 for bad input, 1 for any other failure, and 128 + N after signal N.
)";
  for (const CommandEntry& entry : commands()) {
    text += fmt::format("\n## burnish {0}\n\n{1}\n\n    burnish {0} {2}\n", entry.name, entry.summary, entry.example);
    const PreparedCommand prepared(entry);
    text += entry.options_of.empty() ? reference_of_honoured(prepared.table) + reference_of_foreign(prepared.table)
                                     : fmt::format("\nIt takes the options of `burnish {}`.\n", entry.options_of);
  }
  text.pop_back();
  return text;
}

}  // namespace burnish
