#pragma once

#include <functional>
#include <vector>

#include "io/formats/json.h"
#include "text/tokenizer/aligned_text.h"

namespace burnish::tokenizer {

/// The stage that rewrites text before it is cut into words.
class Normalizer {
 public:
  /// From the "normalizer" of tokenizer.json, which may be null.
  explicit Normalizer(const Json& spec);

  [[nodiscard]] AlignedText operator()(AlignedText text) const;

 private:
  std::vector<std::function<void(AlignedText&)>> steps_;
};

/// Appends a part of `text` to `result`, with each byte spelled in the byte-level alphabet.
void append_byte_letters(AlignedText& result, const AlignedText& text, ByteSpan span);

}  // namespace burnish::tokenizer
