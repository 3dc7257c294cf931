#include "train/token_training.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/strings.h"
#include "engine/untrained_tokens.h"

namespace burnish {

std::vector<int64_t> tokens_to_train(const ModelSpec& model_spec, const Formatter& formatter, const Dataset& rows) {
  const std::optional<LoraConfig>& lora = model_spec.tuning.lora;
  if (!lora || model_spec.config.encoder) return {};
  const std::vector<TokenId> added = formatter.new_tokens();
  std::set<int64_t> tokens(added.begin(), added.end());
  if (is_set(lora->json(), LoraConfig::tokens_key)) return {tokens.begin(), tokens.end()};

  const Tokenizer& tokenizer = formatter.tokenizer();
  const int64_t vocabulary = model_spec.config.vocabulary;
  std::vector<uint8_t> occurs(vocabulary);
  for (const Row& row : rows.rows) {
    for (const Example& example : row) {
      for (const TokenId token : example.tokens) occurs[token] = 1;
    }
  }
  constexpr int64_t most_spare_rows = 16;
  std::vector<TokenId> reserved;
  std::vector<TokenId> used;
  for (TokenId id = 0; id < std::min(vocabulary, tokenizer.size() + most_spare_rows); ++id) {
    if (!tokenizer.is_added(id) && id < tokenizer.size()) continue;
    reserved.push_back(id);
    if (occurs[id] != 0) used.push_back(id);
  }
  const bool stops_after_turns = model_spec.stop_tokens(formatter.stop_tokens()) == model_spec.stop_tokens({});
  for (const TokenId token : untrained_among(used, reserved, model_spec, stops_after_turns)) tokens.insert(token);
  return {tokens.begin(), tokens.end()};
}

std::vector<int64_t> tokens_trained_in(const Path& checkpoint) {
  const Path path = checkpoint / adapter_config_name;
  std::set<int64_t> tokens;
  const Json lists = exists(path) ? read_json_object(path).value(LoraConfig::tokens_key, Json()) : Json();
  for (const Json& token : lists.is_null() ? lists : lists.flatten()) {
    if (token.is_number_unsigned()) tokens.insert(token.get<int64_t>());
  }
  return {tokens.begin(), tokens.end()};
}

std::string list_tokens(const std::vector<int64_t>& tokens, const Tokenizer& tokenizer) {
  std::vector<std::string> words(tokens.size());
  std::ranges::transform(tokens, words.begin(),
                         [&](int64_t id) { return in_quotes(tokenizer.token(static_cast<TokenId>(id))); });
  return fmt::to_string(fmt::join(words, ", "));
}

}  // namespace burnish
