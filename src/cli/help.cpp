#include "cli/help.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <sstream>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/completion.h"
#include "cli/settings.h"
#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

using Options = std::vector<const Option*>;
using Section = std::pair<std::string, Options>;

constexpr size_t screen_width = 100;
constexpr std::string_view other_keys =
    "Any other key is an option of the stage's method, such as template, output_dir or deepspeed.";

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

std::string verb_of(const CommandEntry& entry) { return entry.name.substr(0, entry.name.find(' ')); }

std::string listed_name(const CommandEntry& entry) {
  return entry.options_of.empty() ? entry.name : verb_of(entry) + " METHOD";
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

std::vector<std::string> words_of(std::string_view text) {
  std::istringstream stream{std::string(text)};
  return {std::istream_iterator<std::string>(stream), {}};
}

/// A label, and beside it a text that wraps within its column.
std::string row(const std::string& label, size_t column, const std::string& text) {
  std::string lines = wrapped(text, column, screen_width);
  return label.size() < column && lines.size() > column ? lines.replace(0, label.size(), label) : label + "\n" + lines;
}

/// Broken before an option, so that it can be pasted.
std::string example_of(const CommandEntry& entry, const std::string& label) {
  std::string text = fmt::format("{}burnish {} {}", label, entry.name, entry.example);
  const size_t cut = text.size() > screen_width ? text.rfind(" --", screen_width - 2) : std::string::npos;
  if (cut != std::string::npos) text.insert(cut, " \\\n" + std::string(label.size() + 1, ' '));
  return text + "\n";
}

constexpr std::array<std::string_view, 4> headings = {"Train", "Look before and after", "Use a model", "More"};

std::string_view heading_of(const CommandEntry& entry) {
  if (!entry.options_of.empty()) return headings[1];
  if (entry.takes_job) return headings[0];
  return std::ranges::count(words_of("generate chat score merge"), entry.name) > 0 ? headings[2] : headings[3];
}

/// "Other tools' configs" is asked for as "configs".
std::string topic_of(const Section& section) { return lower_case(section.first.substr(section.first.rfind(' ') + 1)); }

std::string flag_of(const Option& option) {
  return fmt::format("  --{}{}", option.name, option.default_value.empty() ? "" : " [" + option.default_value + "]");
}

std::string in_full(const Option& option) {
  std::string text = option.help;
  if (option.effect == Option::Effect::none) text = "Accepted, but has no effect in Burnish.";
  if (option.effect == Option::Effect::refused) text = "Refused unless its value is neutral. " + text;
  if (option.effect == Option::Effect::honoured && option.describe_values() != "text")
    text += fmt::format(" ({})", option.describe_values());
  if (!option.aliases.empty()) text += fmt::format(" Also --{}.", fmt::join(option.aliases, ", --"));
  return flag_of(option) + "\n" + wrapped(text, 6, screen_width);
}

std::string in_full(const Section& section) {
  std::string text = section.first + "\n";
  for (const Option* option : section.second) text += in_full(*option);
  return text;
}

std::string names_with(Option::Effect effect, const OptionTable& table, std::string_view title) {
  std::string names;
  for (const Option& option : table.options()) names += option.effect == effect ? " --" + option.name : "";
  return names.empty() ? "" : fmt::format("\n{}\n{}", title, wrapped(names, 2, screen_width));
}

std::string introduction(const CommandEntry& entry) {
  const char* arguments = !entry.make ? "[FILE.yaml] [key=value ...]"
                          : PreparedCommand(entry).table.find(positional_option) != nullptr ? "RUN..."
                                                                                            : "[FILE.yaml]";
  return fmt::format("{}\n{}\nusage:   burnish {} {} [--option value ...]\n{}", entry.summary,
                     entry.make ? "" : wrapped(std::string(other_keys), 0, screen_width), entry.name, arguments,
                     example_of(entry, "example: "));
}

std::string overview(const CommandEntry& entry, const OptionTable& table) {
  Options shown;
  for (const std::string& name : usual_options(entry)) {
    const Option* option = table.find(name);
    if (option != nullptr && option->effect == Option::Effect::honoured) shown.push_back(option);
  }
  const std::vector<Section> sections = sections_of(options_in(table));
  Options all;
  std::vector<std::string> topics;
  for (const Section& section : sections) {
    all.insert(all.end(), section.second.begin(), section.second.end());
    topics.push_back(topic_of(section));
  }
  if (all.size() <= 12) shown = all;

  size_t column = 0;
  for (const Option* option : shown) column = std::max(column, flag_of(*option).size() + 2);
  std::string text = introduction(entry) + "\n";
  for (const Option* option : shown) text += row(flag_of(*option), std::min<size_t>(column, 37), gist_of(*option));
  return text + "\n" +
         wrapped(fmt::format("`--help all` explains all {} options, `--help OPTION` one, and `--help GROUP` those of: "
                             "{}.",
                             all.size(), fmt::join(topics, ", ")),
                 0, screen_width);
}

std::string help_on(const CommandEntry& entry, const OptionTable& table, const std::string& topic) {
  const std::vector<Section> sections = sections_of(options_in(table));
  if (topic == "all") {
    std::string text = introduction(entry);
    for (const Section& section : sections) text += "\n" + in_full(section);
    return text + names_with(Option::Effect::none, table, "Accepted without effect") +
           names_with(Option::Effect::refused, table, "Refused unless neutral");
  }
  const auto group = std::ranges::find(sections, lower_case(topic), topic_of);
  if (group != sections.end()) return in_full(*group);
  if (const Option* option = table.find(topic.substr(topic.starts_with("--") ? 2 : 0))) return in_full(*option);
  // The rest of a command line that --help was put into.
  if (topic.empty() || topic.starts_with('-') || topic.find_first_of("./=") != std::string::npos)
    return overview(entry, table);
  const auto guess = nearest(topic, help_topics(table));
  throw InputError(fmt::format("{} has no option or group {}.", entry.name, in_quotes(topic)),
                   guess ? fmt::format("Did you mean {}?", *guess)
                         : fmt::format("`burnish {} --help` names the groups.", entry.name));
}

}  // namespace

std::string program_help(bool with_examples) {
  std::string text =
      "Burnish post-trains language models.\n\nusage:   burnish COMMAND [FILE.yaml] [--option value ...]\n" +
      example_of(commands()[0], "example: ");
  for (const std::string_view heading : headings) {
    text += fmt::format("\n{}\n", heading);
    for (const CommandEntry& entry : commands()) {
      if (!is_listed(entry) || heading_of(entry) != heading) continue;
      text += row("  " + listed_name(entry), 20, std::string(entry.summary));
      if (with_examples) text += example_of(entry, "      ");
    }
  }
  text += row("  completion SHELL", 20, std::string(completion_summary));
  if (with_examples) text += "      source <(burnish completion bash)\n";
  return text +
         "\n`burnish COMMAND --help` gives a command's example and main options, `burnish --help all` every\n"
         "command's example, and `burnish --version` the release.";
}

std::string command_help(const CommandEntry& entry, const std::string& topic) {
  std::string text = help_on(entry, PreparedCommand(entry).table, topic);
  text.pop_back();
  return text;
}

std::vector<std::string> help_topics(const OptionTable& table) {
  std::vector<std::string> topics = {"all"};
  for (const Section& section : sections_of(options_in(table))) {
    topics.push_back(topic_of(section));
    for (const Option* option : section.second) topics.push_back(option->name);
  }
  return topics;
}

std::vector<std::string> usual_options(const CommandEntry& entry) {
  const auto method = [](std::string_view own) {
    return fmt::format(
        "model_name_or_path dataset_name output_dir {} use_peft lora_r load_in_4bit learning_rate max_steps "
        "per_device_train_batch_size num_processes resume_from_checkpoint",
        own);
  };
  static const std::map<std::string, std::string> usual = {
      {"sft", method("assistant_only_loss max_length packing num_train_epochs")},
      {"reward", method("max_length num_train_epochs eval_strategy")},
      {"dpo", method("loss_type beta max_length num_train_epochs")},
      {"kto", method("beta desirable_weight max_length num_train_epochs")},
      {"ppo", method("reward_model_path reward_funcs response_length kl_coef")},
      {"grpo", method("reward_funcs num_generations max_completion_length beta")},
      {"rloo", method("reward_funcs num_generations max_completion_length beta")},
      {"train",
       "stage finetuning_type dataset dataset_dir cutoff_len lora_rank lora_target quantization_bit learning_rate "
       "pref_loss"},
      {"inspect", "model_name_or_path dataset_name chat_template_path max_length json"},
      {"eval", "model_name_or_path dataset_name max_length load_in_4bit num_processes json"},
      {"plan",
       "model_name_or_path dataset_name gpu num_processes device_memory use_peft load_in_4bit max_length "
       "per_device_train_batch_size zero_stage json"},
      {"generate", "model_name_or_path prompt dataset_name max_new_tokens temperature top_p seed load_in_4bit json"},
      {"chat", "model_name_or_path system_prompt max_new_tokens temperature top_p seed load_in_4bit"},
      {"score", "model_name_or_path dataset_name load_in_4bit json"},
  };
  if (const auto known = usual.find(entry.make ? verb_of(entry) : "train"); known != usual.end())
    return words_of(known->second);
  std::vector<std::string> in_example;
  for (const std::string& word : words_of(entry.example)) {
    if (word.starts_with("--")) in_example.push_back(word.substr(2));
  }
  return in_example;
}

std::string gist_of(const Option& option) {
  const size_t end = option.help.find(". ");
  return end == std::string::npos ? option.help : option.help.substr(0, end + 1);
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
