#include "data/readers/cells.h"

#include <algorithm>

#include "core/strings.h"

namespace burnish {
namespace {

/// The offset of the quote that closes the one with which a text starts.
size_t closing_quote(std::string_view text) {
  size_t at = text.find('"', 1);
  while (at != npos && text.substr(at).starts_with(R"("")")) at = text.find('"', at + 2);
  return at;
}

}  // namespace

bool Record::is_blank() const {
  return std::ranges::all_of(cells, [](std::string_view cell) { return cell.find_first_not_of(" \t\"") == npos; });
}

Record take_record(std::string_view& rest, TableSyntax syntax) {
  const auto ends_cell = [&](char letter) { return letter == syntax.separator || letter == '\n' || letter == '\r'; };
  const std::string_view all = rest;
  Record record;
  while (true) {
    size_t length = std::ranges::find_if(rest, ends_cell) - rest.begin();
    size_t end = length;
    if (rest.starts_with('"')) {
      const size_t quote = closing_quote(rest);
      const size_t after = quote == npos ? npos : std::min(rest.find_first_not_of(' ', quote + 1), rest.size());
      if (after != npos && (after == rest.size() || ends_cell(rest[after]))) {
        length = quote + 1;
        end = after;
      } else {
        record.has_loose_quote = true;
      }
    }
    record.cells.push_back(rest.substr(0, length));
    rest.remove_prefix(end);
    if (syntax.separator == '\n' || !rest.starts_with(syntax.separator)) break;
    rest.remove_prefix(syntax.is_padded && rest.substr(1).starts_with(' ') ? 2 : 1);
  }
  record.text = all.substr(0, all.size() - rest.size());
  if (rest.starts_with('\r')) rest.remove_prefix(1);
  if (rest.starts_with('\n')) rest.remove_prefix(1);
  return record;
}

std::string cell_text(std::string_view cell) {
  if (!cell.starts_with('"') || closing_quote(cell) != cell.size() - 1) return std::string(cell);
  std::string text;
  for (size_t at = 1; at + 1 < cell.size(); ++at) {
    if (cell[at] == '"' || cell.substr(at).starts_with("\r\n")) ++at;
    text += cell[at];
  }
  return text;
}

}  // namespace burnish
