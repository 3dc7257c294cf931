#include "data/forms/chat_forms.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "data/forms/message_forms.h"
#include "data/forms/row_fields.h"

namespace burnish {
namespace {

constexpr auto chat_columns = std::to_array<std::string_view>({"system", "tools", "history"});

/// ShareGPT and Anthropic list bare functions, and templates are written for OpenAI's wrapped ones.
Json as_openai_tool(const Json& tool) {
  if (!has(tool, "name") || has(tool, "function")) return tool;
  Json function = Json::object();
  for (const auto& [key, value] : tool.items()) {
    if (key != "type") function[key == "input_schema" ? "parameters" : key] = value;
  }
  return {{"type", "function"}, {"function", std::move(function)}};
}

Json tools_of(const Json& row) {
  Json tools;
  // OpenAI's older form has "functions".
  for (const std::string_view key : {"tools", "functions"}) {
    for (const Json& tool :
         structured_field(row, key, Json::value_t::array, "a list of tools, or that list as JSON text"))
      tools.push_back(as_openai_tool(tool));
  }
  return tools;
}

void add_system_prompt(const Json& row, Messages& messages) {
  if (!is_set(row, "system")) return;
  Messages system;
  read_message(
      {{"role", "system"}, {"content", row["system"].is_array() ? row["system"] : Json(text_field(row, "system"))}},
      system);
  if (messages.empty() || messages[0].role != "system") {
    messages.insert(messages.begin(), system.back());
  } else if (messages[0].content != system.back().content) {
    throw InputError(R"(the row has one system prompt in "system", and another in its messages.)",
                     "Keep one, or pass --ignore_fields system.");
  }
}

/// Results may come in any order, but most templates write no ids, so that only its place ties a result to its call.
void order_results(Messages& messages) {
  for (auto asking = messages.begin(); asking != messages.end(); ++asking) {
    const std::vector<ToolCall>& calls = asking->tool_calls;
    if (calls.size() < 2) continue;
    const auto call_of = [&](const Message& result) {
      const Json& id = member(result.others, "tool_call_id");
      return std::ranges::find_if(calls, [&](const ToolCall& call) { return id == call.id; });
    };
    const auto is_no_result = [&](const Message& message) { return call_of(message) == calls.end(); };
    std::ranges::stable_sort(asking + 1, std::find_if(asking + 1, messages.end(), is_no_result), {}, call_of);
  }
}

Messages said_by(std::string_view role, const Json& text) {
  Messages one;
  read_message({{"role", role}, {"content", text}}, one);
  return one;
}

}  // namespace

std::optional<std::string_view> conversation_key(const Json& row) {
  for (const std::string_view key : {"messages", "conversations"}) {
    if (has(row, key)) return key;
  }
  return std::nullopt;
}

bool holds_messages(const Json& row, std::string_view key) {
  if (has(row, key) && (row[key].is_string() || row[key].is_array())) return row[key].is_array();
  throw wrong_field(row, key, "text or a list of messages");
}

// An empty cell counts, so that all rows of a table have one form.
bool needs_chat(const Json& row) {
  return std::ranges::any_of(chat_columns, [&](std::string_view key) { return row.contains(key); });
}

Messages messages_field(const Json& row, std::string_view key) {
  if (!has(row, key) || !row[key].is_array() || row[key].empty()) throw wrong_field(row, key, "a list of messages");
  Messages messages;
  for (size_t i = 0; i < row[key].size(); ++i) {
    try {
      read_message(row[key][i], messages);
    } catch (const InputError& error) {
      throw error.at(fmt::format("message {} of {}", i + 1, in_quotes(key)));
    }
  }
  order_results(messages);
  return messages;
}

Messages answer_field(const Json& row, std::string_view key) {
  if (!has(row, key) || !row[key].is_object())
    return holds_messages(row, key) ? messages_field(row, key) : said_by("assistant", row[key]);
  try {
    Messages one;
    read_message(row[key], one);
    return one;
  } catch (const InputError& error) {
    throw error.at(in_quotes(key));
  }
}

Messages history_field(const Json& row, std::string_view key) {
  constexpr std::string_view wanted = "a list of [question, answer] pairs";
  Messages messages;
  for (const Json& turn : structured_field(row, key, Json::value_t::array, wanted)) {
    if (!turn.is_array() || turn.size() != 2 || !turn[0].is_string() || !turn[1].is_string())
      throw wrong_field(row, key, wanted);
    messages.insert(messages.end(), {said_by("user", turn[0])[0], said_by("assistant", turn[1])[0]});
  }
  return messages;
}

std::string joined_question(const std::string& instruction, const std::string& input) {
  return instruction + (instruction.empty() || input.empty() ? "" : "\n") + input;
}

Conversation conversation_of(const Json& row, Messages messages) {
  add_system_prompt(row, messages);
  const Json variables = structured_field(row, "chat_template_kwargs", Json::value_t::object, "an object");
  return {std::move(messages), tools_of(row), variables.is_null() ? Json::object() : variables};
}

Conversation conversation_field(const Json& row, std::string_view key) {
  return conversation_of(row, messages_field(row, key));
}

Conversation prompt_field(const Json& row, std::string_view key) {
  if (holds_messages(row, key)) return conversation_field(row, key);
  Messages messages = history_field(row, "history");
  messages.push_back({.role = "user", .content = row[key]});
  return conversation_of(row, std::move(messages));
}

void refuse_chat_columns(const Json& row, std::string_view text) {
  for (const std::string_view key : chat_columns) {
    if (!is_set(row, key) || row[key] == "[]") continue;
    if (row[key].is_string() && text.find(text_field(row, key)) != std::string_view::npos) continue;
    throw InputError(fmt::format("the row is plain text, which has no place for its {}.", in_quotes(key)),
                     fmt::format(R"(Write the row as "messages", or pass --ignore_fields {}.)", key));
  }
}

}  // namespace burnish
