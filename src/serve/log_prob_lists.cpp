#include "serve/log_prob_lists.h"

#include "core/strings.h"

namespace burnish {
namespace {

/// As it reads within a text. After itself, it keeps any space that it starts with.
std::string token_text(TokenId token, const Tokenizer& tokenizer) {
  const std::string alone = tokenizer.decode({&token, 1}, Specials::with);
  return alone.find("\ufffd") != npos ? alone : tokenizer.decode_after({&token, 1}, {&token, 1}, Specials::with);
}

/// JSON has no infinity, and this is what OpenAI writes for it.
double listed(float log_prob) { return std::max(log_prob, -9999.0F); }

Json chat_entry(const Choice& choice, const Tokenizer& tokenizer) {
  const std::string text = token_text(choice.token, tokenizer);
  const bool is_whole = text.find("\ufffd") == npos;
  return {{"token", text},
          {"logprob", listed(choice.log_prob)},
          {"bytes", is_whole ? Json(std::vector<uint8_t>(text.begin(), text.end())) : Json()}};
}

}  // namespace

Json chat_log_probs(std::span<const Choice> rankings, size_t size, const Tokenizer& tokenizer) {
  Json content = Json::array();
  for (; !rankings.empty(); rankings = rankings.subspan(size)) {
    content.push_back(chat_entry(rankings[0], tokenizer));
    Json& top = content.back()["top_logprobs"] = Json::array();
    for (const Choice& other : rankings.subspan(1, size - 1)) top.push_back(chat_entry(other, tokenizer));
  }
  return {{"content", std::move(content)}};
}

Json completion_log_probs(std::optional<TokenId> first, std::span<const Choice> rankings, size_t size,
                          const Tokenizer& tokenizer, size_t& offset) {
  Json all;
  for (const char* key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"}) all[key] = Json::array();
  const auto add = [&](TokenId token, Json log_prob, Json top) {
    const std::string text = token_text(token, tokenizer);
    all["tokens"].push_back(text);
    all["token_logprobs"].push_back(std::move(log_prob));
    all["top_logprobs"].push_back(std::move(top));
    all["text_offset"].push_back(offset);
    offset += std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
  };
  if (first) add(*first, nullptr, nullptr);
  for (; !rankings.empty(); rankings = rankings.subspan(size)) {
    Json top = Json::object();
    // The token's own comes last, so that of two with one text the likelier stays.
    for (size_t i = 1; i <= size; ++i)
      top.emplace(token_text(rankings[i % size].token, tokenizer), listed(rankings[i % size].log_prob));
    add(rankings[0].token, listed(rankings[0].log_prob), std::move(top));
  }
  return all;
}

}  // namespace burnish
