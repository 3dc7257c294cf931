#include "data/examples/sft_example.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "data/examples/targets.h"
#include "data/examples/token_row.h"
#include "data/forms/chat_forms.h"
#include "data/forms/row_fields.h"

namespace burnish {
namespace {

/// Braces would copy it, and it may be very long.
Row row_of(Example example) {
  Row row;
  row.push_back(std::move(example));
  return row;
}

void mask_prompt(Row& examples, const std::vector<TokenId>& prompt) {
  for (Example& example : examples) std::fill_n(example.is_target.begin(), prompt_length_in(example.tokens, prompt), 0);
}

/// KTO's label. A number may as well be a class, as in a set of reviews.
bool is_bad_answer(const Json& row) {
  return has(row, "label") &&
         (row["label"] == false || (row["label"].is_string() && lower_case(row["label"]) == "false"));
}

/// Takes away the EOS or the end of turn that was added to an answer, with the template's few tokens after that.
void remove_ending(Example& example, std::span<const TokenId> stop_tokens) {
  constexpr int64_t longest_ending = 4;
  const int64_t answer = example.length() - first_target(example);
  const auto last = std::span(example.tokens).last(std::min(answer, longest_ending));
  const auto ending = last.end() - std::ranges::find_first_of(last, stop_tokens);
  example.tokens.resize(example.length() - ending);
  example.is_target.resize(example.tokens.size());
}

/// Ids beside a text may be left over from another model, so there they count only if they come with their targets.
bool is_tokenised(const Json& row, std::string_view text_column) {
  const auto holds = [&](std::string_view key) { return has(row, key); };
  using Keys = std::initializer_list<std::string_view>;
  return holds("input_ids") &&
         (std::ranges::any_of(Keys{"labels", "completion_mask", "assistant_masks"}, holds) ||
          std::ranges::none_of(Keys{text_column, "completion", "messages", "conversations"}, holds));
}

class Encoder {
 public:
  Encoder(const SftRowOptions& options, const Formatter& formatter, bool as_axolotl)
      : options_(options), formatter_(formatter), as_axolotl_(as_axolotl) {}

  [[nodiscard]] SftExample encode(const Json& row) const {
    if (formatter_.decoder_start()) return source_and_target(row);
    if (is_tokenised(row, options_.dataset_text_field)) {
      return {.examples = row_of(read_token_row(row, formatter_.tokenizer(), masks_prompt())), .form = SftForm::tokens};
    }
    if (options_.dataset_text_field != "text") return text(row);
    if (row.contains("prompt") && row.contains("completion") && (has(row, "prompt") || has(row, "completion"))) {
      return prompt_completion(row);
    }
    if (const auto key = conversation_key(row)) return conversation(row, *key);
    if (has(row, "text")) return text(row);

    // The row is bad, and its keys tell which form was meant.
    if (row.contains("messages")) throw wrong_field(row, "messages", "a list of messages");
    if (row.contains("text")) throw wrong_field(row, "text", "text");
    if (row.contains("completion") || (row.contains("prompt") && row.size() == 1)) return prompt_completion(row);
    throw unknown_form(row, accepted_forms);
  }

 private:
  static constexpr std::string_view accepted_forms =
      R"(A row needs "text" (or the column that --dataset_text_field names), "prompt" and "completion", or "messages".)";

  [[nodiscard]] SftExample text(const Json& row) const {
    if (!row.contains(options_.dataset_text_field)) throw unknown_form(row, accepted_forms);
    const std::string& content = text_field(row, options_.dataset_text_field);
    refuse_chat_columns(row, content);
    return {.examples = row_of(document(content)),
            .is_split = as_axolotl_,
            .unread_columns = unread_columns(row, {options_.dataset_text_field})};
  }

  /// As transformers' sequence-to-sequence examples do, each side gets the tokenizer's special tokens.
  [[nodiscard]] SftExample source_and_target(const Json& row) const {
    if (!row.contains("prompt") || !row.contains("completion")) {
      throw unknown_form(row, R"(A row for an encoder-decoder needs "prompt" and "completion".)");
    }
    refuse_chat_columns(row, text_field(row, "prompt"));
    Example example = formatter_.encode_prompt(text_field(row, "prompt"));
    for (const TokenId token : document(text_field(row, "completion")).tokens) example.tokens.push_back(token);
    example.is_target.resize(example.tokens.size(), 1);
    return {.examples = row_of(std::move(example)),
            .form = SftForm::prompt_completion,
            .unread_columns = unread_columns(row, {"prompt", "completion", "label"})};
  }

  [[nodiscard]] SftExample prompt_completion(const Json& row) const {
    SftExample result;
    const bool prompts_chat = holds_messages(row, "prompt");
    const bool completes_chat = holds_messages(row, "completion");
    if (prompts_chat || completes_chat || needs_chat(row)) {
      result = answer(prompt_field(row, "prompt"), row);
    } else if (as_axolotl_) {
      std::vector<TokenId> tokens = formatter_.encode_opening(text_field(row, "prompt"));
      const int64_t begin = masks_prompt() ? std::ssize(tokens) : 0;
      std::ranges::copy(formatter_.encode_ending(text_field(row, "completion")), std::back_inserter(tokens));
      result = {.examples = row_of(with_targets_from(begin, std::move(tokens))), .form = SftForm::prompt_completion};
    } else {
      const std::string& prompt = text_field(row, "prompt");
      result = {.examples = row_of(document(prompt + text_field(row, "completion"))),
                .form = SftForm::prompt_completion};
      if (masks_prompt()) mask_prompt(result.examples, formatter_.encode_opening(prompt));
    }
    // An Alpaca row has its columns still.
    result.unread_columns =
        row.contains("instruction") && completes_chat
            ? unread_columns(row, {"prompt", "completion", "label", "instruction", "input", "output", "history"})
            : unread_columns(row, {"prompt", "completion", "label", prompts_chat ? "prompt" : "history"});
    return result;
  }

  [[nodiscard]] SftExample conversation(const Json& row, std::string_view key) const {
    const Conversation content = conversation_field(row, key);
    const bool is_prompt = has(row, "completion") && !content.messages.back().is_assistant();
    SftExample result = is_prompt ? answer(content, row) : chat(content, 0, SftForm::conversation);
    result.unread_columns = unread_columns(row, {key, "label", is_prompt ? "completion" : key});
    return result;
  }

  [[nodiscard]] bool masks_prompt() const { return options_.completion_only_loss.value_or(true); }

  [[nodiscard]] SftExample answer(const Conversation& prompt, const Json& row) const {
    const Conversation whole = prompt.followed_by(answer_field(row, "completion"));
    const size_t context = masks_prompt() ? prompt.messages.size() : 0;
    SftExample result = chat(whole, context, SftForm::prompt_completion);
    if (masks_prompt()) mask_prompt(result.examples, formatter_.chats().prompt_within(whole, context));
    return result;
  }

  [[nodiscard]] Example document(std::string_view content) const {
    if (options_.assistant_only_loss || options_.mask_history) {
      throw InputError(fmt::format("{} is set, but the row is text, not a chat.",
                                   options_.mask_history ? "mask_history" : "assistant_only_loss"),
                       R"(Write the rows as "messages", or leave that option off.)");
    }
    return with_targets_from(0, formatter_.encode_document(content));
  }

  /// Its first `context` messages are a prompt.
  [[nodiscard]] SftExample chat(const Conversation& content, size_t context, SftForm form) const {
    const ChatTargets targets{.only_assistant = options_.assistant_only_loss || options_.mask_history || as_axolotl_,
                              .only_last_answer = options_.mask_history,
                              .context = context,
                              .skips_lead = as_axolotl_};
    return {.examples = formatter_.chats().branches(content, targets),
            .form = form,
            .has_context_messages = !std::ranges::all_of(content.messages, &Message::is_trained),
            .unusual_role = content.unusual_role()};
  }

  const SftRowOptions& options_;
  const Formatter& formatter_;
  bool as_axolotl_;
};

}  // namespace

void SftRowOptions::declare(OptionTable& table) {
  table.option("dataset_text_field", dataset_text_field, "The column that holds plain text.");
  table.option("completion_only_loss", completion_only_loss,
               "Whether a row with a prompt and a completion is scored on the completion alone; it is when unset.");
  table.option("assistant_only_loss", assistant_only_loss, "Score only the assistant's turns of a chat.");
  table.option("mask_history", mask_history, "Score only the last of those turns.");
}

SftExample make_sft_example(const Json& row, int64_t line, const SftRowOptions& options, const Formatter& formatter) {
  SftExample result = Encoder(options, formatter, member(row, axolotl_key) == true).encode(row);
  if (result.form != SftForm::text) refuse_lost_parts(row, result.unread_columns);
  if (result.form != SftForm::text && is_bad_answer(row)) result.examples.clear();
  result.has_label_zero = result.form != SftForm::text && (member(row, "label") == 0 || member(row, "label") == "0");
  result.is_cut_off = result.form != SftForm::tokens && member(row, "finish_reason") == "length";
  if (result.is_cut_off && !result.examples.empty()) remove_ending(result.examples.back(), formatter.stop_tokens());
  result.line = line;
  for (Example& example : result.examples) {
    example.line = line;
    example.tokens.shrink_to_fit();
    if (!example.is_target.empty()) example.is_target[0] = 0;
  }
  return result;
}

}  // namespace burnish
