#include "io/formats/zip.h"

#include <cstdint>

#include "core/error.h"

// The offsets are those of PKWARE's APPNOTE, sections 4.3 and 4.5.3.

namespace burnish {
namespace {

[[noreturn]] void reject_archive() { throw InputError("it is not a whole zip archive."); }

std::string_view part(std::string_view bytes, uint64_t at, uint64_t count) {
  if (at > bytes.size() || count > bytes.size() - at) reject_archive();
  return bytes.substr(at, count);
}

uint64_t number(std::string_view bytes, uint64_t at, size_t count) {
  uint64_t value = 0;
  part(bytes, at, count).copy(reinterpret_cast<char*>(&value), count);
  return value;
}

std::string_view central_directory(std::string_view archive) {
  constexpr size_t shortest_ending = 22;
  constexpr size_t longest_ending = 66'000;
  const std::string_view tail = archive.substr(archive.size() - std::min(archive.size(), longest_ending));
  const size_t end = tail.rfind("PK\x05\x06");
  if (end == std::string_view::npos || tail.size() - end < shortest_ending) reject_archive();
  if (end < 20 || part(tail, end - 20, 4) != "PK\x06\x07")
    return part(archive, number(tail, end + 16, 4), number(tail, end + 12, 4));
  const std::string_view wide_end = part(archive, number(tail, end - 12, 8), 56);
  return part(archive, number(wide_end, 48, 8), number(wide_end, 40, 8));
}

/// The numbers that did not fit into an entry's own fields.
std::string_view wide_fields(std::string_view extras) {
  while (extras.size() >= 4) {
    const std::string_view content = part(extras, 4, number(extras, 2, 2));
    if (number(extras, 0, 2) == 1) return content;
    extras.remove_prefix(4 + content.size());
  }
  return {};
}

}  // namespace

std::map<std::string_view, std::string_view> stored_zip_entries(std::string_view archive) {
  std::map<std::string_view, std::string_view> entries;
  for (std::string_view rest = central_directory(archive); rest.starts_with("PK\x01\x02");) {
    const std::string_view name = part(rest, 46, number(rest, 28, 2));
    const std::string_view extras = part(rest, 46 + name.size(), number(rest, 30, 2));
    size_t wide_taken = 0;
    const auto field = [&](size_t at) {
      const uint64_t narrow = number(rest, at, 4);
      return narrow != UINT32_MAX ? narrow : number(wide_fields(extras), 8 * wide_taken++, 8);
    };
    const uint64_t size = field(24);
    field(20);  // The packed size, which may have a wide field too.
    const uint64_t start = field(42);
    const std::string_view header = part(archive, start, 30);
    if (number(rest, 10, 2) == 0)
      entries[name] = part(archive, start + header.size() + number(header, 26, 2) + number(header, 28, 2), size);
    rest.remove_prefix(part(rest, 0, 46 + name.size() + extras.size() + number(rest, 32, 2)).size());
  }
  return entries;
}

}  // namespace burnish
