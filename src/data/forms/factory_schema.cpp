#include "data/forms/factory_schema.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "data/forms/chat_forms.h"
#include "data/forms/message_forms.h"
#include "data/forms/row_fields.h"
#include "io/formats/json_keys.h"
#include "text/named_template.h"

namespace burnish {
namespace {

Json chat_message(std::string role, const std::string& content) {
  return Message{.role = std::move(role), .content = content}.json();
}

void read_names(const Json& entry, const char* key, std::initializer_list<std::string_view> known,
                std::map<std::string, std::string>& names) {
  if (!has(entry, key)) return;
  refuse_other_keys(entry[key], known, key);
  for (const auto& [purpose, name] : entry[key].items()) {
    if (!name.is_null()) names[purpose] = field<std::string>(entry[key], purpose);
  }
}

}  // namespace

FactorySchema::FactorySchema(const Json& entry)
    : is_alpaca_(entry["formatting"] == "alpaca"),
      is_openai_(entry["formatting"] == "openai"),
      tags_{{"role_tag", "from"},     {"content_tag", "value"},           {"user_tag", "human"},
            {"assistant_tag", "gpt"}, {"observation_tag", "observation"}, {"function_tag", "function_call"},
            {"system_tag", "system"}} {
  if (!is_alpaca_ && !is_openai_ && entry["formatting"] != "sharegpt") {
    throw InputError(fmt::format("formatting is {}, which is no form of rows.", describe(entry["formatting"])),
                     "Choose from: alpaca, sharegpt, openai.");
  }
  const auto take = field<std::string>(entry, "take", "answers");
  if (take != "answers" && take != "prompt" && take != "text")
    throw InputError(fmt::format("take is {}, but must be answers, prompt or text.", in_quotes(take)));
  take_ = take == "text" ? Take::text : take == "prompt" ? Take::prompt : Take::answers;

  read_names(entry, "columns",
             {"prompt", "query", "response", "history", "messages", "system", "tools", "chosen", "rejected", "kto_tag"},
             columns_);
  read_names(entry, "tags",
             {"role_tag", "content_tag", "user_tag", "assistant_tag", "observation_tag", "function_tag", "system_tag"},
             tags_);
  if (columns_.contains("chosen") != columns_.contains("rejected"))
    throw InputError("columns names only one of chosen and rejected.", "Name both.");
  if (!is_alpaca_) {
    columns_.emplace("messages", "conversations");
    return;
  }
  guesses_query_ = !columns_.contains("prompt") && !columns_.contains("query");
  if (guesses_query_) columns_.insert({{"prompt", "instruction"}, {"query", "input"}});
  if (take_ == Take::answers && !columns_.contains("chosen")) columns_.emplace("response", "output");
}

std::vector<std::string> FactorySchema::columns() const {
  std::vector<std::string> names;
  for (const auto& [purpose, name] : columns_) {
    if (purpose != "query" || !guesses_query_) names.push_back(name);
  }
  return names;
}

const Json& FactorySchema::cell(const Json& row, const char* purpose) const {
  static const Json none;
  const auto name = columns_.find(purpose);
  return name != columns_.end() && row.contains(name->second) ? row[name->second] : none;
}

std::string FactorySchema::text(const Json& row, const char* purpose) const {
  return cell(row, purpose).is_null() ? "" : text_field(row, columns_.at(purpose));
}

Json FactorySchema::alpaca_turns(const Json& row) const {
  if (cell(row, "prompt").is_null() && cell(row, "query").is_null()) {
    throw InputError(fmt::format("the row has {}, and no text in {}.", columns_of(row),
                                 in_quotes(columns_.at(columns_.contains("prompt") ? "prompt" : "query"))),
                     "Check the set's formatting and columns.");
  }
  Json turns = cell(row, "history").is_null() ? Json::array() : json_of(history_field(row, columns_.at("history")));
  turns.push_back(chat_message("user", joined_question(text(row, "prompt"), text(row, "query"))));
  if (take_ == Take::answers && !columns_.contains("chosen")) turns.push_back(answer(row, "response"));
  return turns;
}

Json FactorySchema::sharegpt_turn(const Json& turn, bool is_answer) const {
  const std::string& speaker = text_field(turn, tags_.at("role_tag"));
  const bool lists_calls = is_openai_ && is_set(turn, "tool_calls");
  const std::string& content_key = tags_.at("content_tag");
  const std::string content = lists_calls && !has(turn, content_key) ? "" : text_field(turn, content_key);
  const std::string& usual = tags_.at(is_answer ? "assistant_tag" : "user_tag");
  const std::string& other = tags_.at(is_answer ? "function_tag" : "observation_tag");
  if (speaker != usual && speaker != other) {
    throw UnusableRow(fmt::format("a turn is from {}, where it must be from {} or {}.", in_quotes(speaker),
                                  in_quotes(usual), in_quotes(other)),
                      "Check the order of the turns, and the set's tags.");
  }
  // Its other keys, such as a weight or a thought, are read as those of any message.
  Json message = turn;
  message.erase(tags_.at("role_tag"));
  message.erase(content_key);
  message.update(speaker == usual || (is_answer && lists_calls)
                     ? chat_message(is_answer ? "assistant" : "user", content)
                 : is_answer ? read_sharegpt_call(content).json()
                             : chat_message("tool", content));
  return message;
}

Json FactorySchema::sharegpt_turns(const Json& row, std::string& system) const {
  const Json& written = cell(row, "messages");
  if (!written.is_array()) throw wrong_field(row, columns_.at("messages"), "a list of turns");
  Json turns = Json::array();
  const auto last_is = [&](const char* role) { return !turns.empty() && turns.back()["role"] == role; };
  for (const Json& turn : written) {
    const std::string& speaker = text_field(turn, tags_.at("role_tag"));
    if (&turn == &written[0] && speaker == tags_.at("system_tag")) {
      system = text_field(turn, tags_.at("content_tag"));
    } else {
      const bool is_next_result = is_openai_ && last_is("tool") && speaker == tags_.at("observation_tag");
      turns.push_back(sharegpt_turn(turn, !turns.empty() && !last_is("assistant") && !is_next_result));
    }
  }
  if (turns.empty() || (take_ == Take::answers && last_is("assistant") == columns_.contains("chosen"))) {
    throw UnusableRow(fmt::format("{} must end with {}.", in_quotes(columns_.at("messages")),
                                  columns_.contains("chosen") ? "the question of the pair" : "an answer"));
  }
  return turns;
}

Json FactorySchema::answer(const Json& row, const char* purpose) const {
  const Json& written = cell(row, purpose);
  if (written.is_null())
    throw UnusableRow(wrong_field(row, columns_.at(purpose), "an answer").problem(), "Check the set's columns.");
  return !is_alpaca_ && written.is_object() ? sharegpt_turn(written, true)
                                            : chat_message("assistant", text(row, purpose));
}

Json FactorySchema::translate(const Json& row) const {
  std::string system = text(row, "system");
  Json turns = is_alpaca_ ? alpaca_turns(row) : sharegpt_turns(row, system);
  if (take_ == Take::text) return {{"text", turns[0]["content"]}};
  if (!system.empty()) turns.insert(turns.begin(), chat_message("system", system));

  Json result = {{"messages", std::move(turns)}};
  if (columns_.contains("chosen")) {
    result.update({{"chosen", answer(row, "chosen")}, {"rejected", answer(row, "rejected")}});
  }
  if (columns_.contains("kto_tag")) result["label"] = cell(row, "kto_tag");
  if (const Json& tools = cell(row, "tools");
      tools.is_string() ? !tools.get_ref<const std::string&>().empty() : !tools.empty()) {
    result.update({{"tools", tools}, {"chat_template_kwargs", {{NamedTemplate::lists_tools, true}}}});
  }
  for (const std::string& name : take_ == Take::answers ? text_columns(row) : std::vector<std::string>()) {
    if (std::ranges::count(columns_ | std::views::values, name) == 0) result[passed_over_key].push_back(name);
  }
  return result;
}

}  // namespace burnish
