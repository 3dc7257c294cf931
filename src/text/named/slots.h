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

/// How rows have a thought, and most templates too.
constexpr std::string_view usual_opening = "<think>\n";
constexpr std::string_view usual_closing = "\n</think>\n\n";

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
  /// What a thought stands between, and what stands for none.
  std::string thought_opening;
  std::string thought_closing;
  std::string empty_thought;
  /// Whether only the chat's last answer has an EOS. The others end where the next turn begins.
  bool efficient_eos = false;
  /// What stands between the results of one turn's calls.
  std::string results_joint;
};

Slot usual_answer(bool efficient_eos);

/// The definitions that are built in, by name.
const Json& catalog();

/// Jinja that writes the variable `tools` into a system message, and Jinja that writes the variable `calls`.
struct ToolFormat {
  std::string_view name;
  std::string_view tools;
  std::string_view calls;
  /// Macros for those two.
  std::string_view macros;
  /// The text for a list that is there, but empty.
  std::string_view no_tools;

  static std::string names();
  /// Throws InputError when there is none of that name.
  static const ToolFormat& find(std::string_view name);
};

}  // namespace burnish::named
