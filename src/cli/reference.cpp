#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/help.h"
#include "cli/listing.h"
#include "compat/axolotl/keys.h"
#include "compat/recipes.h"
#include "io/formats/json.h"

namespace burnish {
namespace {

using namespace listing;

std::string as_code(const std::vector<std::string>& words) {
  return words.empty() ? "" : fmt::format("`{}`", fmt::join(words, "`, `"));
}

std::string as_cell(std::string_view text) {
  std::string cell;
  for (const char letter : text) cell += letter == '|' ? std::string("\\|") : std::string(1, letter);
  return cell;
}

std::string reference_of_honoured(const Options& all) {
  std::string text;
  for (const auto& [title, options] : sections_of(all)) {
    text += fmt::format("\n### {}\n\n| Option | Values | Default | Meaning |\n|---|---|---|---|\n", title);
    for (const Option* option : options) {
      text += fmt::format("| `{}` | {} | {} | {}{} |\n", option->name, option->describe_values(),
                          option->default_value.empty() ? "" : as_code({option->default_value}), as_cell(option->help),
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

/// A later method is described by how it differs from the first.
std::string reference_of(const CommandEntry& entry) {
  if (entry.name.starts_with("plan "))
    return "\nIt takes the options of that method, and `--gpu`: see [plan.md](plan.md).\n";
  if (!entry.options_of.empty()) return "\nIt takes the options of that method.\n";
  const PreparedCommand prepared(entry);
  const CommandEntry& first = commands()[0];
  std::string text;
  Options options = options_in(prepared.table);
  if (!entry.make) {
    text = "\n" +
           wrapped(fmt::format("{} The defaults here are LLaMA-Factory's. See [llama-factory.md](llama-factory.md).",
                               other_keys),
                   0, 120);
  } else if (entry.takes_job && &entry != &first) {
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

std::string reference_of(const compat::KeyTable& keys) {
  OptionTable table;
  compat::declare(keys, table);
  const Options options = options_in(table);
  return reference_of_honoured(options) + reference_of_foreign(options);
}

}  // namespace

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
  text +=
      "\n## Axolotl's keys\n\n`burnish train` takes these beside the options of the job's method. The defaults are "
      "Axolotl's. See\n[axolotl.md](axolotl.md).\n" +
      reference_of(compat::axolotl_job_keys());
  text +=
      "\n## The alignment handbook's and open-r1's keys\n\nEach method's command takes these beside its options. See "
      "[trl.md](trl.md#recipes).\n" +
      reference_of(compat::recipe_keys());
  text.pop_back();
  return text;
}

std::string defaults_of(const CommandEntry& entry) {
  const PreparedCommand prepared(entry);
  Json defaults = Json::object();
  for (const Option& option : prepared.table.options()) {
    if (option.effect == Option::Effect::honoured) defaults[option.name] = option.default_value;
  }
  return to_line(defaults);
}

}  // namespace burnish
