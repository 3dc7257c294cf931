#include "cli/help.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <sstream>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/completion.h"
#include "cli/listing.h"
#include "compat/settings.h"
#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

using namespace listing;

constexpr size_t screen_width = 100;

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

constexpr std::array<std::string_view, 3> headings = {"Train", "Use a model", "Look before and after"};

std::string_view heading_of(const CommandEntry& entry) {
  if (!entry.options_of.empty()) return headings[2];
  if (entry.takes_job) return headings[0];
  return std::ranges::count(words_of("compare report doctor"), entry.name) > 0 ? headings[2] : headings[1];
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
  const PreparedCommand prepared(entry);
  const Option* list = positional_option(prepared.table);
  std::string arguments = entry.make ? "[FILE.yaml]" : "[FILE.yaml] [key=value ...]";
  if (list != nullptr) arguments = list->name == "runs" ? "RUN..." : list->name == "models" ? "MODEL..." : "FOLDER";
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
      "Burnish post-trains language models.\nusage:   burnish COMMAND [FILE.yaml] [--option value ...]\n" +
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
      {"distill", method("teacher_model_name_or_path beta lmbda max_completion_length")},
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

}  // namespace burnish
