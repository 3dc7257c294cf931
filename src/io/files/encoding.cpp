#include "io/files/encoding.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include <fmt/format.h>
#include <iconv.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view utf8_mark = "\xef\xbb\xbf";

/// Empty when there is no byte-order mark.
std::string encoding_by_mark(std::string_view bytes) {
  constexpr auto marks = std::to_array<std::pair<std::string_view, const char*>>({{utf8_mark, "UTF-8"},
                                                                                  {"\xff\xfe\0\0"sv, "UTF-32LE"},
                                                                                  {"\0\0\xfe\xff"sv, "UTF-32BE"},
                                                                                  {"\xff\xfe", "UTF-16LE"},
                                                                                  {"\xfe\xff", "UTF-16BE"}});
  const auto found = std::ranges::find_if(marks, [&](const auto& mark) { return bytes.starts_with(mark.first); });
  return found == marks.end() ? "" : found->second;
}

/// Users know encodings by Python's names, a few of which iconv spells otherwise.
std::string iconv_name(const std::string& encoding) {
  static const std::map<std::string, std::string> spellings = {
      {"latin-1", "latin1"},
      {"latin_1", "latin1"},
      {"mac_roman", "macintosh"},
      {"utf8", "utf-8"},
      {"utf_8", "utf-8"},
      {"utf-8-sig", "utf-8"},
      {"utf_8_sig", "utf-8"},
      {"euc_kr", "euc-kr"},
      {"utf-16-le", "utf-16le"},
      {"utf-16-be", "utf-16be"},
      {"euc_jp", "euc-jp"},
      {"koi8_r", "koi8-r"},
      // iconv's own Shift JIS has a yen sign in place of the backslash, which JSON needs.
      {"shift_jis", "cp932"},
      {"shift-jis", "cp932"},
      {"sjis", "cp932"},
      // Without a byte-order mark, Python takes these as little-endian, and iconv may not.
      {"utf-16", "utf-16le"},
      {"utf-32", "utf-32le"}};
  const std::string name = lower_case(encoding);
  return spellings.contains(name) ? spellings.at(name) : name;
}

std::unique_ptr<void, int (*)(iconv_t)> open_converter(const std::string& encoding) {
  // A suffix such as //IGNORE would drop text without a word.
  if (encoding.find('/') == std::string::npos) {
    iconv_t converter = iconv_open("UTF-8", iconv_name(encoding).c_str());
    if (reinterpret_cast<intptr_t>(converter) != -1) return {converter, iconv_close};
  }
  throw InputError(fmt::format("{} is not the name of an encoding.", in_quotes(encoding)),
                   "Give one that `iconv --list` shows, such as cp1252, gb18030, shift_jis or utf-16le.");
}

}  // namespace

void append_utf8(std::string& text, char32_t code) {
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const char32_t lead_bits = trailing == 0 ? 0 : 0xff80U >> trailing;
  text += static_cast<char>(lead_bits | code >> (6 * trailing));
  for (int shift = 6 * (trailing - 1); shift >= 0; shift -= 6) text += static_cast<char>(0x80 | (code >> shift & 0x3f));
}

void check_encoding(const std::string& encoding) { open_converter(encoding); }

Bytes decoded(const Bytes& bytes, const std::string& encoding, std::string_view place, const Path& scratch) {
  const std::string marked = encoding_by_mark(bytes.view());
  const std::string& name = marked.empty() ? encoding : marked;
  if (name.empty() || iconv_name(name) == "utf-8") return bytes;

  const auto converter = open_converter(name);
  Spool out(scratch);
  std::string room(1 << 16, ' ');
  int64_t line = 1;
  char* next = const_cast<char*>(std::to_address(bytes.view().begin()));
  size_t left = bytes.view().size();
  // The last call has no input, and gives up a letter that was held back for an accent to follow.
  for (bool is_last = false; !is_last;) {
    is_last = left == 0;
    const char* const start = next;
    char* end = room.data();
    size_t free = room.size();
    const bool stopped = iconv(converter.get(), is_last ? nullptr : &next, &left, &end, &free) == SIZE_MAX;
    const int cause = stopped ? errno : 0;
    const std::string_view text(room.data(), end);
    line += std::ranges::count(text, '\n');
    if (stopped && cause != E2BIG) {
      throw InputError(fmt::format("{}:{}: {} {}.", place, line,
                                   cause == EINVAL ? "the file ends inside a character of" : "the text is not", name),
                       marked.empty() ? "Check dataset_encoding." : "The file is damaged. Save it again.");
    }
    out.append(text);
    bytes.touched({start, next});
  }
  return std::move(out).finish();
}

size_t find_invalid_utf8(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    const size_t length = static_cast<uint8_t>(text[at]) < 0x80 ? 1 : utf8_length(text.substr(at));
    if (length == 0) return at;
    at += length;
  }
  return std::string_view::npos;
}

bool starts_with_zero_byte(std::string_view bytes) { return bytes.substr(0, 2).find('\0') != std::string_view::npos; }

std::string to_utf8(std::string bytes, std::string_view place) {
  if (!encoding_by_mark(bytes).empty()) bytes = decoded(Bytes(bytes), "", place, {}).view().substr(utf8_mark.size());
  if (starts_with_zero_byte(bytes)) {
    throw InputError(fmt::format("{}:1: has zero bytes, as UTF-16 without a byte-order mark has.", place),
                     "Save the file as UTF-8.");
  }
  const size_t at = find_invalid_utf8(bytes);
  if (at == std::string_view::npos) return bytes;
  throw InputError(
      fmt::format("{}:{}: byte 0x{:02x} is not UTF-8 text.", place,
                  1 + std::ranges::count(std::string_view(bytes).substr(0, at), '\n'), static_cast<uint8_t>(bytes[at])),
      "Save the file as UTF-8.");
}

}  // namespace burnish
