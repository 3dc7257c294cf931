#include "text/tokenizer/settings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <set>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "text/tokenizer/spec.h"

namespace burnish::tokenizer {
namespace {

using Names = std::array<std::string_view, 7>;

constexpr Names standard_names{"bos_token", "eos_token", "unk_token", "sep_token",
                               "pad_token", "cls_token", "mask_token"};

/// In the order of `standard_names`.
Names default_tokens(Family family) {
  constexpr std::string_view end = "<|endoftext|>";
  if (family == Family::gpt2) return {end, end, end};
  if (family == Family::qwen2) return {"", end, end, "", end};
  if (family == Family::roberta) return {"<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"};
  if (family == Family::llama) return {"<s>", "</s>", "<unk>"};
  return {};
}

Family family_of(std::string_view name) {
  if (name.ends_with("Fast")) name.remove_suffix(4);
  if (name == "GPT2Tokenizer" || name == "gpt2") return Family::gpt2;
  if (name == "Qwen2Tokenizer" || name.starts_with("qwen2") || name.starts_with("qwen3")) return Family::qwen2;
  if (name == "RobertaTokenizer" || name == "BartTokenizer" || name == "roberta" || name == "bart")
    return Family::roberta;
  return name == "LlamaTokenizer" ? Family::llama : Family::other;
}

/// Calls `read` with a file's object, which is empty when there is no such file, and names the file in errors.
template <class Read>
void with_file(const Path& path, Read read) {
  const Json json = read_optional_object(path);
  try {
    read(json);
  } catch (const InputError& error) {
    throw error.at(path.string());
  }
}

AddedToken read_special(std::string_view name, const Json& value) {
  if (!value.is_string() && !has(value, "content")) {
    throw InputError(fmt::format(R"({} holds {}, but a token is text or an object with "content".)", in_quotes(name),
                                 describe(value)),
                     "Correct that key.");
  }
  AddedToken token = read_added_token(value, true);
  token.special = true;
  return token;
}

/// Collects special tokens from one file after another. A later file wins.
struct SpecialTokenReader {
  /// None for a name that is set to null.
  std::map<std::string, std::optional<AddedToken>, std::less<>> named;
  std::vector<AddedToken> extra;

  void read(const Json& file) {
    for (const auto& [key, value] : file.items()) {
      if (key == "additional_special_tokens" || key == "extra_special_tokens") {
        if (value.is_object()) read(value);
        if (!value.is_array()) continue;
        for (const Json& token : value) extra.push_back(read_special(key, token));
      } else if (std::ranges::count(standard_names, key) > 0 || (key.ends_with("_token") && value.is_string())) {
        named[key] = value.is_null() ? std::nullopt : std::optional(read_special(key, value));
      }
    }
  }
};

int64_t parse_id(const std::string& text) {
  int64_t id = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, id).ptr == end && Vocabulary::is_possible_id(id)) return id;
  throw InputError(fmt::format("an added token has the id {}, which is not a token id.", in_quotes(text)),
                   "Correct that id.");
}

void read_model_config(const Json& model, const SpecialTokenReader& specials, Settings& settings) {
  if (settings.class_name.empty()) {
    settings.class_name = field(model, "tokenizer_class", field<std::string>(model, "model_type", ""));
  }
  for (const std::string name : {"bos_token", "eos_token"}) {
    if (name == "bos_token" && specials.named.contains(name)) continue;
    const Json& value = member(model, name + "_id");
    const Json& id = value.is_array() && !value.empty() ? value[0] : value;
    if (id.is_number_integer() && Vocabulary::is_possible_id(id.get<int64_t>())) {
      settings.model_ids[name] = id.get<TokenId>();
    }
  }
}

/// The standard names come first, in their order, which decides the ids of tokens that are new.
void name_special_tokens(SpecialTokenReader specials, Settings& settings) {
  const Names defaults = default_tokens(settings.family);
  for (size_t i = 0; i < standard_names.size(); ++i) {
    if (auto given = specials.named.extract(std::string(standard_names[i]))) {
      if (given.mapped()) settings.named.emplace_back(given.key(), *given.mapped());
    } else if (!defaults[i].empty()) {
      settings.defaults.emplace_back(standard_names[i], AddedToken{std::string(defaults[i]), true});
    }
  }
  for (const auto& [name, token] : specials.named) settings.named.emplace_back(name, *token);
  settings.extra = std::move(specials.extra);
}

bool is_named(const Settings& settings, const std::string& content) {
  return std::ranges::any_of(settings.named, [&](const auto& entry) { return entry.second.content == content; });
}

void read_added_tokens_json(const Json& ids, Settings& settings) {
  for (const auto& [content, id] : ids.items()) {
    const bool special =
        is_named(settings, content) || std::ranges::count(settings.extra, content, &AddedToken::content) > 0;
    settings.added[parse_id(to_line(id))] = {.content = content, .special = special, .normalized = !special};
  }
}

}  // namespace

std::string_view class_of(Family family) {
  if (family == Family::gpt2) return "GPT2Tokenizer";
  if (family == Family::qwen2) return "Qwen2Tokenizer";
  if (family == Family::roberta) return "RobertaTokenizer";
  return family == Family::llama ? "LlamaTokenizer" : "";
}

Format format_of(const Path& folder) {
  const auto holds = [&](std::string_view name) {
    std::error_code unreadable;
    return std::filesystem::exists(folder / name, unreadable);
  };
  if (holds("tokenizer.json")) return Format::tokenizer_json;
  if (holds("vocab.json") && holds("merges.txt")) return Format::vocab_and_merges;
  return holds("tokenizer.model") ? Format::sentence_piece : Format::none;
}

Json read_optional_object(const Path& path) {
  std::error_code unreadable;
  return std::filesystem::exists(path, unreadable) ? read_json_object(path) : Json::object();
}

Settings read_settings(const Path& folder) {
  Settings settings;
  SpecialTokenReader specials;
  // A config that lists the added tokens supersedes the two older files.
  bool lists_added_tokens = false;
  with_file(folder / "tokenizer_config.json", [&](const Json& config) {
    settings.class_name = field<std::string>(config, "tokenizer_class", "");
    if (has(config, "add_prefix_space")) settings.add_prefix_space = field<bool>(config, "add_prefix_space");
    settings.add_bos_token = field(config, "add_bos_token", false);
    settings.add_eos_token = field(config, "add_eos_token", false);
    settings.legacy = field(config, "legacy", true);
    specials.read(config);
    lists_added_tokens = has(config, "added_tokens_decoder");
    for (const auto& [id, token] : member(config, "added_tokens_decoder").items()) {
      settings.added[parse_id(id)] = read_added_token(token, false);
    }
  });
  if (!lists_added_tokens) with_file(folder / "special_tokens_map.json", [&](const Json& map) { specials.read(map); });
  with_file(folder / "config.json", [&](const Json& model) { read_model_config(model, specials, settings); });

  settings.family = format_of(folder) == Format::sentence_piece ? Family::llama : family_of(settings.class_name);
  name_special_tokens(std::move(specials), settings);
  if (!lists_added_tokens) {
    with_file(folder / "added_tokens.json", [&](const Json& ids) { read_added_tokens_json(ids, settings); });
  }
  return settings;
}

std::optional<std::string> Settings::special(std::string_view name) const {
  for (const auto* tokens : {&named, &defaults}) {
    for (const auto& [key, token] : *tokens) {
      if (key == name) return token.content;
    }
  }
  return std::nullopt;
}

std::vector<AddedToken> Settings::tokens_to_add() const {
  std::vector<AddedToken> tokens;
  std::set<std::string> seen;
  const auto add = [&](const AddedToken& token) {
    if (seen.insert(token.content).second) tokens.push_back(token);
  };
  for (auto [id, token] : added) {
    token.special = token.special || is_named(*this, token.content);
    add(token);
  }
  auto all_named = named;
  all_named.insert(all_named.end(), defaults.begin(), defaults.end());
  std::ranges::stable_sort(all_named, {},
                           [](const auto& entry) { return std::ranges::find(standard_names, entry.first); });
  for (const auto& [name, token] : all_named) add(token);
  for (const AddedToken& token : extra) add(token);
  return tokens;
}

}  // namespace burnish::tokenizer
