#include "text/chat/turn_start.h"

#include <algorithm>
#include <span>
#include <vector>

#include "text/chat/pieces.h"
#include "text/jinja/unicode.h"

namespace burnish::chat {
namespace {

using Pieces = std::span<const std::string_view>;

/// A header is much shorter. Whatever else a template puts after the last message need not be compared.
constexpr size_t most_pieces = 48;
/// How many bytes before the assistant's data its header is looked for.
constexpr size_t farthest = 16384;

/// A stretch of the chat that repeats a stretch of the prompt, white space aside.
struct Match {
  size_t end = 0;
  /// Its bytes, without white space.
  size_t size = 0;
  /// The pieces of the prompt that follow it.
  Pieces rest;
};

Match match_at(std::string_view text, size_t at, Pieces pieces) {
  Match match{.end = at, .rest = pieces};
  for (; !match.rest.empty(); match.rest = match.rest.subspan(1)) {
    const std::string_view piece = match.rest.front();
    if (is_blank(piece)) {
      match.end += static_cast<size_t>(std::ranges::mismatch(piece, text.substr(match.end)).in1 - piece.begin());
      continue;
    }
    const size_t begin = jinja::unicode::skip_space(text, match.end);
    if (!text.substr(begin).starts_with(piece)) break;
    match.end = begin + piece.size();
    match.size += piece.size();
  }
  return match;
}

/// The longest match that reaches the assistant's pass. It may go on into the assistant's data only if it is the rest
/// of the prompt, as when an answer opens with the `<think>` that the prompt supplies.
Match longest_match(const HeaderSearch& search, Pieces pieces) {
  const std::string_view own_text = search.text.substr(0, search.data);
  const size_t from = std::max(search.from, search.data - std::min(search.data, farthest));
  Match best;
  for (; !pieces.empty(); pieces = pieces.subspan(1)) {
    if (is_blank(pieces.front())) continue;
    for (size_t at = own_text.find(pieces.front(), from); at != std::string_view::npos;
         at = own_text.find(pieces.front(), at + 1)) {
      Match match = match_at(search.text, at, pieces);
      if (!match.rest.empty()) match = match_at(own_text, at, pieces);
      if (match.size > best.size && jinja::unicode::skip_space(search.text, match.end) >= search.pass) best = match;
    }
  }
  return best;
}

}  // namespace

std::optional<size_t> find_turn_start(const HeaderSearch& search, std::string_view prompt) {
  if (search.text.substr(search.from).starts_with(prompt) && search.from + prompt.size() >= search.pass) {
    return search.from + prompt.size();
  }
  const std::vector<std::string_view> pieces = split_pieces(prompt);
  const Match match = longest_match(search, Pieces(pieces).last(std::min(pieces.size(), most_pieces)));
  const size_t start = std::max(match.end, search.pass);
  const bool reaches_data = jinja::unicode::skip_space(search.text, start) >= search.data;
  const bool header_is_whole = match.size > 0 && (match.rest.empty() || !leading_tag(match.rest.front()).empty());
  return reaches_data || header_is_whole ? std::optional(start) : std::nullopt;
}

}  // namespace burnish::chat
