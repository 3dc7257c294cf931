#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/heap.h"
#include "text/jinja/value.h"

namespace burnish::jinja {

/// Text being written, with its marks. It stays within `max_string_bytes`.
struct Output {
  std::string text;
  std::vector<Mark> marks;

  void write(std::string_view bytes);
  void write(const Text& piece);
  /// Marks everything from byte `begin` on.
  void mark(Mark::Kind kind, int32_t message, size_t begin);
  /// Marks everything from byte `begin` on as data of the messages that `source` has data of.
  void mark_like(const Text& source, size_t begin);
  [[nodiscard]] Value finish(Heap& heap) const { return heap.string(text, marks); }
};

enum class Ends { left, right, both };

// Python's string operations. They take and give strings, and keep their marks.

/// The bytes from `begin` up to `end`, without a copy.
Value substring(Heap& heap, Value string, size_t begin, size_t end);
/// Appending to one string again and again takes linear time and memory.
Value concatenate(Heap& heap, Values strings);
/// A string that was computed from all of `source`, such as its upper case.
Value derive(Heap& heap, std::string_view bytes, Value source);
/// Strips white space unless `characters` is given.
Value strip(Heap& heap, Value string, Value characters, Ends ends);
/// Splits on runs of white space unless `separator` is given, at most `limit` times unless that is negative.
std::vector<Value> split(Heap& heap, Value string, Value separator, int64_t limit, Ends from);
std::vector<Value> split_lines(Heap& heap, Value string, bool keep_ends);
/// Each code point.
std::vector<Value> characters(Heap& heap, Value string);
Value join(Heap& heap, Values strings, Value separator);
Value replace(Heap& heap, Value string, Value old_part, Value new_part, int64_t limit);
/// Markup, with HTML's special characters escaped unless it was markup already.
Value escape(Heap& heap, Value string);

/// `string_view::find`, in linear time whatever the texts.
size_t find_bytes(std::string_view text, std::string_view part, size_t from = 0);
/// `string_view::rfind`. What a near miss costs is charged to the heap.
size_t find_last_bytes(Heap& heap, std::string_view text, std::string_view part);

}  // namespace burnish::jinja
