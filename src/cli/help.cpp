#include "cli/help.h"

#include <algorithm>
#include <sstream>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace burnish {
namespace {

using Options = std::vector<const Option*>;
using Section = std::pair<std::string, Options>;

/// Those that `like` does not have in the same form.
Options options_in(const OptionTable& table, const OptionTable& like = {}) {
  Options all;
  for (const Option& option : table.options()) {
    const Option* same = like.find(option.name);
    if (same == nullptr || same->help != option.help || same->default_value != option.default_value)
      all.push_back(&option);
  }
  return all;
}

/// The options that do something, under their headings, in the order of their declaration.
std::vector<Section> sections_of(const Options& options) {
  std::vector<Section> sections;
  for (const Option* option : options) {
    if (option->effect != Option::Effect::honoured) continue;
    auto section = std::ranges::find(sections, option->section, &Section::first);
    if (section == sections.end()) section = sections.insert(section, {option->section, {}});
    section->second.push_back(option);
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

std::string reference_of_honoured(const Options& all) {
  std::string text;
  for (const auto& [title, options] : sections_of(all)) {
    text += fmt::format("\n### {}\n\n| Option | Values | Default | Meaning |\n|---|---|---|---|\n", title);
    for (const Option* option : options) {
      text += fmt::format("| `{}` | {} | {} | {}{} |\n", option->name, option->describe_values(),
                          option->default_value.empty() ? "" : as_code({option->default_value}), option->help,
                          option->aliases.empty() ? "" : fmt::format(" Also {}.", as_code(option->aliases)));
    }
  }
  return text;
}

std::string reference_of_foreign(const Options& all) {
  std::vector<std::string> without_effect;
  std::string refused;
  for (const Option* option : all) {
    if (option->effect == Option::Effect::none) without_effect.push_back(option->name);
    if (option->effect != Option::Effect::refused) continue;
    std::vector<std::string> neutral = option->choices;
    std::erase(neutral, "");
    refused += fmt::format("| `{}` | {} | {} |\n", option->name, as_code(neutral), option->help);
  }
  std::string text;
  if (!without_effect.empty()) {
    text += "\n### Accepted without effect\n\n" + wrapped(as_code(without_effect) + ".", 0, 120);
  }
  return refused.empty() ? text
                         : text + "\n### Refused\n\n| Option | Neutral values | Instead |\n|---|---|---|\n" + refused;
}

/// The first method stands for all in the commands that take a method's name.
bool is_listed(const CommandEntry& entry) { return entry.options_of.empty() || entry.options_of == commands()[0].name; }

std::string listed_name(const CommandEntry& entry) {
  return entry.options_of.empty() ? entry.name : entry.name.substr(0, entry.name.find(' ')) + " METHOD";
}

/// A later method is described by how it differs from the first.
std::string reference_of(const CommandEntry& entry) {
  if (entry.name.starts_with("plan "))
    return "\nIt takes the options of that method, and `--gpu`: see [plan.md](plan.md).\n";
  if (!entry.options_of.empty()) return "\nIt takes the options of that method.\n";
  const PreparedCommand prepared(entry);
  const CommandEntry& first = commands()[0];
  std::string text;
  Options options = options_in(prepared.table);
  if (entry.takes_job && &entry != &first) {
    const PreparedCommand model(first);
    std::vector<std::string> lacking;
    for (const Option& option : model.table.options()) {
      if (prepared.table.find(option.name) == nullptr) lacking.push_back(option.name);
    }
    text = "\n" +
           wrapped(fmt::format("It takes the options of `burnish {}`, less {}. These are new, or differ:", first.name,
                               as_code(lacking)),
                   0, 120);
    options = options_in(prepared.table, model.table);
  }
  return text + reference_of_honoured(options) + reference_of_foreign(options);
}

}  // namespace

std::string program_help() {
  std::string text =
      "Burnish post-trains language models.\n\nusage: burnish COMMAND [FILE.yaml] [--option value ...]\n\n";
  for (const CommandEntry& entry : commands()) {
    if (is_listed(entry)) text += fmt::format("  {:<16}{}\n", listed_name(entry), entry.summary);
  }
  return text + "\n`burnish COMMAND --help` lists a command's options, and `burnish --version` the release.";
}

std::string command_help(const CommandEntry& entry) {
  std::string text =
      fmt::format("{0}\n\nusage: burnish {1} [FILE.yaml] [--option value ...]\nexample: burnish {1} {2}\n",
                  entry.summary, entry.name, entry.example);
  const PreparedCommand prepared(entry);
  for (const auto& [title, options] : sections_of(options_in(prepared.table))) {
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

An option that is accepted without effect steers only other tools' machinery, and a run lists those that it was given.
One that is refused would change the result, so any value but null or a neutral one is an error.

The exit status is 0 when done, 2 for bad input, 1 for any other failure, and 128 + N after signal N.
)";
  for (const CommandEntry& entry : commands()) {
    if (!is_listed(entry)) continue;
    text += fmt::format("\n## burnish {}\n\n{}\n\n    burnish {} {}\n{}", listed_name(entry), entry.summary, entry.name,
                        entry.example, reference_of(entry));
  }
  text.pop_back();
  return text;
}

}  // namespace burnish
