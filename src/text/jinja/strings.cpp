#include "text/jinja/strings.h"

#include <algorithm>
#include <cstring>

#include "core/strings.h"
#include "text/jinja/unicode.h"

namespace burnish::jinja {
namespace {

constexpr size_t max_pieces = max_heap_bytes / sizeof(Mark) / 4;

Mark shifted(Mark mark, size_t offset) { return {mark.kind, mark.message, mark.begin + offset, mark.end + offset}; }

void check_mark_count(size_t count) {
  if (count > max_pieces) fail_bound("writes too many pieces of text");
}

std::vector<Value> split_on_space(Heap& heap, Value string, int64_t limit) {
  const std::string_view text = string.bytes();
  std::vector<Value> words;
  for (size_t begin = unicode::skip_space(text); begin < text.size(); --limit) {
    size_t end = limit == 0 ? text.size() : begin;
    for (size_t after = end; end < text.size() && !unicode::is_space(unicode::next(text, after));) end = after;
    words.push_back(substring(heap, string, begin, end));
    begin = unicode::skip_space(text, end);
  }
  return words;
}

std::vector<Value> split_on_space_from_right(Heap& heap, Value string, int64_t limit) {
  std::vector<Value> words = split_on_space(heap, string, -1);
  if (limit < 0 || std::ssize(words) <= limit) return words;
  words.erase(words.begin(), words.end() - limit - 1);
  const auto end = static_cast<size_t>(words[0].bytes().end() - string.bytes().begin());
  words[0] = substring(heap, string, 0, end);
  return words;
}

}  // namespace

void Output::write(std::string_view bytes) {
  check_string_size(text.size() + bytes.size());
  text += bytes;
}

void Output::write(const Text& piece) {
  check_mark_count(marks.size() + piece.marks.size());
  for (const Mark& mark : piece.marks) marks.push_back(shifted(mark, text.size()));
  write(piece.bytes);
}

void Output::mark(Mark::Kind kind, int32_t message, size_t begin) {
  check_mark_count(marks.size() + 1);
  marks.push_back({kind, message, begin, text.size()});
}

void Output::mark_like(const Text& source, size_t begin) {
  for (const Mark& old : source.marks) {
    if (old.kind == Mark::Kind::data) mark(old.kind, old.message, begin);
  }
}

Value substring(Heap& heap, Value string, size_t begin, size_t end) {
  const Text& whole = string.text();
  if (begin == 0 && end == whole.bytes.size()) return string;
  const std::span<Mark> marks = heap.array<Mark>(whole.marks.size());
  size_t count = 0;
  for (const Mark& mark : whole.marks) {
    const size_t first = std::max(mark.begin, begin);
    const size_t last = std::min(mark.end, end);
    const bool either_is_empty = mark.begin == mark.end || begin == end;
    if (first < last || (first == last && either_is_empty)) {
      marks[count++] = {mark.kind, mark.message, first - begin, last - begin};
    }
  }
  const Text part{.bytes = whole.bytes.substr(begin, end - begin), .marks = marks.first(count)};
  return Value(heap.make(part)).as_markup(string.is_markup());
}

Value concatenate(Heap& heap, Values strings) {
  size_t size = 0;
  size_t mark_count = 0;
  for (const Value& string : strings) {
    size += string.bytes().size();
    mark_count += string.text().marks.size();
  }
  check_string_size(size);

  // The first string stays where it is when nothing has been put behind it yet and the rest fits there.
  const Text& head = strings.front().text();
  std::span<char>* spare = head.spare;
  const bool in_place = spare != nullptr && spare->data() == head.bytes.data() + head.bytes.size() &&
                        spare->size() >= size - head.bytes.size();
  if (!in_place) spare = heap.make(heap.array<char>(head.spare == nullptr ? size : size + head.bytes.size()));
  const char* start = in_place ? head.bytes.data() : spare->data();

  const std::span<Mark> marks = heap.array<Mark>(mark_count);
  auto next_mark = marks.begin();
  size_t offset = 0;
  for (const Value& string : strings) {
    for (const Mark& mark : string.text().marks) *next_mark++ = shifted(mark, offset);
    offset += string.bytes().size();
    if (in_place && &string == &strings.front()) continue;
    std::ranges::copy(string.bytes(), spare->begin());
    *spare = spare->subspan(string.bytes().size());
  }
  return Value(heap.make(Text{.bytes = {start, size}, .marks = marks, .spare = spare}));
}

Value derive(Heap& heap, std::string_view bytes, Value source) {
  Output output;
  output.write(bytes);
  output.mark_like(source.text(), 0);
  return output.finish(heap).as_markup(source.is_markup());
}

Value strip(Heap& heap, Value string, Value characters, Ends ends) {
  const std::string_view text = string.bytes();
  const auto strips = [&](size_t begin) {
    size_t end = begin;
    const char32_t code = unicode::next(text, end);
    if (!characters.given()) return unicode::is_space(code);
    heap.spend_on(characters);
    return characters.bytes().find(text.substr(begin, end - begin)) != npos;
  };
  size_t begin = 0;
  size_t end = text.size();
  while (ends != Ends::right && begin < end && strips(begin)) unicode::next(text, begin);
  while (ends != Ends::left && begin < end && strips(unicode::previous(text, end))) end = unicode::previous(text, end);
  return substring(heap, string, begin, end);
}

std::vector<Value> split(Heap& heap, Value string, Value separator, int64_t limit, Ends from) {
  if (!separator.given()) {
    return from == Ends::left ? split_on_space(heap, string, limit) : split_on_space_from_right(heap, string, limit);
  }
  const std::string_view text = string.bytes();
  const std::string_view gap = separator.bytes();
  if (gap.empty()) fail("cannot split on an empty separator");
  std::vector<Value> parts;
  size_t begin = 0;
  size_t end = text.size();
  for (; limit != 0; limit = std::max<int64_t>(limit, 0) - 1) {
    const size_t at =
        from == Ends::left ? find_bytes(text, gap, begin) : find_last_bytes(heap, text.substr(0, end), gap);
    if (at == npos) break;
    if (from == Ends::left) {
      parts.push_back(substring(heap, string, begin, at));
      begin = at + gap.size();
    } else {
      parts.push_back(substring(heap, string, at + gap.size(), end));
      end = at;
    }
  }
  parts.push_back(substring(heap, string, begin, end));
  if (from == Ends::right) std::ranges::reverse(parts);
  return parts;
}

std::vector<Value> split_lines(Heap& heap, Value string, bool keep_ends) {
  const std::string_view text = string.bytes();
  std::vector<Value> lines;
  size_t begin = 0;
  for (size_t at = 0; at < text.size();) {
    const size_t end = at;
    if (!unicode::is_line_break(unicode::next(text, at))) continue;
    if (text.substr(end).starts_with("\r\n")) at = end + 2;
    lines.push_back(substring(heap, string, begin, keep_ends ? at : end));
    begin = at;
  }
  if (begin < text.size()) lines.push_back(substring(heap, string, begin, text.size()));
  return lines;
}

std::vector<Value> characters(Heap& heap, Value string) {
  const std::string_view text = string.bytes();
  std::vector<Value> result;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    unicode::next(text, end);
    result.push_back(substring(heap, string, begin, end));
  }
  return result;
}

Value join(Heap& heap, Values strings, Value separator) {
  Output output;
  for (const Value& string : strings) {
    if (&string != &strings.front()) output.write(separator.text());
    output.write(string.text());
  }
  return output.finish(heap);
}

Value replace(Heap& heap, Value string, Value old_part, Value new_part, int64_t limit) {
  if (!old_part.bytes().empty()) return join(heap, split(heap, string, old_part, limit, Ends::left), new_part);
  // The empty string is found around every code point.
  Output output;
  for (const Value& character : characters(heap, string)) {
    if (limit != 0) output.write(new_part.text());
    if (limit > 0) --limit;
    output.write(character.text());
  }
  if (limit != 0) output.write(new_part.text());
  return output.finish(heap);
}

Value escape(Heap& heap, Value string) {
  if (string.is_markup()) return string;
  using Entity = std::pair<std::string_view, std::string_view>;
  for (const auto& [letter, entity] :
       {Entity{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}}) {
    string = replace(heap, string, heap.borrow(letter), heap.borrow(entity), -1);
  }
  return string.as_markup();
}

size_t find_bytes(std::string_view text, std::string_view part, size_t from) {
  if (part.empty() || from >= text.size()) return text.find(part, from);
  const void* found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return found == nullptr ? npos : static_cast<size_t>(static_cast<const char*>(found) - text.data());
}

size_t find_last_bytes(Heap& heap, std::string_view text, std::string_view part) {
  for (; text.size() >= part.size(); text.remove_suffix(1)) {
    if (text.ends_with(part)) return text.size() - part.size();
    heap.spend(part.size() / 64);
  }
  return npos;
}

}  // namespace burnish::jinja
