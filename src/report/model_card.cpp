#include "report/model_card.h"

#include <algorithm>
#include <regex>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"
#include "core/version.h"
#include "io/files/digest.h"
#include "report/resolved_options.h"
#include "report/yaml.h"

namespace burnish {
namespace {

/// A card's last line, by which an edit shows.
std::string seal_of(std::string_view text) {
  Digest digest(Digest::Kind::sha256);
  digest.add(text);
  return fmt::format("<!-- Burnish replaces this card only until you edit it. {:.16} -->\n",
                     std::move(digest).finish());
}

/// The hub refuses a card whose metadata has a path in such a place.
bool names_hub_repository(const std::string& name) {
  static const std::regex form(R"(\w[\w.-]*(/\w[\w.-]*)?)");
  std::error_code unreadable;
  return name.size() < 200 && std::regex_match(name, form) && !exists(Path(name), unreadable);
}

/// Users' text, in a span that nothing in it can end.
std::string as_code(const std::string& text) {
  std::string line = printable(text);
  std::ranges::replace(line, '\n', ' ');
  std::string fence = "`";
  while (line.find(fence) != std::string::npos) fence += '`';
  return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 ? " " : "", line);
}

/// A card may be published, so it names no folder above a local file.
std::string shown(const std::string& name) {
  const Path path = Path(name).lexically_normal();
  return as_code(names_hub_repository(name) ? name
                                            : (path.has_filename() ? path : path.parent_path()).filename().string());
}

std::string front_matter(const ModelCard& card) {
  Json fields = {{"library_name", card.is_adapter ? "peft" : "transformers"},
                 {"pipeline_tag", card.is_reward_model ? "text-classification" : "text-generation"},
                 {"model_name", card.name}};
  if (names_hub_repository(card.base)) fields["base_model"] = card.base;
  for (const std::string& name : card.datasets) {
    if (names_hub_repository(name)) fields["datasets"].push_back(name);
  }
  fields["tags"] = {"generated_from_trainer", "burnish", card.method};
  if (card.is_adapter) fields["tags"].push_back("lora");
  std::string text = "---\n";
  for (const auto& [name, value] : fields.items()) text += fmt::format("{}: {}\n", name, to_yaml(value));
  return text + "---\n";
}

}  // namespace

void ModelCard::write(const Path& folder) const {
  const Path path = folder / model_card_name;
  if (exists(symlink_status(path)) && !is_untouched_card(path)) return;
  std::vector<std::string> sources(datasets.size());
  std::ranges::transform(datasets, sources.begin(), shown);
  std::string text = front_matter(*this);
  text += fmt::format("\n# {}\n\n", as_code(name));
  const bool is_merged = method == "merge";
  if (is_merged) {
    text += fmt::format(
        "{}{}, saved by `burnish merge` (Burnish {}).\n", shown(base),
        merged_adapter.empty() ? "" : fmt::format(" with the adapter {} folded in", shown(merged_adapter)), version());
  } else {
    text += fmt::format("{} {}, trained with `burnish {}` (Burnish {}){}{}.\n",
                        is_adapter ? "A LoRA adapter for" : "A fine-tuned", shown(base), method, version(),
                        sources.empty() ? "" : " on ", fmt::join(sources, ", "));
  }
  if (!teacher.empty()) text += fmt::format("Its teacher was {}.\n", shown(teacher));
  text += fmt::format("\n## Use\n\n{} loads this folder as it is. So does Burnish:\n\n```\nburnish {}\n```\n",
                      is_adapter ? "PEFT" : "transformers",
                      is_reward_model ? "score --model_name_or_path . --dataset_name answers.jsonl"
                                      : "generate --model_name_or_path . --prompt \"Why is the sky blue?\"");
  if (needs_multimodal_class) {
    text +=
        "\nLoad the base with `AutoModelForImageTextToText`, and then call `PeftModel.from_pretrained`. A class for "
        "text alone has other names for the layers, and PEFT would leave the adapter out with only a warning.\n";
  }
  if (vocabulary > 0) {
    text += fmt::format(
        "\nThe adapter adds tokens. `AutoPeftModel` classes make room for them; before `PeftModel.from_pretrained`, "
        "call `model.resize_token_embeddings({})`.\n",
        vocabulary);
  }
  if (!stop_tokens.empty()) {
    text += fmt::format(
        "\nPEFT takes the tokens that end an answer from the base model, which lacks one. So call "
        "`model.generate(..., eos_token_id=[{}])`.\n",
        fmt::join(stop_tokens, ", "));
  }
  if (!is_merged) {
    text += fmt::format(
        "\n## Training\n\n`metrics.jsonl` has the job's curves, and `{}` in its output folder the options. It ended "
        "with:\n\n",
        options_file_name);
  } else if (!results.empty()) {
    text +=
        "\n## Check\n\nThe saved weights were read back, and their log-probs compared with the trained model's:\n\n";
  }
  for (const auto& [metric, value] : results.items()) {
    if (!value.is_number()) continue;
    text += fmt::format("- {}: {}\n", as_code(metric),
                        value.is_number_float() ? fmt::format("{:.5g}", value.get<double>()) : to_line(value));
  }
  text += "\n";
  write_file(path, text + seal_of(text));
}

bool is_untouched_card(const Path& file) {
  try {
    const std::string text = read_file(file, max_config_bytes);
    const std::string_view body = std::string_view(text).substr(0, text.rfind("<!--"));
    return text.substr(body.size()) == seal_of(body);
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace burnish
