#include "data/forms/exchange.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "data/forms/chat_forms.h"
#include "data/forms/row_fields.h"

namespace burnish {
namespace {

using Keys = std::initializer_list<std::string_view>;

/// The start that two texts share. As in TRL, each answer keeps a character, and the space before its first word.
std::string shared_text(std::string_view a, std::string_view b) {
  const size_t shorter = std::min(a.size(), b.size());
  size_t end = std::ranges::mismatch(a, b).in1 - a.begin();
  const bool differ = end < shorter;
  if (!differ && end > 0) --end;
  while (end > 0 && utf8_length(a.substr(end)) == 0) --end;
  if (differ && end > 0 && a[end - 1] == ' ') --end;
  return std::string(a.substr(0, end));
}

/// The messages with which two chats start. Each answer keeps at least one.
Conversation shared_chat(const Conversation& a, const Conversation& b) {
  const auto parting =
      std::mismatch(a.messages.begin(), a.messages.end() - 1, b.messages.begin(), b.messages.end() - 1);
  return a.first(parting.first - a.messages.begin());
}

Exchange text_exchange(const Json& row, Keys answers) {
  const bool names_prompt = has(row, "prompt");
  const std::string prompt = names_prompt ? text_field(row, "prompt") : "";
  Exchange exchange{
      .prompt = names_prompt ? prompt
                             : shared_text(text_field(row, *answers.begin()), text_field(row, *std::rbegin(answers)))};
  for (const std::string_view key : answers) exchange.wholes.emplace_back(prompt + text_field(row, key));
  refuse_chat_columns(row, std::get<std::string>(exchange.wholes[0]));
  return exchange;
}

Exchange whole_chats(std::vector<Passage> wholes) {
  Conversation prompt = shared_chat(std::get<Conversation>(wholes.front()), std::get<Conversation>(wholes.back()));
  return {.prompt = std::move(prompt), .wholes = std::move(wholes)};
}

Conversation prompt_chat(const Json& row, std::string_view key) {
  if (key == "prompt") return prompt_field(row, key);
  Conversation chat = conversation_field(row, key);
  if (chat.messages.back().is_assistant()) {
    throw InputError(fmt::format("{} ends with the assistant's turn, so it cannot be the prompt.", in_quotes(key)));
  }
  return chat;
}

Exchange chat_exchange(const Json& row, std::optional<std::string_view> prompt_key, Keys answer_keys) {
  std::vector<Messages> answers;
  for (const std::string_view key : answer_keys) answers.push_back(answer_field(row, key));
  std::vector<Passage> wholes;

  // Beside whole conversations, a text "prompt" or "messages" only repeats what they hold.
  const bool continues_prompt = has(row, "prompt") && row["prompt"].is_array();
  const auto is_whole = [](const Messages& turns) { return !turns[0].is_assistant(); };
  if (!prompt_key || (!continues_prompt && std::ranges::any_of(answers, is_whole))) {
    if (prompt_key && !std::ranges::all_of(answers, is_whole)) {
      throw InputError("one answer is a whole conversation, and the other only the assistant's turn.",
                       "Write both in the same way.");
    }
    for (const std::string_view key : answer_keys) wholes.emplace_back(conversation_field(row, key));
    return whole_chats(std::move(wholes));
  }
  Conversation prompt = prompt_chat(row, *prompt_key);
  for (const Messages& turns : answers) {
    // An answer may repeat the prompt's messages too.
    Conversation own = conversation_of(row, turns);
    const bool repeats = own.messages.size() > prompt.messages.size() &&
                         std::equal(prompt.messages.begin(), prompt.messages.end(), own.messages.begin());
    wholes.emplace_back(repeats ? std::move(own) : prompt.followed_by(turns));
  }
  return {.prompt = std::move(prompt), .wholes = std::move(wholes)};
}

Exchange read_exchange(const Json& row, Keys answers) {
  const std::optional<std::string_view> prompt_key = has(row, "prompt") ? "prompt" : conversation_key(row);
  const auto is_text = [&](std::string_view key) { return has(row, key) && row[key].is_string(); };
  if (std::ranges::all_of(answers, is_text) && (!prompt_key || (is_text("prompt") && !needs_chat(row))))
    return text_exchange(row, answers);
  return chat_exchange(row, prompt_key, answers);
}

}  // namespace

bool is_pair(const Json& row) { return has(row, "chosen") || has(row, "rejected"); }

Exchange read_pair(const Json& row) { return read_exchange(row, {"chosen", "rejected"}); }

Exchange read_answer(const Json& row) {
  const auto conversation = conversation_key(row);
  if (has(row, "completion") || !conversation) {
    if (!has(row, "prompt") && !conversation) throw wrong_field(row, "prompt", "text or a list of messages");
    return read_exchange(row, {"completion"});
  }
  Conversation chat = conversation_field(row, *conversation);
  if (!chat.messages.back().is_assistant()) {
    throw InputError(
        fmt::format("{} does not end with the assistant's turn, so it has no answer.", in_quotes(*conversation)));
  }
  return whole_chats({std::move(chat)});
}

}  // namespace burnish
