#pragma once

#include <string>
#include <vector>

#include "data/examples/formatter.h"
#include "data/splits.h"

namespace burnish {

/// Where a row has its prompt: in "prompt" (text or messages), in "messages" (less a last assistant's turn), or else in
/// one of these two columns.
struct PromptForm {
  std::string text_column = "text";
  std::string question_column = "question";
  /// Variables for the chat template, as JSON. A row's own beat them.
  std::string template_variables;
  /// Whether a question is a user's turn. When unset, it is if the model has a chat template.
  std::optional<bool> asks_in_chat;
  /// No option: the tools that every prompt offers beside its row's. An object has them by the row's "environment".
  Json tools;
  /// No option: whether an environment adds to each prompt, so that a row needs none.
  bool has_environment = false;

  void declare(OptionTable& table);
  /// Throws InputError for options that cannot be used.
  void check() const;
};

/// The row's prompt, ready to be continued. Its record is the row, with that prompt as text or messages in "prompt".
Example make_prompt(Json row, const PromptForm& form, const Formatter& formatter);

/// The chat of such a record, whose prompt is messages.
Conversation chat_of(const Json& record, const PromptForm& form);

/// Those of a whole file, in its order.
Dataset load_prompts(SplitInput input, const Formatter& formatter, const PromptForm& form = {});

/// A question as a user's turn or as plain text; see PromptForm::asks_in_chat.
Example encode_question(const std::string& question, const Formatter& formatter, const PromptForm& form = {});

/// The rows of an online method.
struct PromptDataOptions {
  SplitOptions splits;
  PromptForm form;
  std::optional<int64_t> max_length;
  std::optional<int64_t> max_prompt_length;
  /// No option: whether rewards get a row's other columns. Otherwise, rows are read as supervised tuning reads them.
  bool has_rewards = true;
  /// No option. With it, an example goes on with the row's own answer, of at most so many tokens. Its record is then
  /// the row as it was given, for make_prompt.
  std::optional<int64_t> answer_length;

  void declare(OptionTable& table);

  /// Applies max_prompt_length, and returns whether that cut anything.
  bool shorten(Example& prompt) const;
  /// Whether max_length leaves room for a completion.
  [[nodiscard]] bool fits(const Example& prompt) const;
};

Splits load_prompt_data(const PromptDataOptions& options, const Formatter& formatter, const DataRequest& request);

}  // namespace burnish
