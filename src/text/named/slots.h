#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/formats/json.h"

namespace burnish::named {

/// Each piece is tokenised by itself. It is one of these two tokens, or text that may have this placeholder.
using Slot = std::vector<std::string>;
constexpr std::string_view bos_piece = "{{bos_token}}";
constexpr std::string_view eos_piece = "{{eos_token}}";
constexpr std::string_view placeholder = "{{content}}";

/// The definition of a named template. docs/llama-factory.md describes its JSON.
struct Slots {
  /// Throws InputError for a key or a value that cannot be used.
  explicit Slots(const Json& definition);

  Slot prefix;
  Slot system;
  Slot user;
  Slot assistant;
  Slot function;
  Slot observation;
  std::string tool_format;
  std::string default_system;
  std::vector<std::string> stop_words;
  bool replace_eos = false;
  bool system_in_first_turn = false;
  bool reasoning = false;
};

/// The definitions that are built in, by name.
const Json& catalog();

/// Jinja that writes the variable `tools` into a system message, and Jinja that writes the variable `calls`.
struct ToolFormat {
  std::string_view name;
  std::string_view tools;
  std::string_view calls;

  /// Throws InputError when there is none of that name.
  static const ToolFormat& find(std::string_view name);
};

}  // namespace burnish::named
