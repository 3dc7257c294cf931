#include "data/forms/message_parts.h"

#include <algorithm>
#include <set>
#include <type_traits>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/strings.h"
#include "data/forms/row_fields.h"

namespace burnish {
namespace {

using Kind = MessagePart::Kind;

template <class J, class Use>
void for_each_text(J& value, const Use& use) {
  if (value.is_string())
    use(value.template get_ref<std::conditional_t<std::is_const_v<J>, const std::string&, std::string&>>());
  if (!value.is_structured()) return;
  for (auto& item : value) for_each_text(item, use);
}

/// Calls `use(kind, key, text)` for each text that is not blank. `M` is a Message, const or not.
template <class M, class Use>
void for_each_part(M& message, const Use& use) {
  const auto as = [&](Kind kind, const std::string& key = "") {
    return [&use, kind, key](auto& text) {
      if (!trimmed(text).empty()) use(kind, key, text);
    };
  };
  as(Kind::thought)(message.reasoning.text);
  for (auto& call : message.tool_calls) {
    as(Kind::call)(call.name);
    for_each_text(call.arguments, as(Kind::call));
  }
  for_each_text(message.content, as(Kind::text));
  for (auto other = message.others.begin(); other != message.others.end(); ++other) {
    if (!names_metadata(other.key())) for_each_text(*other, as(Kind::other, other.key()));
  }
}

/// Digits come through any change of case and any escaping.
std::string mark(size_t part, int side) { return fmt::format("90417{:07}{}", part, side); }

}  // namespace

std::vector<MessagePart> parts_left_out(const Conversation& conversation, size_t context, const RenderedChat& rendered,
                                        const std::function<std::string(const Conversation&)>& render) {
  const Messages& messages = conversation.messages;
  std::vector<std::vector<std::string_view>> copied(messages.size());
  for (const auto& [message, span] : rendered.copied)
    copied[message].push_back(std::string_view(rendered.text).substr(span.begin, span.end - span.begin));
  const auto is_copied = [&](size_t message, std::string_view text) {
    const auto holds_it = [&](std::string_view piece) { return piece.find(trimmed(text)) != std::string_view::npos; };
    return std::ranges::any_of(copied[message], holds_it);
  };
  bool is_whole = true;
  for (size_t i = 0; i < messages.size() && is_whole; ++i)
    for_each_part(messages[i], [&](Kind, const std::string&, const std::string& text) {
      is_whole = is_whole && is_copied(i, text);
    });
  if (is_whole) return {};

  Conversation marked = conversation;
  std::vector<MessagePart> doubtful;
  for (size_t i = 0; i < messages.size(); ++i) {
    for_each_part(marked.messages[i], [&](Kind kind, const std::string& key, std::string& text) {
      if (is_copied(i, text)) return;
      const bool may_be_cut = i < context && messages[i].is_assistant();
      text = mark(doubtful.size(), 1) + (may_be_cut ? "" : text) + mark(doubtful.size(), 2);
      doubtful.push_back({i, kind, key});
    });
  }
  const std::string text = render(marked);
  std::vector<MessagePart> lost;
  for (size_t i = 0; i < doubtful.size(); ++i) {
    if (text.find(mark(i, 1)) == std::string::npos || text.find(mark(i, 2)) == std::string::npos)
      lost.push_back(doubtful[i]);
  }
  return lost;
}

std::vector<MessagePart> parts_under_other_keys(const Messages& messages) {
  std::vector<MessagePart> parts;
  for (size_t i = 0; i < messages.size(); ++i) {
    for_each_part(messages[i], [&](Kind kind, const std::string& key, const std::string& /*text*/) {
      if (kind == Kind::other) parts.push_back({i, kind, key});
    });
  }
  return parts;
}

std::string keys_of(std::span<const MessagePart> parts) {
  std::set<std::string> keys;
  for (const MessagePart& part : parts) {
    if (part.kind == Kind::other) keys.insert(printable(part.key));
  }
  return fmt::to_string(fmt::join(keys, " "));
}

}  // namespace burnish
