#pragma once

#include <span>
#include <string>
#include <vector>

#include "text/tokenizer.h"

namespace burnish {

/// Between tokens and text in which a control token differs from its mere spelling, which has a `text_mark` within.
/// Control tokens are the special ones, and the added ones that the chat template writes.
class MarkedText {
 public:
  MarkedText(Tokenizer tokenizer, const std::string& template_source);

  /// Plain text, with all such spellings marked.
  [[nodiscard]] std::string mark(std::string text) const;
  [[nodiscard]] std::string decode(std::span<const TokenId> tokens) const;
  [[nodiscard]] std::vector<TokenId> encode(std::string_view marked) const;

 private:
  [[nodiscard]] bool is_control(TokenId id) const;

  Tokenizer tokenizer_;
  /// Ascending.
  std::vector<TokenId> controls_;
};

}  // namespace burnish
