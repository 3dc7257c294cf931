#include "method/rewards/reference_answers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/strings.h"
#include "data/answers/thought.h"
#include "data/examples/prompts.h"
#include "data/forms/chat_forms.h"
#include "data/forms/row_fields.h"

namespace burnish {
namespace {

/// The assistant's turns that a row of supervised or preference data has after its prompt.
Messages own_answer(const Json& row) {
  for (const char* key : {"completion", "chosen"}) {
    if (!has(row, key)) continue;
    // KTO marks bad answers so.
    if (member(row, "label") == false || member(row, "label") == 0) return {};
    Messages turns = answer_field(row, key);
    // A chosen answer may repeat its prompt.
    turns.erase(turns.begin(), std::ranges::find(turns.rbegin(), turns.rend(), "user", &Message::role).base());
    return turns;
  }
  const auto key = conversation_key(row);
  if (!key) return {};
  const Message last = conversation_field(row, *key).messages.back();
  return last.is_assistant() ? Messages{last} : Messages();
}

}  // namespace

ReferenceAnswers::ReferenceAnswers(const RewardSetup& setup, Kind kind)
    : column_(setup.options.answer_column), job_tools_(setup.tools), tokenizer_(setup.job.formatter.tokenizer()) {
  const Formatter& formatter = setup.job.formatter;
  if (formatter.has_chat_template() || kind != Kind::text) {
    static_cast<void>(formatter.chats());
    Sampling sampling;
    setup.stops.apply(setup.job.model_spec, formatter, sampling);
    reader_ = std::make_shared<ReplyReader>(formatter, sampling.stop_tokens);
  }
  if (kind != Kind::text) reader_->require_calls();
  check(setup.data.train, kind);
  if (setup.data.eval) check(*setup.data.eval, kind);
}

void ReferenceAnswers::check(const Dataset& data, Kind kind) const {
  bool has_answer = data.rows.empty() || kind == Kind::any_calls;
  bool has_tools = data.rows.empty() || kind == Kind::text;
  for (const Row& row : data.rows) {
    try {
      const Json fields = Json::parse(row[0].record);
      has_answer = (kind == Kind::text ? !texts_of(fields).empty() : calls_of(fields).has_value()) || has_answer;
      has_tools = has_tools || !tools_of(fields).empty();
    } catch (const InputError& error) {
      throw error.at(data.origins.place(row[0].line));
    }
  }
  if (!has_tools)
    throw InputError(fmt::format("{}: no row offers a tool, so there are no calls to judge.", data.source),
                     R"(List them in a column "tools".)");
  if (has_answer) return;
  if (!column_.empty()) {
    const Json first = Json::parse(data.rows[0][0].record);
    std::vector<std::string> columns;
    for (const auto& [name, value] : first.items()) columns.push_back(in_quotes(name));
    throw InputError(fmt::format("{}: no row has {} to compare with.", data.source, in_quotes(column_)),
                     fmt::format("The first row has {}.", fmt::join(columns, ", ")));
  }
  throw InputError(fmt::format("{}: no row has an answer to compare with.", data.source),
                   R"(Give rows a "completion", or "messages" that end with the assistant's turn. Or name the column )"
                   "of right answers with --answer_column.");
}

std::vector<std::string> ReferenceAnswers::texts_of(const Json& row) const {
  std::vector<std::string> texts;
  for (const std::string& key : column_.empty()
                                    ? std::vector<std::string>{"answer", "answers", "solution", "ground_truth"}
                                    : std::vector{column_}) {
    if (!has(row, key)) continue;
    for (const Json& one : row[key].is_array() ? row[key] : Json::array({row[key]})) {
      if (one.is_structured() || one.is_null()) throw wrong_field(row, key, "text, a number or a list of them");
      texts.push_back(one.is_string() ? one.get<std::string>() : one.dump());
    }
    return texts;
  }
  const Messages turns = column_.empty() ? own_answer(row) : Messages();
  if (!turns.empty() && turns.back().tool_calls.empty() && turns.back().content.is_string())
    texts.push_back(turns.back().content);
  return texts;
}

std::optional<std::vector<ToolCall>> ReferenceAnswers::calls_of(const Json& row) const {
  const std::string key = column_.empty() ? "tool_calls" : column_;
  const Messages turns =
      has(row, key)
          ? messages_field({{key, Json::array({{{"role", "assistant"}, {"content", ""}, {"tool_calls", row[key]}}})}},
                           key)
      : column_.empty() ? own_answer(row)
                        : Messages();
  return turns.empty() ? std::nullopt : std::optional(turns.front().tool_calls);
}

Json ReferenceAnswers::tools_of(const Json& row) const {
  return row["prompt"].is_string() ? Json() : chat_of(row, {.tools = job_tools_}).tools;
}

Message ReferenceAnswers::reply_of(const Trajectory& rollout) const {
  const Json row = row_of(rollout);
  if (!rollout.messages.empty()) {
    const Messages turns = messages_field({{"completion", messages_of(rollout)}}, "completion");
    return {.content = turns.back().is_assistant() ? turns.back().content : "", .tool_calls = turns.front().tool_calls};
  }
  // A call that was cut off would not be made.
  if (reader_ && !row["prompt"].is_string())
    return reader_->read(rollout.before_answer(), rollout.answer(), rollout.ended ? tools_of(row) : Json());
  const std::string text =
      answers::with_thought_tags(rollout.text, rollout.before_answer(), rollout.answer(), tokenizer_);
  return {.content = answers::after_thoughts(text)};
}

}  // namespace burnish
