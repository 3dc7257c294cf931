#include "data/sft_example.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "data/row_fields.h"
#include "data/targets.h"

namespace burnish {
namespace {

Example all_targets(std::vector<TokenId> tokens) { return with_targets_from(0, std::move(tokens)); }

void mask_prompt(Example& example, const std::vector<TokenId>& prompt) {
  std::fill_n(example.is_target.begin(), prompt_length_in(example.tokens, prompt), 0);
}

class Encoder {
 public:
  Encoder(const SftRowOptions& options, const Formatter& formatter) : options_(options), formatter_(formatter) {}

  [[nodiscard]] SftExample encode(const Json& row) const {
    if (formatter_.decoder_start()) return source_and_target(row);
    if (options_.dataset_text_field != "text") return text(row);
    if (row.contains("prompt") && row.contains("completion") && (has(row, "prompt") || has(row, "completion"))) {
      return prompt_completion(row);
    }
    if (const auto key = conversation_key(row)) return chat(chat_field(row, *key), SftForm::conversation);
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
    return {.example = document(text_field(row, options_.dataset_text_field)), .form = SftForm::text};
  }

  /// As transformers' sequence-to-sequence examples do, each side gets the tokenizer's special tokens.
  [[nodiscard]] SftExample source_and_target(const Json& row) const {
    if (!row.contains("prompt") || !row.contains("completion")) {
      throw unknown_form(row, R"(A row for an encoder-decoder needs "prompt" and "completion".)");
    }
    Example example = formatter_.encode_prompt(text_field(row, "prompt"));
    for (const TokenId token : document(text_field(row, "completion")).tokens) example.tokens.push_back(token);
    example.is_target.resize(example.tokens.size(), 1);
    return {.example = std::move(example), .form = SftForm::prompt_completion};
  }

  [[nodiscard]] SftExample prompt_completion(const Json& row) const {
    const bool is_chat = holds_messages(row, "prompt");
    if (holds_messages(row, "completion") != is_chat) {
      throw wrong_field(row, "completion",
                        is_chat ? R"(a list of messages, as "prompt" is)" : R"(text, as "prompt" is)");
    }
    const bool masks_prompt = options_.completion_only_loss.value_or(true);
    if (!is_chat) {
      const std::string& prompt = text_field(row, "prompt");
      SftExample result{.example = document(prompt + text_field(row, "completion")),
                        .form = SftForm::prompt_completion};
      if (masks_prompt) mask_prompt(result.example, formatter_.encode_opening(prompt));
      return result;
    }

    Chat prompt = chat_field(row, "prompt");
    Chat whole = prompt;
    for (Json& message : messages_field(row, "completion")) whole.messages.push_back(std::move(message));
    SftExample result = chat(whole, SftForm::prompt_completion);
    prompt.add_generation_prompt = true;
    if (masks_prompt) mask_prompt(result.example, formatter_.encode_chat(prompt));
    return result;
  }

  [[nodiscard]] Example document(std::string_view content) const {
    if (options_.assistant_only_loss || options_.mask_history) {
      throw InputError(fmt::format("{} is set, but the row is text, not a chat.",
                                   options_.mask_history ? "mask_history" : "assistant_only_loss"),
                       R"(Write the rows as "messages", or leave that option off.)");
    }
    return all_targets(formatter_.encode_document(content));
  }

  [[nodiscard]] SftExample chat(const Chat& content, SftForm form) const {
    const Answers answers = options_.mask_history ? Answers::last : Answers::all;
    return {.example = options_.assistant_only_loss || options_.mask_history
                           ? formatter_.encode_turns(content, answers)
                           : all_targets(formatter_.encode_chat(content, answers)),
            .form = form,
            .unusual_role = unusual_role(content)};
  }

  const SftRowOptions& options_;
  const Formatter& formatter_;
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
  SftExample result = Encoder(options, formatter).encode(row);
  Example& example = result.example;
  example.line = line;
  example.tokens.shrink_to_fit();
  if (!example.is_target.empty()) example.is_target[0] = 0;
  return result;
}

}  // namespace burnish
