#include "text/tokenizer/normalizer.h"

#include <utf8proc.h>

#include "text/tokenizer/normal_form.h"
#include "text/tokenizer/spec.h"
#include "text/tokenizer/unicode.h"

namespace burnish::tokenizer {
namespace {

/// A step is never given empty text.
using NormalizingStep = std::function<void(AlignedText&)>;

/// A step from a function that appends the new text to an empty one.
template <class Write>
NormalizingStep rewriting(Write write) {
  return [write = std::move(write)](AlignedText& text) {
    AlignedText result;
    result.reserve(text.size() + text.size() / 2);
    write(result, text);
    text = std::move(result);
  };
}

/// A step from a function that appends what becomes of one character.
NormalizingStep per_character(void (*write)(AlignedText& result, char32_t code, ByteSpan origin)) {
  return rewriting([write](AlignedText& result, const AlignedText& text) {
    for (size_t at = 0; at < text.size();) {
      const auto [code, length] = character_at(text.bytes(), at);
      write(result, code, text.origin({at, at + length}));
      at += length;
    }
  });
}

NormalizingStep normal_form(NormalForm form) {
  return [form](AlignedText& text) { to_normal_form(text, form); };
}

NormalizingStep prepend(std::string prefix) {
  return rewriting([prefix = std::move(prefix)](AlignedText& result, const AlignedText& text) {
    result.append(prefix, text.origin({0, 1}));
    result.append(text, {0, text.size()});
  });
}

NormalizingStep replace(Regex pattern, std::string content) {
  return rewriting(
      [pattern = std::move(pattern), content = std::move(content)](AlignedText& result, const AlignedText& text) {
        std::vector<ByteSpan> matches;
        pattern.find_all(text.bytes(), matches);
        size_t done = 0;
        for (const ByteSpan match : matches) {
          result.append(text, {done, match.begin});
          result.append(content, text.origin(match));
          done = match.end;
        }
        result.append(text, {done, text.size()});
      });
}

NormalizingStep strip(bool left, bool right) {
  return rewriting([left, right](AlignedText& result, const AlignedText& text) {
    const size_t begin = left ? white_space_end(text.bytes(), 0) : 0;
    result.append(text, {begin, right ? white_space_begin(text.bytes(), text.size(), begin) : text.size()});
  });
}

void lowercase(AlignedText& result, char32_t code, ByteSpan origin) {
  // The one letter whose lower case is two characters.
  if (code == U'İ') return result.append("i\u0307", origin);
  result.append(static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(code))), origin);
}

void strip_accent(AlignedText& result, char32_t code, ByteSpan origin) {
  if (!is_combining_mark(code)) result.append(code, origin);
}

void byte_level(AlignedText& result, const AlignedText& text) { append_byte_letters(result, text, {0, text.size()}); }

NormalizingStep make_step(const Json& spec) {
  const auto type = field<std::string>(spec, "type");
  if (type == "NFC") return normal_form(NormalForm::nfc);
  if (type == "NFD") return normal_form(NormalForm::nfd);
  if (type == "NFKC") return normal_form(NormalForm::nfkc);
  if (type == "NFKD") return normal_form(NormalForm::nfkd);
  if (type == "Prepend") return prepend(field<std::string>(spec, "prepend"));
  if (type == "Replace") return replace(pattern_field(spec), field<std::string>(spec, "content"));
  if (type == "Strip") return strip(field<bool>(spec, "strip_left"), field<bool>(spec, "strip_right"));
  if (type == "Lowercase") return per_character(lowercase);
  if (type == "StripAccents") return per_character(strip_accent);
  if (type == "ByteLevel") return rewriting(byte_level);
  refuse("normalizer", type);
}

}  // namespace

Normalizer::Normalizer(const Json& spec) {
  for (const Json& step : steps_of(spec, "normalizers")) steps_.push_back(make_step(step));
}

AlignedText Normalizer::operator()(AlignedText text) const {
  for (const NormalizingStep& step : steps_) {
    if (!text.empty()) step(text);
  }
  return text;
}

void append_byte_letters(AlignedText& result, const AlignedText& text, ByteSpan span) {
  size_t done = span.begin;
  for (size_t at = span.begin; at < span.end; ++at) {
    const auto byte = static_cast<uint8_t>(text.bytes()[at]);
    if (byte > ' ' && byte <= '~') continue;  // These spell themselves, and are copied in runs.
    result.append(text, {done, at});
    result.append(letter_of_byte(byte), text.origin({at, at + 1}));
    done = at + 1;
  }
  result.append(text, {done, span.end});
}

}  // namespace burnish::tokenizer
