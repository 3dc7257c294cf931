#include "data/examples/prompts.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/strings.h"
#include "data/examples/sft_example.h"
#include "data/forms/chat_forms.h"
#include "data/forms/exchange.h"
#include "data/forms/row_fields.h"
#include "data/readers/origins.h"

namespace burnish {
namespace {

Passage prompt_of(const Json& row, const PromptForm& form, const Formatter& formatter) {
  const auto text = [&](std::string_view key) -> Passage {
    refuse_chat_columns(row, text_field(row, key));
    return text_field(row, key);
  };
  const auto question = [&] {
    const std::string& asked = text_field(row, form.question_column);
    const bool is_chat = form.asks_in_chat.value_or(formatter.has_chat_template());
    if (!is_chat) refuse_chat_columns(row, asked);
    return is_chat ? Passage(prompt_field(row, form.question_column)) : Passage(asked);
  };
  if (form.text_column != "text") return text(form.text_column);
  if (form.question_column != "question") return question();
  const auto conversation = conversation_key(row);
  if (has(row, "prompt") || (row.contains("prompt") && !conversation))
    return holds_messages(row, "prompt") || needs_chat(row) ? prompt_field(row, "prompt") : text("prompt");
  if (conversation) {
    const Conversation chat = conversation_field(row, *conversation);
    return chat.first(chat.messages.size() - (chat.messages.back().is_assistant() ? 1 : 0));
  }
  if (row.contains("text")) return text("text");
  if (row.contains("question")) return question();
  if (form.has_environment) return "";
  throw unknown_form(row, R"(A row needs "prompt" (text or messages), "messages", "text" or "question". )"
                          "Name another column with --dataset_text_field or --question_column.");
}

void add_variables(Json& row, const PromptForm& form) {
  if (form.template_variables.empty()) return;
  Json variables = parse_json(form.template_variables, "chat_template_kwargs");
  variables.update(conversation_of(row, {}).variables);
  row["chat_template_kwargs"] = std::move(variables);
}

const Json& tools_for(const Json& row, const PromptForm& form) {
  if (!form.tools.is_object()) return form.tools;
  const Json& name = member(row, "environment");
  if (name.is_string() && form.tools.contains(name.get<std::string>())) return form.tools[name.get<std::string>()];
  std::vector<std::string> names;
  for (const auto& [known, tools] : form.tools.items()) names.push_back(in_quotes(known));
  throw wrong_field(row, "environment", fmt::format("one of {}", fmt::join(names, ", ")));
}

void add_tools(const Json& row, const PromptForm& form, Conversation& chat) {
  const auto name_of = [](const Json& tool) { return member(member(tool, "function"), "name"); };
  for (const Json& tool : tools_for(row, form)) {
    if (std::ranges::count(chat.tools, name_of(tool), name_of) == 0) chat.tools.push_back(tool);
  }
}

/// With no reward to read the rest of a row, a chat goes before a `prompt` that only repeats its question, and a column
/// that belongs in the prompt is refused.
Json for_prompt_alone(Json row, const PromptForm& form) {
  const auto key = conversation_key(row);
  if (key && has(row, "prompt") && !has(row, "completion") && !holds_messages(row, "prompt")) row.erase("prompt");
  // Thoughts are a part of the answer.
  refuse_lost_parts(
      row, unread_columns(row, {"prompt", key.value_or("prompt"), form.text_column, form.question_column, "reasoning",
                                "reasoning_content", "thinking", "thought", "chain_of_thought"}));
  return row;
}

/// Moves a text or a question into `prompt`, where supervised tuning looks for it.
void name_prompt(Json& row, const PromptForm& form, const Formatter& formatter) {
  const bool is_text = form.text_column != "text";
  const bool is_named = is_text || form.question_column != "question";
  if (!is_named && (has(row, "prompt") || conversation_key(row))) return;
  const std::string& column = is_text || (!is_named && row.contains("text")) ? form.text_column : form.question_column;
  const bool is_chat = std::holds_alternative<Conversation>(prompt_of(row, form, formatter));
  const std::string text = text_field(row, column);
  row.erase(column);
  row["prompt"] = is_chat ? Json::array({{{"role", "user"}, {"content", text}}}) : Json(text);
}

/// The row as supervised tuning reads it, with only its completion or its last turn for targets.
Example answered(Json row, const PromptForm& form, const Formatter& formatter) {
  std::string record = to_line(row);
  const bool has_completion = has(row, "completion");
  const auto key = conversation_key(row);
  if (!has_completion && !(key && conversation_field(row, *key).messages.back().is_assistant())) {
    throw InputError("lmbda is below 1, but the row has no answer.",
                     R"(Give it a "completion", or "messages" that end with the assistant's turn. )"
                     "--dataset_columns completion=COLUMN takes it from another column.");
  }
  if (has_completion) name_prompt(row, form, formatter);
  if (key || holds_messages(row, "prompt") || needs_chat(row)) add_variables(row, form);
  Row examples = make_sft_example(row, 0, {.assistant_only_loss = !has_completion}, formatter).examples;
  if (examples.empty() || examples.back().target_count() == 0)
    throw InputError("its answer is empty, or is labelled as a bad one.", "Remove the row, or pass --skip_bad_rows.");
  Example example = std::move(examples.back());
  example.branches_off = false;
  example.record = std::move(record);
  std::vector<uint8_t>& is_target = example.is_target;
  if (!has_completion)
    std::fill(std::find(std::find(is_target.rbegin(), is_target.rend(), 1), is_target.rend(), 0), is_target.rend(), 0);
  return example;
}

/// Holds an answer to the limits of a sampled one. Returns whether that cut its end.
bool limit_answer(Example& example, const PromptDataOptions& options) {
  int64_t start = std::ranges::find(example.is_target, 1) - example.is_target.begin();
  if (!example.side_input.empty()) {
    options.shorten(example);
  } else if (const int64_t excess = start - options.max_prompt_length.value_or(start); excess > 0) {
    example.tokens.erase(example.tokens.begin(), example.tokens.begin() + excess);
    example.is_target.erase(example.is_target.begin(), example.is_target.begin() + excess);
    start -= excess;
  }
  const int64_t length = example.length();
  const int64_t end = std::min({length, start + *options.answer_length, options.max_length.value_or(length)});
  example.tokens.resize(end);
  example.is_target.resize(end);
  return end < length;
}

Dataset convert_rows(RowStream& rows, const PromptDataOptions& options, const Formatter& formatter) {
  const PromptForm& form = options.form;
  form.check();
  rows.convert(
      [&](const Json& given, int64_t line) {
        const Json row = options.has_rewards ? given : for_prompt_alone(given, form);
        Row made = {make_prompt(row, form, formatter)};
        if (options.answer_length) made.push_back(answered(row, form, formatter));
        for (Example& example : made) example.line = line;
        return made;
      },
      [&](const Row& row) { rows.add(row); });
  return rows.finish();
}

Dataset read_prompts(RowStream& rows, const PromptDataOptions& options, const Formatter& formatter) {
  Dataset data = convert_rows(rows, options, formatter);
  RowTally shortened;
  RowTally dropped;
  RowTally cut;
  data.rows = data.rows.filtered([&](Row& row) {
    Example& prompt = row[0];
    if (options.shorten(prompt)) shortened.add(prompt.line);
    const bool is_cut = row.size() > 1 && limit_answer(row[1], options);
    const bool fits = options.fits(prompt) && (row.size() == 1 || row[1].target_count() > 0);
    if (!fits) dropped.add(prompt.line);
    if (fits && is_cut) cut.add(prompt.line);
    row.erase(row.begin(), row.end() - 1);
    return fits;
  });
  if (data.rows.empty()) {
    throw InputError(fmt::format("{}: no prompt leaves room for a completion within max_length {}.", data.source,
                                 *options.max_length),
                     "Raise max_length, or shorten the prompts.");
  }
  if (shortened) {
    data.notes.push_back(fmt::format("Cut the start off the prompt of {}, to max_prompt_length {}.",
                                     shortened.describe(data.origins), *options.max_prompt_length));
  }
  if (cut) {
    data.notes.push_back(fmt::format("Cut the end off the answer of {}, to max_completion_length {}{}.",
                                     cut.describe(data.origins), *options.answer_length,
                                     options.max_length ? " or to max_length" : ""));
  }
  if (dropped) {
    data.notes.push_back(fmt::format("Dropped {} with no room for a completion within max_length {}.",
                                     dropped.describe(data.origins), *options.max_length));
  }
  return data;
}

}  // namespace

void PromptForm::declare(OptionTable& table) {
  table.option("dataset_text_field", text_column, "A column of plain text to continue.");
  table.option("question_column", question_column,
               "A column of text to ask as a user's turn, if the model has a chat template.");
  table.option("chat_template_kwargs", template_variables,
               R"(Variables for the chat template, as {"enable_thinking": false}.)");
}

void PromptForm::check() const {
  if (text_column != "text" && question_column != "question") {
    throw InputError("dataset_text_field and question_column both name the prompt.", "Leave one of them out.");
  }
  if (!template_variables.empty() && !parse_json(template_variables, "chat_template_kwargs").is_object()) {
    throw InputError("chat_template_kwargs is not an object.", R"(Write it like {"enable_thinking": false}.)");
  }
}

Example make_prompt(Json row, const PromptForm& form, const Formatter& formatter) {
  Passage prompt = prompt_of(row, form, formatter);
  // Only a chat has a place for tools.
  if (const auto* text = std::get_if<std::string>(&prompt); text != nullptr && !form.tools.is_null())
    prompt = conversation_of(row, {{.role = "user", .content = *text}});
  Example example;
  if (auto* chat = std::get_if<Conversation>(&prompt)) {
    add_variables(row, form);
    add_tools(row, form, *chat);
    chat->variables = conversation_of(row, {}).variables;
    example = formatter.encode_prompt(*chat);
    row["prompt"] = json_of(chat->messages);
  } else {
    example = formatter.encode_prompt(std::get<std::string>(prompt));
    row["prompt"] = std::get<std::string>(std::move(prompt));
  }
  example.record = to_line(row);
  return example;
}

Conversation chat_of(const Json& record, const PromptForm& form) {
  Conversation chat = conversation_field(record, "prompt");
  add_tools(record, form, chat);
  return chat;
}

Dataset load_prompts(SplitInput input, const Formatter& formatter, const PromptForm& form) {
  input.columns.named = {form.text_column, form.question_column};
  RowStream rows(std::move(input));
  return convert_rows(rows, {.form = form}, formatter);
}

Example encode_question(const std::string& question, const Formatter& formatter, const PromptForm& form) {
  form.check();
  return make_prompt({{"question", question}},
                     {.template_variables = form.template_variables, .asks_in_chat = form.asks_in_chat}, formatter);
}

void PromptDataOptions::declare(OptionTable& table) {
  splits.declare(table);
  form.declare(table);
  table
      .option("max_length", max_length,
              "The most tokens of a prompt and its completion. A prompt that leaves no room is dropped.")
      .at_least(2);
  table.option("max_prompt_length", max_prompt_length, "A longer prompt keeps this many of its last tokens.")
      .at_least(1);
}

bool PromptDataOptions::shorten(Example& prompt) const {
  std::vector<TokenId>& tokens = prompt.side_input.empty() ? prompt.tokens : prompt.side_input.tokens;
  if (std::ssize(tokens) <= max_prompt_length.value_or(std::ssize(tokens))) return false;
  tokens.erase(tokens.begin(), tokens.end() - *max_prompt_length);
  prompt.is_target.resize(prompt.tokens.size());
  return true;
}

bool PromptDataOptions::fits(const Example& prompt) const {
  return !max_length || (prompt.length() < *max_length && prompt.side_input.rows() <= *max_length);
}

Splits load_prompt_data(const PromptDataOptions& options, const Formatter& formatter, const DataRequest& request) {
  std::string kind =
      options.has_rewards ? "prompts" : fmt::format("prompts with answers of {}", options.answer_length.value_or(0));
  if (!options.form.tools.is_null()) kind += to_line({options.form.tools, options.form.has_environment});
  const RowPreparation preparation{.settings = settings_of(kind, options),
                                   .columns = {options.form.text_column, options.form.question_column},
                                   .read = [&](RowStream& rows) { return read_prompts(rows, options, formatter); }};
  return load_splits(options.splits, preparation, formatter, request);
}

}  // namespace burnish
