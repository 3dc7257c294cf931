#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/byte_span.h"

namespace burnish::tokenizer {

inline std::string_view part(std::string_view text, ByteSpan span) {
  return text.substr(span.begin, span.end - span.begin);
}

/// UTF-8 text on its way through the pipeline. Each byte remembers the characters of the input that it stands for.
class AlignedText {
 public:
  static constexpr size_t max_input_size = INT32_MAX;

  AlignedText() = default;
  /// A part of the input itself.
  AlignedText(std::string_view input, ByteSpan span);

  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  [[nodiscard]] size_t size() const { return bytes_.size(); }
  [[nodiscard]] bool empty() const { return bytes_.empty(); }

  /// The input that these bytes stand for. An empty span counts as the byte after it, or at the end as the last.
  [[nodiscard]] ByteSpan origin(ByteSpan span) const;

  void reserve(size_t size);
  void append(std::string_view bytes, ByteSpan origin);
  void append(char32_t code, ByteSpan origin);
  /// Copies a part of another text, with its origins.
  void append(const AlignedText& other, ByteSpan span);

 private:
  /// Half the size of a ByteSpan, as there is one for each byte.
  struct Origin {
    uint32_t begin;
    uint32_t end;
  };

  void attribute_new_bytes(ByteSpan origin);

  std::string bytes_;
  std::vector<Origin> origins_;
};

}  // namespace burnish::tokenizer
