#pragma once

#include <string_view>

#include "text/tokenizer.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/vocabulary.h"

namespace burnish::tokenizer {

/// How SentencePiece, and every vocabulary made with it, spells a space.
constexpr std::string_view space_mark = "▁";

/// The stage that turns words into tokens of a vocabulary. Safe to use from many threads at once.
class Model {
 public:
  virtual ~Model() = default;

  [[nodiscard]] virtual const Vocabulary& vocabulary() const = 0;
  /// Appends the tokens of all words, with their spans in the input.
  virtual void encode(const Words& words, Encoding& encoding) const = 0;
};

}  // namespace burnish::tokenizer
