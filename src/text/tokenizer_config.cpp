#include "text/tokenizer_config.h"

#include <array>
#include <filesystem>

#include <nlohmann/json.hpp>

#include "text/tokenizer/settings.h"
#include "text/tokenizer/spec.h"

namespace burnish {

using namespace tokenizer;

namespace {

namespace fs = std::filesystem;

constexpr std::string_view config_name = "tokenizer_config.json";
constexpr std::string_view map_name = "special_tokens_map.json";
constexpr std::string_view template_name = "chat_template.jinja";
constexpr std::string_view processor_template_name = "chat_template.json";
constexpr std::string_view named_templates = "additional_chat_templates";

/// Most classes of transformers take only the vocabulary from tokenizer.json or tokenizer.model, and put their own
/// pipeline around it. The generic class runs the file as it stands, and so gives the ids that the model was trained
/// on.
void state_class(const Path& from, Json& config) {
  const Format format = format_of(from);
  const Settings settings = read_settings(from);
  // The generic class cannot read vocab.json, nor turn SentencePiece's leading space off.
  const bool generic = format == Format::tokenizer_json ||
                       (format == Format::sentence_piece && settings.add_prefix_space.value_or(true));
  if (!generic) {
    if (settings.family != Family::other) config.emplace("tokenizer_class", class_of(settings.family));
    return;
  }
  config["tokenizer_class"] = "PreTrainedTokenizerFast";
  // It would name code that is not copied.
  config.erase("auto_map");
  // Before transformers 5 that class adds token_type_ids, which `generate` rejects.
  if (!has(config, "model_input_names")) config["model_input_names"] = Json::array({"input_ids", "attention_mask"});
}

/// Writes out what the class or another file implied, as those may not be the same where the tokenizer is saved.
void state_special_tokens(const Path& from, Json& config) {
  for (const auto& [name, token] : read_special_tokens(from)) {
    const Json& stated = member(config, name);
    if (stated != token && member(stated, "content") != token) config[name] = token;
  }
}

/// A token may be an added one only because it is named as EOS. Listing all added tokens by id keeps them, and their
/// ids, when that name moves or more are added.
void list_added_tokens(const Path& from, std::span<const NewToken> more, Json& config) {
  const Tokenizer loaded = Tokenizer::load(from, more);
  std::vector<AddedToken> tokens = read_settings(from).tokens_to_add();
  for (const auto& [content, special] : more) tokens.push_back({content, special});
  Json& listed = config["added_tokens_decoder"] = Json::object();
  for (const AddedToken& token : tokens) {
    const std::optional<TokenId> id = loaded.id_of(token.content);
    if (id && loaded.is_added(*id)) listed[std::to_string(*id)] = write_added_token(token);
  }
}

/// For programs that read tokenizer.json alone. Keeping a vocabulary's keys in order would take minutes.
std::string with_added_tokens(const std::string& tokenizer_json, const Json& listed) {
  nlohmann::json whole = nlohmann::json::parse(tokenizer_json);
  std::map<int64_t, nlohmann::json> by_id;
  for (const auto& [id, token] : listed.items()) by_id[std::stoll(id)] = token;
  for (const nlohmann::json& token : whole["added_tokens"]) by_id[token.at("id").get<int64_t>()] = token;
  whole["added_tokens"].clear();
  for (auto& [id, token] : by_id) {
    token["id"] = id;
    whole["added_tokens"].push_back(token);
  }
  return whole.dump() + "\n";
}

}  // namespace

bool holds_tokenizer(const Path& folder) { return format_of(folder) != Format::none; }

std::vector<Path> tokenizer_files(const Path& folder) {
  constexpr auto names = std::to_array<std::string_view>({"tokenizer.json", "vocab.json", "merges.txt",
                                                          "tokenizer.model", "added_tokens.json", config_name, map_name,
                                                          template_name, processor_template_name});
  std::vector<Path> files;
  std::error_code missing;
  for (const std::string_view name : names) {
    if (fs::exists(folder / name, missing)) files.emplace_back(name);
  }
  for (const auto& entry : fs::directory_iterator(folder / named_templates, missing)) {
    const Path name = entry.path().filename();
    // A hidden file, such as macOS's "._tool_use.jinja", is no template and may not even be text.
    if (name.extension() == ".jinja" && name.native().front() != '.') files.push_back(named_templates / name);
  }
  return files;
}

SpecialTokens read_special_tokens(const Path& folder) {
  const Settings settings = read_settings(folder);
  SpecialTokens tokens;
  for (const auto& [name, token] : settings.named) tokens[name] = token.content;

  // Loaded only when the configs leave something open.
  std::optional<Tokenizer> loaded;
  const auto vocabulary = [&]() -> const Tokenizer& {
    return loaded ? *loaded : loaded.emplace(Tokenizer::load(folder));
  };
  const bool has_vocabulary = format_of(folder) != Format::none;
  for (const auto& [name, token] : settings.defaults) {
    if (!has_vocabulary || vocabulary().id_of(token.content)) tokens[name] = token.content;
  }
  for (const auto& [name, id] : settings.model_ids) {
    // Qwen's config.json names a BOS id, but its tokenizer has no BOS.
    if (!has_vocabulary || tokens.contains(name) || (name == "bos_token" && settings.family == Family::qwen2)) continue;
    if (std::string token = vocabulary().token(id); !token.empty()) tokens[name] = std::move(token);
  }
  return tokens;
}

void save_tokenizer(const Path& from, const Path& to, const TokenizerChanges& changes) {
  // All is read before anything is written, as the two folders may be one. Text loses any byte-order mark, which
  // Python would trip over.
  std::map<Path, std::string> files;
  for (const Path& name : tokenizer_files(from)) {
    files[name] = name == "tokenizer.model" ? read_file(from / name, max_vocabulary_bytes)
                                            : read_text_file(from / name, max_vocabulary_bytes);
  }
  Json config = read_optional_object(from / config_name);
  Json map = read_optional_object(from / map_name);
  state_class(from, config);
  state_special_tokens(from, config);

  const bool is_json = format_of(from) == Format::tokenizer_json;
  if (!changes.new_tokens.empty() || (!is_json && !changes.special_tokens.empty()))
    list_added_tokens(from, changes.new_tokens, config);
  if (is_json && !changes.new_tokens.empty())
    files["tokenizer.json"] = with_added_tokens(files["tokenizer.json"], config["added_tokens_decoder"]);
  for (const auto& [name, token] : changes.special_tokens) config[name] = map[name] = token;
  if (changes.chat_template) {
    // A template named "tool_use" would beat the new one whenever a chat has tools.
    std::erase_if(files, [](const auto& file) { return file.first.extension() == ".jinja"; });
    files.erase(processor_template_name);
    config.erase("chat_template");
    files[template_name] = *changes.chat_template;
  }
  files[config_name] = config.dump(2) + "\n";
  if (files.contains(map_name)) files[map_name] = map.dump(2) + "\n";

  for (const auto& [name, content] : files) {
    make_folder((to / name).parent_path());
    write_file(to / name, content);
  }
  // What another tokenizer left there could take precedence over this one.
  for (const Path& name : tokenizer_files(to)) {
    if (!files.contains(name)) fs::remove(to / name);
  }
}

}  // namespace burnish
