#include "text/tokenizer/added_tokens.h"

#include <algorithm>

#include "text/tokenizer/unicode.h"

namespace burnish::tokenizer {
namespace {

size_t edge(size_t node, char byte) { return node * 256 + static_cast<uint8_t>(byte); }

}  // namespace

AddedToken read_added_token(const Json& json, bool special) {
  special = field(json, "special", special);
  return {.content = json.is_string() ? json.get<std::string>() : field<std::string>(json, "content"),
          .special = special,
          .normalized = field(json, "normalized", !special),
          .single_word = field(json, "single_word", false),
          .lstrip = field(json, "lstrip", false),
          .rstrip = field(json, "rstrip", false)};
}

Json write_added_token(const AddedToken& token) {
  return {{"content", token.content},         {"special", token.special}, {"normalized", token.normalized},
          {"single_word", token.single_word}, {"lstrip", token.lstrip},   {"rstrip", token.rstrip}};
}

std::string pattern_of(const AddedToken& token, const Normalizer& normalizer) {
  if (!token.normalized) return token.content;
  return std::string(normalizer({token.content, {0, token.content.size()}}).bytes());
}

void TokenFinder::add(std::string_view pattern, TokenId id, const AddedToken& token) {
  if (pattern.empty()) return;
  first_bytes_.set(static_cast<uint8_t>(pattern[0]));
  size_t node = 0;
  for (const char byte : pattern) node = edges_.try_emplace(edge(node, byte), edges_.size() + 1).first->second;
  entries_.try_emplace(node, Entry{id, token});
  if (token.single_word && !word_character_) word_character_.emplace(R"([\w\p{Join_Control}])");
}

std::pair<const TokenFinder::Entry*, size_t> TokenFinder::longest_at(std::string_view text) const {
  std::pair<const Entry*, size_t> longest{nullptr, 0};
  size_t node = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto next = edges_.find(edge(node, text[at]));
    if (next == edges_.end()) break;
    node = next->second;
    if (const auto entry = entries_.find(node); entry != entries_.end()) longest = {&entry->second, at + 1};
  }
  return longest;
}

bool TokenFinder::is_inside_word(std::string_view text, ByteSpan span) const {
  std::string neighbours;
  if (span.begin > 0) neighbours += part(text, {span.begin - character_before(text, span.begin).length, span.begin});
  if (span.end < text.size()) neighbours += text.substr(span.end, character_at(text, span.end).length);
  std::vector<ByteSpan> matches;
  word_character_->find_all(neighbours, matches);
  return !matches.empty();
}

std::vector<Segment> TokenFinder::segments(std::string_view text) const {
  std::vector<Segment> result;
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const auto [entry, length] =
        first_bytes_[static_cast<uint8_t>(text[at])] ? longest_at(text.substr(at)) : std::pair{nullptr, size_t{0}};
    if (entry == nullptr) {
      ++at;
      continue;
    }
    ByteSpan span{at, at + length};
    // The search goes on from here even when white space is taken along, so a token of white space is still found.
    at = span.end;
    if (entry->token.single_word && is_inside_word(text, span)) continue;
    if (entry->token.lstrip) span.begin = std::max(done, white_space_begin(text, span.begin, done));
    if (entry->token.rstrip) span.end = white_space_end(text, std::max(done, span.end));
    if (done < span.begin) result.push_back({{done, span.begin}, std::nullopt});
    if (span.begin < span.end) result.push_back({span, entry->id});
    done = span.end;
  }
  if (done < text.size()) result.push_back({{done, text.size()}, std::nullopt});
  return result;
}

AddedTokens::AddedTokens(const std::vector<AddedToken>& tokens, const Vocabulary& vocabulary,
                         const Normalizer& normalizer) {
  for (const AddedToken& token : tokens) {
    if (token.content.empty()) continue;
    auto id = find(token.content);
    if (!id) id = vocabulary.find(token.content);
    if (!id) id = static_cast<TokenId>(std::max(id_end(), vocabulary.count()));
    ids_[token.content] = *id;
    by_id_[*id] = token;
  }
  for (const auto& [id, token] : by_id_) {
    (token.normalized ? in_normalized_text_ : in_raw_text_).add(pattern_of(token, normalizer), id, token);
  }
}

std::optional<TokenId> AddedTokens::find(std::string_view content) const {
  const auto found = ids_.find(content);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

const AddedToken* AddedTokens::token(TokenId id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : &found->second;
}

}  // namespace burnish::tokenizer
