#include "model/loading/generation_config.h"

#include <algorithm>

#include "io/formats/json.h"

namespace burnish {
namespace {

constexpr const char* file_name = "generation_config.json";

/// Without such a file, transformers takes the token ids from config.json.
Json read_generation_config(const ModelFiles& files) {
  for (const Path& folder : {files.adapter.value_or(files.base), files.base}) {
    if (std::filesystem::exists(folder / file_name)) return read_json_object(folder / file_name);
  }
  const Json config = read_json_object(files.base / "config.json");
  Json generation = Json::object();
  for (const char* key : {"bos_token_id", "eos_token_id", "pad_token_id"}) {
    const Json& holder = has(config, key) ? config : member(config, "text_config");
    if (has(holder, key)) generation[key] = holder[key];
  }
  return generation;
}

std::vector<TokenId> stop_tokens_in(const Json& generation, std::span<const TokenId> others) {
  std::vector<TokenId> tokens;
  // A number iterates as itself, and null as nothing.
  for (const Json& id : generation.value("eos_token_id", Json())) {
    if (id.is_number_integer()) tokens.push_back(id.get<TokenId>());
  }
  for (const TokenId token : others) {
    if (std::ranges::count(tokens, token) == 0) tokens.push_back(token);
  }
  return tokens;
}

}  // namespace

std::vector<TokenId> stop_tokens_of(const ModelFiles& files, std::span<const TokenId> others) {
  return stop_tokens_in(read_generation_config(files), others);
}

void save_generation_config(const ModelFiles& files, const Path& folder, std::span<const TokenId> others) {
  Json generation = read_generation_config(files);
  const std::vector<TokenId> tokens = stop_tokens_in(generation, others);
  if (!tokens.empty()) generation["eos_token_id"] = tokens.size() == 1 ? Json(tokens[0]) : Json(tokens);
  // With this mark, transformers may rebuild the settings from config.json, and lose the added tokens.
  generation.erase("_from_model_config");
  write_json(folder / file_name, generation);
}

}  // namespace burnish
