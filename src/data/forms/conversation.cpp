#include "data/forms/conversation.h"

#include <algorithm>
#include <array>

namespace burnish {

bool is_quoted_end_tag(std::string_view text, size_t at) {
  return at > 0 && std::string_view("\"'`").find(text[at - 1]) != std::string_view::npos &&
         text.substr(at + end_think_tag.size()).starts_with(text[at - 1]);
}

Json Message::json() const {
  Json message = {{"role", role}, {"content", content}};
  if (reasoning.is_inline) {
    message["content"] = reasoning.opening + reasoning.text + reasoning.closing + content.get<std::string>();
  } else if (!reasoning.text.empty()) {
    message["reasoning_content"] = reasoning.text;
  }
  for (const auto& [name, arguments, id] : tool_calls) {
    Json call = id.empty() ? Json::object() : Json{{"id", id}};
    call.update({{"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}});
    message["tool_calls"].push_back(std::move(call));
  }
  message.update(others);
  return message;
}

// The order of keys does not count in this kind of object.
bool Message::operator==(const Message& other) const { return nlohmann::json(json()) == nlohmann::json(other.json()); }

std::string Conversation::unusual_role() const {
  constexpr auto usual =
      std::to_array<std::string_view>({"system", "developer", "user", "assistant", "tool", "ipython"});
  const auto is_unusual = [&](const Message& message) { return std::ranges::count(usual, message.role) == 0; };
  const auto found = std::ranges::find_if(messages, is_unusual);
  return found == messages.end() ? "" : found->role;
}

Conversation Conversation::first(size_t count) const {
  return {{messages.begin(), messages.begin() + static_cast<int64_t>(count)}, tools, variables};
}

Conversation Conversation::followed_by(const Messages& more) const {
  Conversation longer = *this;
  longer.messages.insert(longer.messages.end(), more.begin(), more.end());
  return longer;
}

Json json_of(const Messages& messages) {
  Json all = Json::array();
  for (const Message& message : messages) all.push_back(message.json());
  return all;
}

}  // namespace burnish
