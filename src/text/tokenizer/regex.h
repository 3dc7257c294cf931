#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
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

  /// A pattern in PCRE2's own dialect, which is close to Python's. A dot matches a line end too.
  static Regex perl(std::string_view pattern);

  /// Whether such a pattern matches anywhere in valid UTF-8. A search that takes too long finds nothing.
  [[nodiscard]] bool occurs_in(std::string_view text) const;

  struct Match {
    ByteSpan span;
    /// Whether further text could still complete or change it. It then has no groups.
    bool is_partial = false;
    /// The named groups that took part.
    std::map<std::string, std::string> groups;
  };
  /// Such a pattern's first match from `start` on, in a text that is whole or may still grow.
  [[nodiscard]] std::optional<Match> search(std::string_view text, size_t start, bool is_whole = true) const;

  /// Matches exactly this text.
  static Regex literal(std::string_view text);

  /// Replaces `matches` with all matches in valid UTF-8, from left to right and without overlap.
  void find_all(std::string_view text, std::vector<ByteSpan>& matches) const;

 private:
  Regex() = default;
  void compile(std::string_view source, uint32_t options);

  /// Null for a literal.
  std::shared_ptr<pcre2_real_code_8> code_;
  std::string pattern_;
};

}  // namespace burnish::tokenizer
