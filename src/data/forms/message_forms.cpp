#include "data/forms/message_forms.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "data/forms/row_fields.h"

namespace burnish {
namespace {

using Keys = std::initializer_list<std::string_view>;

constexpr auto weight_keys = std::to_array<std::string_view>(
    {"weight", "train", "training", "trainable", "loss", "loss_mask", "loss_weight", "masked"});

std::optional<std::string_view> first_key(const Json& object, Keys keys) {
  const auto* found = std::ranges::find_if(keys, [&](std::string_view key) { return has(object, key); });
  return found == keys.end() ? std::nullopt : std::optional(*found);
}

/// Takes the first part between two marks out of a text, marks and all.
std::optional<std::string> take_between(std::string& text, std::string_view opening, std::string_view closing) {
  const size_t begin = text.find(opening);
  const size_t end = begin == std::string::npos ? begin : text.find(closing, begin + opening.size());
  if (end == std::string::npos) return std::nullopt;
  std::string inner = text.substr(begin + opening.size(), end - begin - opening.size());
  text.erase(begin, end + closing.size() - begin);
  return inner;
}

/// The first tag may be missing, since some prompts end with it.
void split_inline_reasoning(Message& message) {
  auto& text = message.content.get_ref<std::string&>();
  size_t closing = text.find(end_think_tag);
  while (closing != std::string::npos && is_quoted_end_tag(text, closing))
    closing = text.find(end_think_tag, closing + 1);
  if (closing == std::string::npos || !message.reasoning.text.empty()) return;
  const auto after_space = [&](size_t at) { return std::min(text.find_first_not_of(white_space, at), text.size()); };
  size_t begin = after_space(0);
  if (std::string_view(text).substr(begin).starts_with(think_tag)) begin = after_space(begin + think_tag.size());
  if (text.find(think_tag, begin) < closing) return;
  const size_t end = begin == closing ? closing : text.find_last_not_of(white_space, closing - 1) + 1;
  // Spaces may indent the answer's first line.
  const size_t answer = std::min(text.find_first_not_of("\r\n", closing + end_think_tag.size()), text.size());
  message.reasoning = {text.substr(begin, end - begin), true, text.substr(0, begin), text.substr(end, answer - end)};
  text.erase(0, answer);
}

bool is_trained(const Json& written) {
  bool trained = true;
  for (const std::string_view key : weight_keys) {
    if (!has(written, key)) continue;
    const Json& value = written[key];
    const bool is_on = value == true || value == 1;
    if (!is_on && value != false && value != 0) {
      throw InputError(wrong_field(written, key, "0, 1, true or false").problem(),
                       "A message is either trained or only context, so it cannot have another weight.");
    }
    trained = trained && is_on != (key == "masked");
  }
  return trained;
}

ToolCall read_call(const Json& written) {
  const Json& function = has(written, "function") ? written["function"] : written;
  ToolCall call{.name = text_field(function, "name"), .id = has(written, "id") ? text_field(written, "id") : ""};
  if (const auto key = first_key(function, {"arguments", "input", "parameters"})) {
    call.arguments = structured_field(function, *key, Json::value_t::object, "an object, or one as JSON text");
  } else if (!function.contains("arguments")) {
    throw wrong_field(function, "arguments", "there in each call of a tool");
  }
  if (call.arguments.is_null()) call.arguments = Json::object();
  return call;
}

void read_calls(const Json& written, Message& message) {
  const Json calls = structured_field(written, "tool_calls", Json::value_t::array, "a list of calls");
  for (const Json& call : calls) message.tool_calls.push_back(read_call(call));
  const Json older = structured_field(written, "function_call", Json::value_t::object, "an object");
  if (!older.is_null()) message.tool_calls.push_back(read_call(older));
}

std::string type_of(const Json& part) { return has(part, "type") && part["type"].is_string() ? part["type"] : ""; }

void refuse_media(const Json& part) {
  const std::string type = type_of(part);
  const bool is_media = std::ranges::any_of(Keys{"image", "audio", "video", "file", "document"}, [&](auto kind) {
    return type == kind || type == fmt::format("input_{}", kind) || type == fmt::format("{}_url", kind);
  });
  if (is_media) throw only_text(fmt::format(R"("content" has a part of type {})", in_quotes(type)));
}

bool is_text_part(const Json& part) {
  return part.is_string() || is_among(type_of(part), {"text", "input_text", "output_text"}) ||
         (type_of(part).empty() && has(part, "text"));
}

std::string text_of(const Json& part, Keys keys = {"text", "value", "content"}) {
  return part.is_string() ? part.get<std::string>() : text_field(part, first_key(part, keys).value_or(*keys.begin()));
}

/// Parts of text are joined, since most templates would print their list as Python shows it.
Json result_of(const Json& content) {
  if (!content.is_array() || content.empty()) return content.is_null() ? Json("") : content;
  std::ranges::for_each(content, refuse_media);
  const auto is_part = [](const Json& part) { return has(part, "type") && is_text_part(part); };
  if (!std::ranges::all_of(content, is_part)) return content;
  std::string text;
  for (const Json& part : content) text += text_of(part);
  return text;
}

void read_parts(const Json& parts, Message& message, Messages& results) {
  for (const Json& part : parts) {
    refuse_media(part);
    if (!is_trained(part)) {
      throw InputError(R"("content" has a part that is not to be trained, but only a whole message can be context.)",
                       "Make that part a message of its own.");
    }
    const std::string type = type_of(part);
    if (is_text_part(part)) {
      message.content.get_ref<std::string&>() += text_of(part);
    } else if (type == "thinking" || type == "reasoning") {
      message.reasoning.text += text_of(part, {type, "text", "value", "content"});
    } else if (type == "tool_use") {
      message.tool_calls.push_back(read_call(part));
    } else if (type == "tool_result") {
      Message& result =
          results.emplace_back(Message{.role = "tool", .content = result_of(part.value("content", Json()))});
      if (has(part, "tool_use_id")) result.others["tool_call_id"] = part["tool_use_id"];
    } else {
      throw only_text(
          fmt::format(R"("content" has a part of type {})", has(part, "type") ? describe(part["type"]) : "unknown"));
    }
  }
}

std::string role_of(const Json& written, bool is_sharegpt) {
  if (!is_sharegpt) return text_field(written, "role") == "function" ? "tool" : text_field(written, "role");
  static const std::map<std::string, std::string> roles = {
      {"human", "user"},    {"user", "user"},        {"gpt", "assistant"}, {"assistant", "assistant"},
      {"system", "system"}, {"observation", "tool"}, {"tool", "tool"},     {"function_call", "assistant"}};
  if (const auto found = roles.find(text_field(written, "from")); found != roles.end()) return found->second;
  throw wrong_field(written, "from", "human, user, gpt, assistant, system, function_call, observation or tool");
}

void read_reasoning(const Json& written, Message& message) {
  for (const std::string_view key : {"reasoning_content", "reasoning", "thinking"}) {
    if (is_blank(written, key) || text_field(written, key) == message.reasoning.text) continue;
    if (!message.reasoning.text.empty())
      throw InputError(fmt::format("it has a thought in {}, and another beside it.", in_quotes(key)), "Keep one.");
    message.reasoning = {text_field(written, key)};
  }
}

void keep_other_keys(const Json& written, Keys read, Message& message) {
  for (const auto& [key, value] : written.items()) {
    if (value.is_null() || is_among(key, read) || std::ranges::count(weight_keys, key) > 0) continue;
    if (is_among(key, {"reasoning_content", "reasoning", "thinking", "tool_calls", "function_call"})) continue;
    if (names_media(key) && is_set(written, key)) throw only_text(fmt::format("it has {}", in_quotes(key)));
    message.others[key] = value;
  }
}

}  // namespace

Message read_sharegpt_call(std::string text) {
  std::string words;
  if (std::optional<std::string> marked = take_between(text, "<tool_call>", "</tool_call>")) {
    words = std::exchange(text, *std::move(marked));
  } else if (const auto thought = take_between(text, "<think>\n", "\n</think>\n\n")) {
    words = "<think>\n" + *thought + "\n</think>\n\n";
  }
  const Json calls = parse_json(text, "the call of a tool");
  Message message{.role = "assistant", .content = words};
  for (const Json& call : calls.is_array() ? calls : Json::array({calls}))
    message.tool_calls.push_back(read_call(call));
  return message;
}

void read_message(const Json& written, Messages& messages) {
  if (!written.is_object()) {
    throw InputError(fmt::format(R"(it is {}, but must be an object with "role" and "content".)", describe(written)));
  }
  const bool is_sharegpt = !has(written, "role") && has(written, "from");
  const bool refuses = is_blank(written, "content") && !is_blank(written, "refusal");
  const std::string_view content_key = is_sharegpt ? "value" : refuses ? "refusal" : "content";
  const size_t before = messages.size();
  Message message{.role = role_of(written, is_sharegpt)};
  if (is_sharegpt && written["from"] == "function_call") {
    message = read_sharegpt_call(text_field(written, content_key));
  } else if (has(written, content_key) && (message.role == "tool" || message.role == "ipython")) {
    message.content = result_of(written[content_key]);
  } else if (has(written, content_key) && written[content_key].is_array()) {
    read_parts(written[content_key], message, messages);
  } else if (has(written, content_key) || !first_key(written, {"tool_calls", "function_call"})) {
    message.content = text_field(written, content_key);
  }
  read_calls(written, message);
  read_reasoning(written, message);
  if (message.is_assistant()) split_inline_reasoning(message);
  if (!message.is_assistant() && (!message.tool_calls.empty() || !message.reasoning.text.empty())) {
    throw InputError(fmt::format("it has a thought or a call of a tool, but its role is {}.", in_quotes(message.role)),
                     R"(Give those to a message with the role "assistant".)");
  }
  keep_other_keys(written, {is_sharegpt ? "from" : "role", content_key, refuses ? "content" : content_key}, message);
  const bool only_held_results = messages.size() > before && message.content == Json("") && message.others.empty();
  if (!only_held_results) messages.push_back(std::move(message));
  for (size_t i = before; i < messages.size(); ++i) messages[i].is_trained = is_trained(written);
}

}  // namespace burnish
