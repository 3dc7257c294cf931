#include "data/row_fields.h"

#include <algorithm>
#include <array>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/strings.h"

namespace burnish {
namespace {

constexpr size_t max_listed_columns = 20;

bool is_tool_result(std::string_view role) { return role == "tool" || role == "ipython" || role == "function"; }

bool is_blank(const Json& row, std::string_view key) {
  return !has(row, key) || (row[key].is_string() && text_field(row, key).empty());
}

Json from_sharegpt(const Json& turn) {
  const std::string& speaker = text_field(turn, "from");
  const std::string role = speaker == "human" ? "user" : speaker == "gpt" ? "assistant" : speaker;
  if (role != "user" && role != "assistant" && role != "system") {
    throw InputError(
        fmt::format(R"("from" is {}, but must be human, gpt, user, assistant or system.)", in_quotes(speaker)),
        R"(Write the row as "messages", with "tool_calls" and the role "tool" for any use of tools.)");
  }
  return chat_message(role, text_field(turn, "value"));
}

/// Most templates would print a list of parts as Python shows it.
std::string joined_parts(const Json& parts) {
  std::string text;
  for (const Json& part : parts) {
    if (!has(part, "text")) {
      throw InputError(fmt::format(R"("content" has a part of type {}, but only text can be trained on.)",
                                   has(part, "type") ? describe(part["type"]) : "unknown"));
    }
    text += text_field(part, "text");
  }
  return text;
}

Json checked_message(const Json& written) {
  if (!written.is_object()) {
    throw InputError(fmt::format(R"(it is {}, but must be an object with "role" and "content".)", describe(written)));
  }
  if (!has(written, "role") && has(written, "from")) return from_sharegpt(written);

  const bool may_be_data = is_tool_result(text_field(written, "role"));
  Json message = Json::object();
  for (const auto& [key, value] : written.items()) {
    if (key == "content" && value.is_array() && !may_be_data) {
      message[key] = joined_parts(value);
    } else if (key == "content" || !value.is_null()) {
      message[key] = value;
    }
  }
  const bool fits =
      has(message, "content") ? may_be_data || message["content"].is_string() : has(message, "tool_calls");
  if (!fits) throw wrong_field(written, "content", "text");
  return message;
}

/// A list or an object, which table formats may have stored as JSON text. Null when the field is missing or empty.
Json structured_field(const Json& row, std::string_view key, Json::value_t type, std::string_view wanted) {
  if (is_blank(row, key)) return nullptr;
  Json value = row[key];
  if (value.is_string()) {
    try {
      value = parse_json(text_field(row, key), key);
    } catch (const InputError&) {
      throw wrong_field(row, key, wanted);
    }
  }
  if (!value.is_null() && value.type() != type) throw wrong_field(row, key, wanted);
  return value.empty() ? Json() : value;
}

}  // namespace

InputError wrong_field(const Json& object, std::string_view key, std::string_view wanted) {
  const auto value = object.find(key);
  const std::string found = value == object.end()     ? "missing"
                            : *value == Json::array() ? "an empty list"
                                                      : describe(*value);
  return InputError(fmt::format("{} is {}, but must be {}.", in_quotes(key), found, wanted));
}

std::string columns_of(const Json& row) {
  std::vector<std::string> columns;
  for (const auto& [key, value] : row.items()) {
    if (columns.size() < max_listed_columns) columns.push_back(in_quotes(key));
  }
  if (row.size() > columns.size()) columns.emplace_back("...");
  return columns.empty() ? "no columns" : fmt::format("the columns {}", fmt::join(columns, ", "));
}

InputError unknown_form(const Json& row, std::string_view accepted) {
  return InputError(
      fmt::format("the row has {}, which is no known form.", columns_of(row)),
      fmt::format("{} Alpaca's and ShareGPT's forms are read too, and --dataset_columns OURS=THEIRS renames a column.",
                  accepted));
}

const std::string& text_field(const Json& row, std::string_view key) {
  if (!has(row, key) || !row[key].is_string()) throw wrong_field(row, key, "text");
  return row[key].get_ref<const std::string&>();
}

Json chat_message(std::string_view role, std::string_view content) { return {{"role", role}, {"content", content}}; }

bool holds_messages(const Json& row, std::string_view key) {
  if (has(row, key) && (row[key].is_string() || row[key].is_array())) return row[key].is_array();
  throw wrong_field(row, key, "text or a list of messages");
}

Json messages_field(const Json& row, std::string_view key) {
  if (!has(row, key) || !row[key].is_array() || row[key].empty()) throw wrong_field(row, key, "a list of messages");
  Json messages = Json::array();
  for (const Json& message : row[key]) {
    try {
      messages.push_back(checked_message(message));
    } catch (const InputError& error) {
      throw error.at(fmt::format("message {} of {}", messages.size() + 1, in_quotes(key)));
    }
  }
  return messages;
}

Json answer_field(const Json& row, std::string_view key) {
  if (has(row, key) && row[key].is_object()) {
    try {
      return Json::array({checked_message(row[key])});
    } catch (const InputError& error) {
      throw error.at(in_quotes(key));
    }
  }
  if (holds_messages(row, key)) return messages_field(row, key);
  return Json::array({chat_message("assistant", text_field(row, key))});
}

Json history_field(const Json& row, std::string_view key) {
  Json messages = Json::array();
  if (!is_set(row, key)) return messages;
  for (const Json& turn : row[key]) {
    if (!turn.is_array() || turn.size() != 2 || !turn[0].is_string() || !turn[1].is_string()) {
      throw wrong_field(row, key, "a list of [question, answer] pairs");
    }
    messages.push_back({{"role", "user"}, {"content", turn[0]}});
    messages.push_back({{"role", "assistant"}, {"content", turn[1]}});
  }
  return messages;
}

std::string joined_question(const std::string& instruction, const std::string& input) {
  return instruction + (instruction.empty() || input.empty() ? "" : "\n") + input;
}

Chat chat_of(const Json& row, Json messages) {
  Chat chat{
      .messages = std::move(messages),
      .tools = structured_field(row, "tools", Json::value_t::array, "a list of tools, or that list as JSON text")};
  if (Json variables = structured_field(row, "chat_template_kwargs", Json::value_t::object, "an object");
      !variables.is_null()) {
    chat.variables = std::move(variables);
  }
  return chat;
}

Chat chat_field(const Json& row, std::string_view key) {
  Chat chat = chat_of(row, messages_field(row, key));
  // ShareGPT keeps the system prompt in a column of its own.
  if (key == "conversations" && !is_blank(row, "system") && chat.messages[0]["role"] != "system") {
    chat.messages.insert(chat.messages.begin(), chat_message("system", text_field(row, "system")));
  }
  return chat;
}

std::optional<std::string_view> conversation_key(const Json& row) {
  for (const std::string_view key : {"messages", "conversations"}) {
    if (has(row, key)) return key;
  }
  return std::nullopt;
}

std::optional<std::string> unusual_role(const Chat& chat) {
  constexpr auto usual = std::to_array<std::string_view>({"system", "developer", "user", "assistant"});
  for (const Json& message : chat.messages) {
    const std::string& role = text_field(message, "role");
    if (std::ranges::count(usual, role) == 0 && !is_tool_result(role)) return role;
  }
  return std::nullopt;
}

}  // namespace burnish
