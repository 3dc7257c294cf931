#pragma once

#include <bitset>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "io/formats/json.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/regex.h"
#include "text/tokenizer/vocabulary.h"

namespace burnish::tokenizer {

/// A token that is cut out of the text whole, before the rest is split into words.
struct AddedToken {
  std::string content;
  /// Left out by decoding without special tokens.
  bool special = false;
  /// Looked for after normalisation instead of before it.
  bool normalized = false;
  /// Found only between word boundaries.
  bool single_word = false;
  /// Takes the white space before it, or after it, along.
  bool lstrip = false;
  bool rstrip = false;
};

/// From its text alone, or from an object with "content" and flags. `special` is the default for that flag.
AddedToken read_added_token(const Json& json, bool special);
Json write_added_token(const AddedToken& token);

/// The text that a token is looked for as, and decodes to.
std::string pattern_of(const AddedToken& token, const Normalizer& normalizer);

/// A stretch of text that is either one added token or ordinary text.
struct Segment {
  ByteSpan span;
  std::optional<TokenId> id;
};

/// Finds a set of added tokens in text: the leftmost first, and of those the longest.
class TokenFinder {
 public:
  void add(std::string_view pattern, TokenId id, const AddedToken& token);

  /// The whole text, in segments that are not empty.
  [[nodiscard]] std::vector<Segment> segments(std::string_view text) const;

 private:
  struct Entry {
    TokenId id;
    AddedToken token;
  };

  /// The longest token that starts `text`, or null, and its length.
  [[nodiscard]] std::pair<const Entry*, size_t> longest_at(std::string_view text) const;
  [[nodiscard]] bool is_inside_word(std::string_view text, ByteSpan span) const;

  // A trie. Its root is node 0, and an edge's key is node * 256 + byte.
  std::bitset<256> first_bytes_;
  std::unordered_map<size_t, size_t> edges_;
  std::unordered_map<size_t, Entry> entries_;
  /// Compiled only when a token needs it.
  std::optional<Regex> word_character_;
};

/// All added tokens of a tokenizer.
class AddedTokens {
 public:
  /// As in the library, a token keeps the id it has in the vocabulary, and otherwise takes the next free one.
  AddedTokens(const std::vector<AddedToken>& tokens, const Vocabulary& vocabulary, const Normalizer& normalizer);

  [[nodiscard]] const TokenFinder& in_raw_text() const { return in_raw_text_; }
  [[nodiscard]] const TokenFinder& in_normalized_text() const { return in_normalized_text_; }

  [[nodiscard]] std::optional<TokenId> find(std::string_view content) const;
  /// Null when this id is no added token.
  [[nodiscard]] const AddedToken* token(TokenId id) const;
  /// One more than the largest id.
  [[nodiscard]] int64_t id_end() const { return by_id_.empty() ? 0 : by_id_.rbegin()->first + 1; }

 private:
  std::map<TokenId, AddedToken> by_id_;
  std::map<std::string, TokenId, std::less<>> ids_;
  TokenFinder in_raw_text_;
  TokenFinder in_normalized_text_;
};

}  // namespace burnish::tokenizer
