#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/heap.h"
#include "text/jinja/strings.h"
#include "text/jinja/value.h"

namespace burnish::jinja {

/// Writes Python's `str(value)`. An undefined value writes nothing.
void write_str(Heap& heap, Output& output, Value value);

/// Python's `str(value)`.
Value to_str(Heap& heap, Value value);

/// Python's `repr(value)`.
Value to_repr(Heap& heap, Value value);

/// The arguments of Python's `json.dumps`.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string> indent;
  std::string_view item_separator = ", ";
  std::string_view key_separator = ": ";
};

Value to_json_text(Heap& heap, Value value, const JsonStyle& style);

}  // namespace burnish::jinja
