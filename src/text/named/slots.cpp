#include "text/named/slots.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "io/formats/json_keys.h"

namespace burnish::named {
namespace {

Slot slot_at(const Json& definition, std::string_view key, Slot fallback, int placeholders = 1) {
  if (!has(definition, key)) return fallback;
  const Slot slot = texts_at(definition, key);
  int found = 0;
  for (std::string piece : slot) {
    if (piece == bos_piece || piece == eos_piece) continue;
    for (size_t at = 0; (at = piece.find(placeholder)) != std::string::npos; ++found)
      piece.erase(at, placeholder.size());
    if (piece.find("{{") == std::string::npos) continue;
    throw InputError(
        fmt::format("{} has {}, with a placeholder that cannot be filled.", key, in_quotes(piece)),
        fmt::format("Use {} within a piece, and {} or {} as a whole piece.", placeholder, bos_piece, eos_piece));
  }
  if (found == placeholders) return slot;
  throw InputError(fmt::format("{} has {} {} times, but must have it {}.", key, placeholder, found,
                               placeholders == 0 ? "never" : "once"));
}

/// The first slot to be read, so that a misspelt key is reported before what follows from it.
Slot prefix_of(const Json& definition) {
  refuse_other_keys(definition,
                    {"format_prefix", "format_system", "format_user", "format_assistant", "format_function",
                     "format_observation", "tool_format", "default_system", "stop_words", "replace_eos",
                     "system_in_first_turn", "reasoning", "thought_words", "empty_thought", "efficient_eos"},
                    "a template");
  return slot_at(definition, "format_prefix", {}, 0);
}

std::vector<std::string> thought_words_of(const Json& definition) {
  if (!has(definition, "thought_words")) return {std::string(usual_opening), std::string(usual_closing)};
  std::vector<std::string> words = texts_at(definition, "thought_words");
  if (words.size() == 2 && !trimmed(words[0]).empty() && !trimmed(words[1]).empty()) return words;
  throw InputError("thought_words must be two texts that are not blank.", "Give a thought's opening and its closing.");
}

std::string joint_for(const Slot& observation) {
  const auto has_tags = [](const std::string& piece) { return piece.find("<tool_response>") != std::string::npos; };
  return std::ranges::any_of(observation, has_tags) ? "\n</tool_response>\n<tool_response>\n" : "\n";
}

}  // namespace

Slot usual_answer(bool efficient_eos) {
  return efficient_eos ? Slot{std::string(placeholder)} : Slot{std::string(placeholder), std::string(eos_piece)};
}

Slots::Slots(const Json& definition)
    : prefix(prefix_of(definition)),
      system(slot_at(definition, "format_system", {std::string(placeholder)})),
      user(slot_at(definition, "format_user", {std::string(placeholder)})),
      assistant(slot_at(definition, "format_assistant", usual_answer(field(definition, "efficient_eos", false)))),
      function(slot_at(definition, "format_function", assistant)),
      observation(slot_at(definition, "format_observation", user)),
      tool_format(ToolFormat::find(field<std::string>(definition, "tool_format", "default")).name),
      default_system(field<std::string>(definition, "default_system", "")),
      stop_words(texts_at(definition, "stop_words")),
      replace_eos(field(definition, "replace_eos", false)),
      system_in_first_turn(field(definition, "system_in_first_turn", false)),
      reasoning(field(definition, "reasoning", false)),
      thought_opening(thought_words_of(definition)[0]),
      thought_closing(thought_words_of(definition)[1]),
      empty_thought(field(definition, "empty_thought", thought_opening + thought_closing)),
      efficient_eos(field(definition, "efficient_eos", false)),
      results_joint(joint_for(observation)) {
  if (replace_eos && stop_words.empty()) {
    throw InputError("replace_eos is true, but there are no stop_words.", "Name the new EOS as the first of them.");
  }
  if (system_in_first_turn && system.size() != 1) {
    throw InputError("system_in_first_turn is true, but format_system has several pieces.", "Write it as one.");
  }
}

}  // namespace burnish::named
