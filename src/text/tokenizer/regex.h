#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/byte_span.h"

struct pcre2_real_code_8;

namespace burnish::tokenizer {

/// A regular expression in Oniguruma's dialect, which tokenizer.json uses, run by PCRE2. Safe to share between threads.
class Regex {
 public:
  /// Throws InputError for a pattern that is malformed, or that PCRE2 cannot run with the same meaning.
  explicit Regex(std::string_view pattern);

  /// Matches exactly this text.
  static Regex literal(std::string_view text);

  /// Replaces `matches` with all matches in valid UTF-8, from left to right and without overlap.
  void find_all(std::string_view text, std::vector<ByteSpan>& matches) const;

 private:
  Regex() = default;

  /// Null for a literal.
  std::shared_ptr<pcre2_real_code_8> code_;
  std::string pattern_;
};

}  // namespace burnish::tokenizer
