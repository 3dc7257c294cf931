#include "data/answers/thought.h"

#include <algorithm>
#include <vector>

#include "core/strings.h"
#include "text/chat/channels.h"

namespace burnish::answers {
namespace {

constexpr std::string_view opening = "<think>";
constexpr std::string_view closing = "</think>";

bool opens_thought(std::span<const TokenId> prompt, const Tokenizer& tokenizer) {
  // Enough for the tag and the line breaks after it, at one byte a token.
  constexpr size_t reach = 32;
  const std::string end = tokenizer.decode(prompt.last(std::min(reach, prompt.size())), Specials::with);
  return std::string_view(end).substr(0, end.find_last_not_of(" \t\r\n") + 1).ends_with(opening);
}

std::vector<TokenId> special_tags(const Tokenizer& tokenizer) {
  std::vector<TokenId> ids;
  for (const std::string_view tag : {opening, closing}) {
    const std::optional<TokenId> id = tokenizer.id_of(tag);
    if (id && tokenizer.decode(std::span(&*id, 1), Specials::without).empty()) ids.push_back(*id);
  }
  return ids;
}

}  // namespace

std::string with_thought_tags(std::string text, std::span<const TokenId> prompt, std::span<const TokenId> completion,
                              const Tokenizer& tokenizer) {
  if (const auto reply = chat::read_channels(tokenizer, completion)) return reply->with_thought_tags;
  if (const std::vector<TokenId> tags = special_tags(tokenizer); !tags.empty()) {
    // A stop token that is not special is in the tokens, but no part of the text.
    const size_t whole = tokenizer.decode(completion, Specials::without).size();
    const size_t stop = whole - std::min(whole, text.size());
    text.clear();
    for (auto from = completion.begin(); from != completion.end();) {
      auto to = std::find_first_of(from, completion.end(), tags.begin(), tags.end());
      text += tokenizer.decode({from, to}, Specials::without);
      if (to != completion.end()) text += tokenizer.token(*to++);
      from = to;
    }
    text.resize(text.size() - std::min(stop, text.size()));
  }
  if (opens_thought(prompt, tokenizer)) text.insert(0, opening);
  return text;
}

std::string_view after_thoughts(std::string_view text) {
  if (const size_t end = text.rfind(closing); end != npos) text.remove_prefix(end + closing.size());
  return text.find(opening) == npos ? text : "";
}

bool has_one_leading_thought(std::string_view text) { return text.rfind(opening) == 0 && text.find(closing) != npos; }

}  // namespace burnish::answers
