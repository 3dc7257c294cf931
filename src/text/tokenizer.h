#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/example.h"
#include "io/files/files.h"
#include "text/byte_span.h"

namespace burnish {

/// Whether encoding adds the tokenizer's own special tokens, such as BOS, or decoding keeps special tokens.
enum class Specials { without, with };

struct Encoding {
  std::vector<TokenId> ids;
  /// For each token, the bytes of the input that it came from, untrimmed. Empty for a token that the tokenizer added.
  std::vector<ByteSpan> spans;
};

/// Control tokens that stay plain text where they touch certain bytes of the input.
struct AsText {
  std::span<const TokenId> tokens;
  std::span<const ByteSpan> spans;
};

/// One that a job adds to the vocabulary.
struct NewToken {
  std::string content;
  bool special = true;
};

/// A model's tokenizer. It is immutable, cheap to copy, and safe to use from many threads at once.
class Tokenizer {
 public:
  /// Reads tokenizer.json, or else vocab.json with merges.txt, or else tokenizer.model, with the configs beside them.
  static Tokenizer load(const Path& folder, std::span<const NewToken> more = {});

  [[nodiscard]] std::vector<TokenId> encode(std::string_view text, Specials specials, AsText plain = {}) const;
  [[nodiscard]] Encoding encode_with_spans(std::string_view text, Specials specials, AsText plain = {}) const;
  /// Valid UTF-8. Ids beyond the vocabulary, which padded embeddings allow, decode to nothing.
  [[nodiscard]] std::string decode(std::span<const TokenId> ids, Specials specials) const;
  /// The same for tokens that follow these. Some tokenizers drop the space with which a text starts.
  [[nodiscard]] std::string decode_after(std::span<const TokenId> before, std::span<const TokenId> ids,
                                         Specials specials) const;

  /// The id of a vocabulary entry or added token, such as "<|im_end|>".
  [[nodiscard]] std::optional<TokenId> id_of(std::string_view token) const;
  /// The vocabulary entry or added token with this id; empty when there is none.
  [[nodiscard]] std::string token(TokenId id) const;
  /// Whether it is an added token, which is cut out of the text before anything else, as control tokens are.
  [[nodiscard]] bool is_added(TokenId id) const;
  /// Whether it is an added token that decoding may leave out.
  [[nodiscard]] bool is_special(TokenId id) const;
  /// One more than the largest id.
  [[nodiscard]] int64_t size() const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace burnish
