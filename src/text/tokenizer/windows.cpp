#include "text/tokenizer/windows.h"

#include <algorithm>
#include <optional>

namespace burnish::tokenizer {
namespace {

struct Window {
  ByteSpan bytes;
  Encoding tokens;

  /// The first token that starts at this byte or later.
  [[nodiscard]] size_t token_at(size_t byte) const {
    return std::ranges::lower_bound(tokens.spans, byte, {}, &ByteSpan::begin) - tokens.spans.begin();
  }
};

/// Whether both have tokens that start within these bytes, and the same ones.
bool agree(const Window& a, const Window& b, ByteSpan bytes) {
  const size_t first_a = a.token_at(bytes.begin);
  const size_t first_b = b.token_at(bytes.begin);
  const size_t count = a.token_at(bytes.end) - first_a;
  if (count == 0 || count != b.token_at(bytes.end) - first_b) return false;
  for (size_t i = 0; i < count; ++i) {
    if (a.tokens.ids[first_a + i] != b.tokens.ids[first_b + i] ||
        a.tokens.spans[first_a + i].begin != b.tokens.spans[first_b + i].begin)
      return false;
  }
  return true;
}

size_t next_character(std::string_view text, size_t at) {
  while (at < text.size() && (text[at] & 0xc0) == 0x80) ++at;
  return std::min(at, text.size());
}

}  // namespace

void encode_in_windows(std::string_view text, size_t window_bytes,
                       const std::function<Encoding(std::string_view)>& encode,
                       const std::function<void(std::span<const TokenId>, std::span<const ByteSpan>)>& take) {
  const auto window_at = [&](size_t begin, size_t length) {
    const size_t end = next_character(text, begin + length);
    Window window{{begin, end}, encode(text.substr(begin, end - begin))};
    for (ByteSpan& span : window.tokens.spans) span = {span.begin + begin, span.end + begin};
    return window;
  };
  const size_t third = window_bytes / 48;
  // Within a run of one letter, tokens depend on where the run seems to start, so a few starts are tried.
  constexpr int most_starts = 32;
  const auto successor_of = [&](const Window& window, ByteSpan middle) -> std::optional<Window> {
    const size_t token = window.token_at(middle.begin - third);
    if (token >= window.token_at(middle.begin)) return std::nullopt;
    size_t begin = window.tokens.spans[token].begin;
    for (int tried = 0; tried < most_starts; ++tried, begin = next_character(text, begin + 1)) {
      if (Window next = window_at(begin, window_bytes); agree(window, next, middle)) return next;
    }
    return std::nullopt;
  };

  Window window = window_at(0, window_bytes);
  size_t done = 0;
  const auto take_until = [&](size_t last) {
    const size_t first = window.token_at(done);
    take(std::span(window.tokens.ids).subspan(first, last - first),
         std::span(window.tokens.spans).subspan(first, last - first));
  };
  while (window.bytes.end < text.size()) {
    const ByteSpan middle{window.bytes.end - 2 * third, window.bytes.end - third};
    if (std::optional<Window> next = successor_of(window, middle)) {
      take_until(window.token_at(middle.begin));
      done = middle.begin;
      window = *std::move(next);
    } else {
      window = window_at(window.bytes.begin, 2 * (window.bytes.end - window.bytes.begin));
    }
  }
  take_until(window.tokens.ids.size());
}

}  // namespace burnish::tokenizer
