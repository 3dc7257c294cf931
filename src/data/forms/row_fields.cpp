#include "data/forms/row_fields.h"

#include <algorithm>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/strings.h"

namespace burnish {
namespace {

constexpr size_t max_listed_columns = 20;

bool names_part_of_example(std::string_view key) {
  return is_among(key, {"context", "contexts", "passage", "passages", "document", "documents", "input", "system_prompt",
                        "system_message", "reasoning", "reasoning_content", "thinking", "thought", "chain_of_thought"});
}

/// At any depth.
bool has_text(const Json& value, const std::string& text) {
  if (value.is_string()) return value.get_ref<const std::string&>().find(text) != std::string::npos;
  return value.is_structured() && std::ranges::any_of(value, [&](const Json& item) { return has_text(item, text); });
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

InputError only_text(std::string_view found) {
  return InputError(fmt::format("{}, but only text can be trained on.", found),
                    "Pass --skip_bad_rows to leave such rows out, or remove that part of them.");
}

bool names_media(std::string_view key) {
  return is_among(key, {"image", "images", "image_url", "audio", "audios", "video", "videos"});
}

bool names_metadata(std::string_view key) {
  const auto ends_it = [&](std::string_view ending) { return key.ends_with(ending); };
  return is_among(key, {"id",     "uid",      "uuid",      "idx",     "index",   "name",        "type",
                        "source", "origin",   "dataset",   "subset",  "split",   "category",    "task",
                        "topic",  "tags",     "language",  "lang",    "license", "url",         "model",
                        "meta",   "metadata", "timestamp", "created", "status",  "annotations", "finish_reason"}) ||
         is_among(key, {"completion_ids", "logprobs"}) ||
         std::ranges::any_of(std::initializer_list<std::string_view>{"_id", "_hash", "_model", "_at"}, ends_it);
}

bool is_blank(const Json& row, std::string_view key) {
  return !has(row, key) || (row[key].is_string() && text_field(row, key).empty());
}

const std::string& text_field(const Json& row, std::string_view key) {
  if (!has(row, key) || !row[key].is_string()) throw wrong_field(row, key, "text");
  return row[key].get_ref<const std::string&>();
}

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

std::vector<std::string> text_columns(const Json& row) {
  std::vector<std::string> names;
  for (const auto& [key, value] : row.items()) {
    if ((value.is_string() || value.is_structured()) && is_set(row, key) && !names_metadata(key)) names.push_back(key);
  }
  return names;
}

std::vector<std::string> unread_columns(const Json& row, std::initializer_list<std::string_view> read) {
  std::vector<std::string> names = text_columns(row);
  std::erase_if(names, [&](const std::string& key) {
    return is_among(key, read) ||
           is_among(key, {"system", "tools", "functions", "chat_template_kwargs", passed_over_key});
  });
  for (const Json& name : member(row, passed_over_key)) {
    if (name.is_string()) names.push_back(name);
  }
  return names;
}

void refuse_lost_parts(const Json& row, const std::vector<std::string>& unread) {
  for (const std::string& name : unread) {
    // A column that the user's own description of the set passes over is no longer in the row.
    if (!names_part_of_example(name) || !has(row, name)) continue;
    bool is_trained = false;
    for (const auto& [key, value] : row.items()) {
      const bool is_read = std::ranges::count(unread, key) == 0 && !names_metadata(key);
      is_trained = is_trained || (is_read && row[name].is_string() && has_text(value, text_field(row, name)));
    }
    if (is_trained) continue;
    throw InputError(
        fmt::format("the column {} has no place in this form of row, so its text would be lost.", in_quotes(name)),
        fmt::format("Put its text into the prompt or the answer, give it a known name with "
                    "--dataset_columns, or pass --ignore_fields {}.",
                    name));
  }
}

}  // namespace burnish
