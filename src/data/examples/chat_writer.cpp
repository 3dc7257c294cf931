#include "data/examples/chat_writer.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "data/forms/message_parts.h"

namespace burnish {
namespace {

/// Stands for </think> while a template that would cut the thought runs. It has the same length, so spans still hold.
constexpr std::string_view hidden_end_tag = "</th\x01nk>";

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// As Python's json.dumps writes it, which is how models have seen arguments.
std::string spaced_json(const Json& value) {
  if (!value.is_structured()) return to_line(value);
  std::string items;
  for (const auto& [key, item] : value.items())
    items += (items.empty() ? "" : ", ") + (value.is_object() ? to_line(key) + ": " : "") + spaced_json(item);
  return value.is_object() ? "{" + items + "}" : "[" + items + "]";
}

/// Results answer the calls in their order.
void add_call_ids(Messages& messages) {
  int count = 0;
  std::deque<std::string> open;
  for (Message& message : messages) {
    if (message.is_assistant()) open.clear();
    for (ToolCall& call : message.tool_calls) {
      // Mistral's templates take only nine letters and digits.
      if (call.id.empty()) call.id = fmt::format("call{:05}", ++count);
      open.push_back(call.id);
    }
    if (message.role != "tool" || open.empty()) continue;
    message.others.emplace("tool_call_id", open.front());
    open.pop_front();
  }
}

void move_thoughts_into_parts(Json& messages) {
  for (Json& message : messages) {
    if (!message.contains("reasoning_content")) continue;
    Json parts = Json::array({{{"type", "thinking"}, {"thinking", message["reasoning_content"]}}});
    if (!message["content"].get<std::string>().empty())
      parts.push_back({{"type", "text"}, {"text", message["content"]}});
    message["content"] = std::move(parts);
    message.erase("reasoning_content");
  }
}

void hide_end_tag(Reasoning& reasoning) {
  if (!contains(reasoning.opening, think_tag)) reasoning.opening = Reasoning().opening;
  reasoning.closing.replace(reasoning.closing.find(end_think_tag), end_think_tag.size(), hidden_end_tag);
  reasoning.is_inline = true;
}

/// Templates cut an answer at any </think>. None when no answer quotes that tag.
std::optional<Conversation> with_quoted_tags_hidden(const Conversation& conversation) {
  std::optional<Conversation> changed;
  for (size_t i = 0; i < conversation.messages.size(); ++i) {
    if (!conversation.messages[i].is_assistant()) continue;
    const auto& text = conversation.messages[i].content.get_ref<const std::string&>();
    for (size_t at = 0; (at = text.find(end_think_tag, at)) != std::string::npos; ++at) {
      if (!is_quoted_end_tag(text, at)) continue;
      if (!changed) changed = conversation;
      changed->messages[i].content.get_ref<std::string&>().replace(at, hidden_end_tag.size(), hidden_end_tag);
    }
  }
  return changed;
}

bool is_hidden(const Reasoning& reasoning) { return contains(reasoning.closing, hidden_end_tag); }

/// Whether the template has closed a thought of its own just before the message, so that one more cannot follow.
bool closes_thought_before(size_t message, const RenderedChat& rendered) {
  size_t from = 0;
  for (const auto& [owner, span] : rendered.copied) {
    if (owner == message)
      return contains(std::string_view(rendered.text).substr(from, span.begin - from), end_think_tag);
    from = std::max(from, span.begin < span.end ? span.end : from);
  }
  return false;
}

InputError left_out(const MessagePart& part, const Message& message, std::span<const MessagePart> all,
                    std::string_view chat_template) {
  const std::string place = fmt::format("the chat template {} leaves out", chat_template);
  constexpr const char* use_another = "with --chat_template_path or --template";
  switch (part.kind) {
    case MessagePart::Kind::thought:
      return cannot_write_thought(part.message, chat_template);
    case MessagePart::Kind::call:
      return InputError(fmt::format("{} a tool call of message {}.", place, part.message + 1),
                        fmt::format("Name a template that writes such calls, {}.", use_another));
    case MessagePart::Kind::other:
      return InputError(
          fmt::format("{} the key {} of message {}.", place, in_quotes(part.key), part.message + 1),
          fmt::format("Move its text into \"content\". If it is metadata, pass --ignore_fields {}.", keys_of(all)));
    case MessagePart::Kind::text:
      break;
  }
  return InputError(
      fmt::format("{} text of message {}, whose role is {}.", place, part.message + 1, in_quotes(message.role)),
      fmt::format("Change the message, or name a template that writes it, {}.", use_another));
}

}  // namespace

InputError cannot_write_thought(size_t message, std::string_view chat_template) {
  return InputError(
      fmt::format("the chat template {} has no way to write the thought of message {}.", chat_template, message + 1),
      "Use a reasoning model's template, with thinking on. Or put the thought into the content, or leave "
      "it out by naming its key in --ignore_fields.");
}

ChatWriter::ChatWriter(ChatTemplate chat_template, bool has_think_tokens)
    : template_(std::move(chat_template)),
      knows_think_tags_(has_think_tokens || mentions(end_think_tag) || mentions(think_tag)),
      format_(detect_format()) {}

bool ChatWriter::mentions(std::string_view word) const { return contains(template_.source(), word); }

ChatWriter::MessageFormat ChatWriter::detect_format() const {
  const auto text_of = [&](const Message& answer, const MessageFormat& format) {
    const Json tool = {{"name", "look"}, {"description", ""}, {"parameters", {{"properties", Json::object()}}}};
    Conversation sample{.messages = {{.role = "user", .content = "Where?"}, answer},
                        .variables = {{"enable_thinking", true}, {"thinking", true}}};
    if (!answer.tool_calls.empty()) {
      sample.tools = Json::array({{{"type", "function"}, {"function", tool}}});
      sample.messages.push_back({.role = "tool", .content = "Here"});
    }
    try {
      return template_.render(formatted(std::move(sample), format));
    } catch (const InputError&) {
      return std::string();
    }
  };
  Message call{.role = "assistant", .tool_calls = {{"look", {{"place", "Northward"}}}}};
  const auto writes_call = [&](const MessageFormat& format) {
    const std::string text = text_of(call, format);
    // One that expects JSON text prints an object as Python shows it.
    return contains(text, "Northward") && !contains(text, "{'place'");
  };
  const std::vector<MessageFormat> ways = {
      {}, {.needs_call_ids = true}, {.has_text_arguments = true}, {.has_text_arguments = true, .needs_call_ids = true}};
  const auto found = std::ranges::find_if(ways, writes_call);
  MessageFormat format = found == ways.end() ? MessageFormat() : *found;

  format.has_reasoning_field = true;
  call.reasoning.text = "Perhaps";
  const Message plain{.role = "assistant", .content = "Here", .reasoning = call.reasoning};
  format.has_reasoning_field = contains(text_of(plain, format) + text_of(call, format), call.reasoning.text);
  if (format.has_reasoning_field) return format;

  MessageFormat in_parts = format;
  in_parts.has_reasoning_field = in_parts.has_thinking_parts = true;
  const std::string text = text_of(plain, in_parts);
  // One that expects text prints the list of parts, with their key "type".
  const bool writes_parts = contains(text, plain.reasoning.text) && contains(text, "Here") &&
                            !contains(text, "{'type'") && !contains(text, R"({"type")");
  return writes_parts ? in_parts : format;
}

Chat ChatWriter::formatted(Conversation conversation, const MessageFormat& format) const {
  if (format.needs_call_ids) add_call_ids(conversation.messages);
  for (Message& message : conversation.messages) {
    if (message.role == "developer" && !mentions("developer")) message.role = "system";
    if (message.role == "ipython" && !mentions("ipython") && mentions("tool")) message.role = "tool";
    Reasoning& reasoning = message.reasoning;
    if (!is_hidden(reasoning)) {
      reasoning.is_inline =
          !format.has_reasoning_field && (reasoning.is_inline || (knows_think_tags_ && !reasoning.text.empty()));
    }
    for (ToolCall& call : message.tool_calls) {
      if (format.has_text_arguments) call.arguments = spaced_json(call.arguments);
    }
  }
  Json messages = json_of(conversation.messages);
  if (format.has_thinking_parts) move_thoughts_into_parts(messages);
  return {std::move(messages), std::move(conversation.tools), std::move(conversation.variables)};
}

void ChatWriter::require_tools(const Json& tools, const RenderedChat& rendered) const {
  if (tools.is_null()) return;
  // A call names its tool too, so only the template's own text counts.
  std::string own = rendered.text;
  for (const auto& [message, span] : rendered.copied) std::fill(&own[span.begin], &own[span.end], ' ');
  for (const Json& tool : tools) {
    const Json name = has(tool, "function") ? tool["function"].value("name", Json()) : Json();
    if (!name.is_string() || contains(own, name.get<std::string>())) continue;
    throw InputError(fmt::format("the chat template {} leaves out the tool {}.", template_.origin(), describe(name)),
                     "Name a template that lists tools, with --chat_template_path or --template. If the tool is a "
                     "row's, you can also pass --ignore_fields tools.");
  }
}

ChatWriter::Written ChatWriter::write(const Conversation& conversation, const Request& request) const {
  const auto chat_of = [&](const Conversation& some) {
    Chat chat = formatted(some, format_);
    chat.add_generation_prompt = request.add_generation_prompt;
    return chat;
  };
  std::optional<Conversation> changed = with_quoted_tags_hidden(conversation);
  while (true) {
    const Conversation& shown = changed ? *changed : conversation;
    const Chat chat = chat_of(shown);
    Written written{template_.render_with_origins(chat)};
    const auto render = [&](const Conversation& marked) { return template_.render(chat_of(marked)); };
    std::vector<size_t> cut_thoughts;
    const std::vector<MessagePart> lost = parts_left_out(shown, request.context, written, render);
    for (const MessagePart& part : lost) {
      const Message& message = shown.messages[part.message];
      const bool is_thought = part.kind == MessagePart::Kind::thought;
      if (is_thought && part.message < request.thoughts_from) {
        written.dropped_thoughts.push_back(part.message);
      } else if (is_thought && !is_hidden(message.reasoning) && (knows_think_tags_ || message.reasoning.is_inline)) {
        cut_thoughts.push_back(part.message);
      } else {
        throw left_out(part, message, lost, template_.origin());
      }
    }
    if (!cut_thoughts.empty()) {
      if (!changed) changed = conversation;
      for (const size_t message : cut_thoughts) hide_end_tag(changed->messages[message].reasoning);
      continue;
    }

    require_tools(chat.tools, written);
    if (request.with_assistant_spans) written.assistant_spans = template_.render_with_spans(chat).assistant_spans;
    if (!changed) return written;
    for (size_t i = 0; i < shown.messages.size(); ++i) {
      if (is_hidden(shown.messages[i].reasoning) && closes_thought_before(i, written))
        throw cannot_write_thought(i, template_.origin());
    }
    for (size_t at = 0; (at = written.text.find(hidden_end_tag, at)) != std::string::npos;)
      written.text.replace(at, hidden_end_tag.size(), end_think_tag);
    return written;
  }
}

}  // namespace burnish
