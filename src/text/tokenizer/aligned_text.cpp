#include "text/tokenizer/aligned_text.h"

#include <algorithm>

#include "io/files/encoding.h"
#include "text/tokenizer/unicode.h"

namespace burnish::tokenizer {

AlignedText::AlignedText(std::string_view input, ByteSpan span) : bytes_(part(input, span)), origins_(bytes_.size()) {
  for (size_t at = span.begin; at < span.end;) {
    const size_t end = at + character_at(input, at).length;
    const Origin character{static_cast<uint32_t>(at), static_cast<uint32_t>(end)};
    while (at < end) origins_[at++ - span.begin] = character;
  }
}

ByteSpan AlignedText::origin(ByteSpan span) const {
  const size_t first = std::min(span.begin, size() - 1);
  const size_t last = span.end > first ? span.end - 1 : first;
  return {origins_[first].begin, origins_[last].end};
}

void AlignedText::reserve(size_t size) {
  bytes_.reserve(size);
  origins_.reserve(size);
}

void AlignedText::append(std::string_view bytes, ByteSpan origin) {
  bytes_ += bytes;
  attribute_new_bytes(origin);
}

void AlignedText::append(char32_t code, ByteSpan origin) {
  if (code < 0x80) {
    bytes_ += static_cast<char>(code);
  } else {
    append_utf8(bytes_, code);
  }
  attribute_new_bytes(origin);
}

void AlignedText::append(const AlignedText& other, ByteSpan span) {
  bytes_ += part(other.bytes_, span);
  origins_.insert(origins_.end(), other.origins_.data() + span.begin, other.origins_.data() + span.end);
}

void AlignedText::attribute_new_bytes(ByteSpan origin) {
  const Origin narrow{static_cast<uint32_t>(origin.begin), static_cast<uint32_t>(origin.end)};
  while (origins_.size() < bytes_.size()) origins_.push_back(narrow);
}

}  // namespace burnish::tokenizer
