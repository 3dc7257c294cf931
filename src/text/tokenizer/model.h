#pragma once

#include <string_view>

#include "text/tokenizer.h"
#include "text/tokenizer/merges.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/vocabulary.h"

namespace burnish::tokenizer {

/// How SentencePiece, and every vocabulary made with it, spells a space.
constexpr std::string_view space_mark = "▁";

/// What another program needs to split words as a BPE model does.
struct BpeRules {
  /// By rank.
  std::vector<Merge> merges;
  bool ignore_merges = false;
  bool byte_fallback = false;
  /// Whether tokens within a word, or at its end, are spelled with a mark.
  bool has_affixes = false;
};

/// The stage that turns words into tokens of a vocabulary. Safe to use from many threads at once.
class Model {
 public:
  virtual ~Model() = default;

  [[nodiscard]] virtual const Vocabulary& vocabulary() const = 0;
  /// Appends the tokens of all words, with their spans in the input.
  virtual void encode(const Words& words, Encoding& encoding) const = 0;

  /// None for a model that has no list of merges.
  [[nodiscard]] virtual std::optional<BpeRules> bpe_rules() const { return std::nullopt; }
  /// The tokens whose own spelling the merges make something else of. Only these depend on `ignore_merges`.
  [[nodiscard]] virtual std::vector<TokenId> tokens_beyond_merges() const { return {}; }
};

}  // namespace burnish::tokenizer
