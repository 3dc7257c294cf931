#pragma once

#include <string>
#include <string_view>

#include <fmt/format.h>

namespace burnish {

/// A piece of a page. Only the program's own literals become markup, so users' text stays text.
class Html {
 public:
  Html() = default;

  /// Fills a literal with numbers, other pieces, and texts, which it escapes. Attributes need double quotes.
  template <size_t Size, class... Values>
  explicit Html(const char (&markup)[Size], const Values&... values)
      : markup_(sizeof...(values) == 0 ? markup : fmt::format(fmt::runtime(markup), safe(values)...)) {}

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }

  [[nodiscard]] const std::string& markup() const { return markup_; }
  [[nodiscard]] bool empty() const { return markup_.empty(); }

 private:
  static std::string safe(std::string_view text);
  static std::string safe(const Html& piece) { return piece.markup_; }
  template <class Number>
    requires std::is_arithmetic_v<Number>
  static Number safe(Number number) {
    return number;
  }

  std::string markup_;
};

}  // namespace burnish
