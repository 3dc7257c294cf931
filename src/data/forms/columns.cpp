#include "data/forms/columns.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "core/strings.h"
#include "data/forms/chat_forms.h"
#include "data/forms/row_fields.h"

namespace burnish {
namespace {

std::string optional_text(const Json& row, std::string_view key) { return has(row, key) ? text_field(row, key) : ""; }

/// Rows of other forms often keep an "instruction" beside them.
bool is_alpaca(const Json& row) {
  const auto other_forms = {"prompt", "completion", "messages", "conversations", "text", "question"};
  return row.contains("instruction") && !(has(row, "chosen") && row["chosen"].is_array()) &&
         std::ranges::none_of(other_forms, [&](const char* key) { return has(row, key); });
}

void add_chat(Json& row) {
  Messages prompt = history_field(row, "history");
  const std::string input = optional_text(row, "input");
  const std::string instruction = input.empty() ? text_field(row, "instruction") : optional_text(row, "instruction");
  prompt.push_back({.role = "user", .content = joined_question(instruction, input)});
  row["prompt"] = json_of(conversation_of(row, std::move(prompt)).messages);
  if (has(row, "chosen") || !row.contains("output")) return;
  row["completion"] = json_of({{.role = "assistant", .content = text_field(row, "output")}});
}

/// Tables and scripts store an answer such as 4 as a number.
void spell_numbers(Json& row) {
  for (const char* key : {"completion", "output"}) {
    if (has(row, key) && row[key].is_number()) row[key] = row[key].dump();
  }
}

/// OpenAI's form of a pair keeps the prompt's messages and tools under "input".
void add_pair(Json& row) {
  Json input = std::move(row["input"]);
  if (!input.contains("messages")) throw wrong_field(input, "messages", R"(a list of messages in "input")");
  row.erase("input");
  row["prompt"] = std::move(input["messages"]);
  input.erase("messages");
  row.update(input);
  for (const auto& [theirs, ours] : {std::pair("preferred_output", "chosen"), {"non_preferred_output", "rejected"}}) {
    if (!has(row, theirs)) throw wrong_field(row, theirs, "a list of messages");
    Json answer = std::move(row[theirs]);
    row.erase(theirs);
    row[ours] = std::move(answer);
  }
}

/// A message is an object that has a speaker.
void leave_out(const std::string& key, Json& value, bool is_row) {
  if (!value.is_structured()) return;
  const bool is_message = value.contains("role") || value.contains("from");
  if (is_row || is_message) value.erase(key);
  if (is_row || !is_message) std::ranges::for_each(value, [&](Json& inner) { leave_out(key, inner, false); });
}

void refuse_media_columns(const Json& row) {
  for (const auto& [key, value] : row.items()) {
    if (!names_media(key) || !is_set(row, key) || value == "[]") continue;
    throw InputError(only_text(fmt::format("the row has {}", in_quotes(key))).problem(),
                     fmt::format("If its text makes sense without that, pass --ignore_fields {}.", key));
  }
}

InputError missing_column(const Json& row, const std::string& name) {
  return InputError(fmt::format("the row has {}, and no {}.", columns_of(row), in_quotes(name)),
                    "Check the names in dataset_columns.");
}

}  // namespace

void Columns::rename(const std::string& item) {
  if (item.starts_with('{')) {
    const Json pairs = parse_json(item, "dataset_columns");
    for (const auto& [ours, theirs] : pairs.items()) renamed.emplace_back(ours, field<std::string>(pairs, ours));
    return;
  }
  const size_t equals = item.find('=');
  if (equals == 0 || equals == std::string::npos || equals + 1 == item.size()) {
    throw InputError(fmt::format("dataset_columns has {}, which is not OURS=THEIRS.", in_quotes(item)),
                     "Write it like --dataset_columns prompt=question completion=answer.");
  }
  renamed.emplace_back(item.substr(0, equals), item.substr(equals + 1));
}

std::vector<std::string> Columns::known_names() const {
  constexpr std::array usual = {"text",      "prompt",   "completion", "messages",     "conversations",
                                "chosen",    "rejected", "label",      "margin",       "instruction",
                                "input",     "output",   "system",     "history",      "tools",
                                "question",  "answer",   "solution",   "ground_truth", "chat_template_kwargs",
                                "input_ids", "labels"};
  std::vector<std::string> names = schema ? schema->columns() : named;
  for (const auto& [ours, theirs] : renamed) names.push_back(theirs);
  names.insert(names.end(), kept.begin(), kept.end());
  names.insert(names.end(), usual.begin(), usual.end());
  return names;
}

Json Columns::apply(Json row) const {
  for (const std::string& key : ignored) leave_out(key, row, /*is_row=*/true);
  if (!kept.empty()) {
    Json some = Json::object();
    for (const std::string& name : kept) some[name] = row.contains(name) ? row[name] : throw missing_column(row, name);
    row = std::move(some);
  }
  // Two columns may swap their names.
  Json moved = Json::object();
  for (const auto& [ours, theirs] : renamed)
    moved[ours] = row.contains(theirs) ? row[theirs] : throw missing_column(row, theirs);
  for (const auto& [ours, theirs] : renamed) row.erase(theirs);
  row.update(moved);
  refuse_media_columns(row);
  spell_numbers(row);
  if (schema) return schema->translate(row);
  if (row.contains("preferred_output") && has(row, "input") && row["input"].is_object()) add_pair(row);
  const auto is_named = [&](const std::string& name) { return has(row, name); };
  if (is_alpaca(row) && std::ranges::none_of(named, is_named)) add_chat(row);
  return row;
}

}  // namespace burnish
