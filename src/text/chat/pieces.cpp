#include "text/chat/pieces.h"

#include <algorithm>

#include "core/strings.h"

namespace burnish::chat {
namespace {

constexpr size_t longest_tag = 64;

}  // namespace

std::string_view leading_tag(std::string_view text) {
  text = text.substr(0, longest_tag);
  const bool is_angled = text.starts_with('<');
  if (!is_angled && !text.starts_with('[')) return {};
  const size_t end =
      is_angled ? text.find_first_of("<> \t\r\n", 1) : text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_/", 1);
  const bool is_closed = end != std::string_view::npos && end > 1 && text[end] == (is_angled ? '>' : ']');
  return is_closed ? text.substr(0, end + 1) : std::string_view();
}

std::vector<std::string_view> split_pieces(std::string_view text) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    size_t size = std::max(leading_tag(text).size(), std::min(text.find_first_not_of(white_space), text.size()));
    if (size == 0) size = std::min(text.find_first_of("<[ \t\r\n", 1), text.size());
    pieces.push_back(text.substr(0, size));
    text.remove_prefix(size);
  }
  return pieces;
}

bool is_blank(std::string_view text) { return text.find_first_not_of(white_space) == std::string_view::npos; }

}  // namespace burnish::chat
