// Axolotl's types whose rows become chats.

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "core/options.h"
#include "core/strings.h"
#include "data/forms/axolotl/schema.h"
#include "data/forms/conversation.h"
#include "data/forms/row_fields.h"
#include "io/formats/json_keys.h"

namespace burnish {
namespace {

/// The reader of YAML leaves a truth value in a nested mapping as text.
bool is_on(const Json& keys, std::string_view key) {
  if (!member(keys, key).is_string()) return field(keys, key, false);
  if (const std::optional<bool> value = as_boolean(text_field(keys, key))) return *value;
  throw wrong_field(keys, key, "true or false");
}

const Json& mapping_at(const Json& keys, std::string_view key) {
  static const Json none = Json::object();
  if (has(keys, key) && !keys[key].is_object()) throw wrong_field(keys, key, "a mapping");
  return has(keys, key) ? keys[key] : none;
}

/// Writes the other tags of a thought as those that every message is read by.
std::string with_think_tags(std::string text) {
  for (const auto& [opening, closing] :
       {std::pair("<reasoning>", "</reasoning>"), {"<|begin_of_thought|>", "<|end_of_thought|>"}}) {
    if (!trimmed(text).starts_with(opening) || text.find(closing) == npos) continue;
    text = replaced(replaced(std::move(text), opening, think_tag), closing, end_think_tag);
  }
  return replaced(replaced(std::move(text), "<|begin_of_solution|>", ""), "<|end_of_solution|>", "");
}

/// Gives a set's messages the usual names for their keys and their roles.
class MessageNames {
 public:
  explicit MessageNames(const Json& keys) : splits_thinking_(is_on(keys, "split_thinking")) {
    for (const auto& [option, ours] : {std::pair("message_field_role", "role"),
                                       {"message_field_content", "content"},
                                       {"field_thinking", "reasoning_content"},
                                       {"message_field_training", "train"}}) {
      if (has(keys, option)) keys_[ours] = field<std::string>(keys, option);
    }
    const Json& mappings = mapping_at(keys, "message_property_mappings");
    for (const auto& [ours, theirs] : mappings.items()) keys_[ours] = field<std::string>(mappings, ours);
    const Json& roles = mapping_at(keys, "roles");
    for (const auto& [ours, theirs] : roles.items()) {
      for (const std::string& role : texts_at(roles, ours)) roles_[role] = ours;
    }
  }

  [[nodiscard]] std::string role_of(const std::string& written) const {
    return roles_.contains(written) ? roles_.at(written) : written;
  }

  [[nodiscard]] Json renamed(const Json& written) const {
    if (!written.is_object()) return written;
    Json message = written;
    for (const auto& [ours, theirs] : keys_) message.erase(theirs);
    for (const auto& [ours, theirs] : keys_) {
      if (written.contains(theirs)) message[ours] = written[theirs];
    }
    if (member(message, "role").is_string()) message["role"] = role_of(message["role"]);
    if (splits_thinking_ && member(message, "role") == "assistant" && member(message, "content").is_string())
      message["content"] = with_think_tags(message["content"]);
    return message;
  }

  [[nodiscard]] Json messages(const Json& row, const std::string& column) const {
    Json list = structured_field(row, column, Json::value_t::array, "a list of messages");
    if (list.empty()) throw wrong_field(row, column, "a list of messages");
    for (Json& message : list) message = renamed(message);
    return list;
  }

 private:
  /// Our name for a key, and the set's.
  std::map<std::string, std::string> keys_;
  /// The set's name for a role, and ours.
  std::map<std::string, std::string> roles_ = {{"human", "user"}, {"gpt", "assistant"}};
  bool splits_thinking_;
};

void copy_columns(const Json& row, const std::map<std::string, std::string>& columns, Json& made,
                  std::vector<std::string>& read) {
  for (const auto& [ours, theirs] : columns) {
    if (row.contains(theirs)) made[ours] = row[theirs];
    read.push_back(theirs);
  }
}

class Chats final : public RowSchema {
 public:
  explicit Chats(const Json& keys)
      : names_(keys),
        messages_(field<std::string>(keys, "field_messages", "messages")),
        tools_(field<std::string>(keys, "field_tools", "tools")),
        drops_system_(is_on(keys, "drop_system_message")),
        variables_(mapping_at(keys, "chat_template_kwargs")) {
    // Burnish finds out by itself under which key a template reads a thought, so template_thinking_key needs no value.
    refuse_other_keys(
        keys,
        {"type", "field_messages", "field_tools", "field_thinking", "template_thinking_key", "message_field_role",
         "message_field_content", "message_field_training", "message_property_mappings", "roles", "roles_to_train",
         "train_on_eos", "train_on_eot", "split_thinking", "drop_system_message", "chat_template_kwargs"},
        "an entry of this type");
    for (const std::string& role : texts_at(keys, "roles_to_train")) {
      if (names_.role_of(role) == "assistant") continue;
      throw InputError(fmt::format("roles_to_train has {}, but can only have the assistant.", in_quotes(role)),
                       "To train all turns, set train_on_inputs.");
    }
    for (const char* key : {"train_on_eos", "train_on_eot"}) {
      if (field<std::string>(keys, key, "turn") == "turn") continue;
      throw InputError(fmt::format("{} is {}, but can only be turn.", key, describe(keys[key])),
                       "Remove it. The end of each trained answer is trained too, so that the model stops there.");
    }
    for (Json& value : variables_) {
      if (value == "true" || value == "True" || value == "false" || value == "False") value = *as_boolean(value);
    }
  }

  [[nodiscard]] std::vector<std::string> columns() const override { return {messages_}; }

  [[nodiscard]] Json translate(const Json& row) const override {
    Json made = {{"messages", names_.messages(row, messages_)}};
    std::vector read = {messages_};
    copy_columns(row, {{"system", "system"}, {"tools", tools_}}, made, read);
    if (drops_system_) made.erase("system");
    if (drops_system_ && member(made["messages"][0], "role") == "system") made["messages"].erase(0);
    made["chat_template_kwargs"] = variables_;
    return marked_as_axolotl(std::move(made), row, read);
  }

 private:
  MessageNames names_;
  std::string messages_;
  std::string tools_;
  bool drops_system_;
  Json variables_;
};

class Preferences final : public RowSchema {
 public:
  Preferences(const Json& keys, std::vector<std::string> prompt_columns)
      : names_(keys),
        prompts_(has(keys, "field_messages") ? texts_at(keys, "field_messages") : std::move(prompt_columns)),
        answers_{{"chosen", field<std::string>(keys, "field_chosen", "chosen")},
                 {"rejected", field<std::string>(keys, "field_rejected", "rejected")},
                 {"completion", "completion"}} {
    refuse_other_keys(keys,
                      {"type", "field_messages", "field_chosen", "field_rejected", "message_field_role",
                       "message_field_content", "message_property_mappings", "roles"},
                      "an entry of this type");
  }

  [[nodiscard]] std::vector<std::string> columns() const override {
    return prompts_.size() == 1 ? prompts_ : std::vector<std::string>();
  }

  [[nodiscard]] Json translate(const Json& row) const override {
    Json made = Json::object();
    std::vector<std::string> read;
    copy_columns(row, {{"system", "system"}, {"tools", "tools"}, {"label", "label"}}, made, read);
    if (!prompts_.empty()) {
      const auto found = std::ranges::find_if(prompts_, [&](const std::string& name) { return has(row, name); });
      const std::string& column = read.emplace_back(found == prompts_.end() ? prompts_[0] : *found);
      made["prompt"] = member(row, column).is_string() ? Json::array({{{"role", "user"}, {"content", row[column]}}})
                                                       : names_.messages(row, column);
    }
    const bool is_pair = row.contains(answers_.at("chosen")) || !row.contains("completion");
    for (const auto& [ours, theirs] : answers_) {
      if (is_pair == (ours == "completion")) continue;
      if (!has(row, theirs)) throw wrong_field(row, theirs, "an answer");
      const Json& answer = row[read.emplace_back(theirs)];
      // Beside a prompt, only the last message of a list is the answer.
      made[ours] = !answer.is_array() ? names_.renamed(answer)
                   : prompts_.empty() ? names_.messages(row, theirs)
                                      : names_.messages(row, theirs).back();
    }
    return marked_as_axolotl(std::move(made), row, read);
  }

 private:
  MessageNames names_;
  std::vector<std::string> prompts_;
  /// Our name for a column, and the set's.
  std::map<std::string, std::string> answers_;
};

}  // namespace

std::unique_ptr<RowSchema> axolotl_chats(const Json& keys) { return std::make_unique<Chats>(keys); }

std::unique_ptr<RowSchema> axolotl_preferences(const Json& keys, std::vector<std::string> prompt_columns) {
  return std::make_unique<Preferences>(keys, std::move(prompt_columns));
}

}  // namespace burnish
