#include "data/examples/preference_row.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>
#include <utility>

#include "core/strings.h"
#include "data/examples/targets.h"
#include "data/forms/chat_forms.h"
#include "data/forms/exchange.h"
#include "data/forms/row_fields.h"

namespace burnish {
namespace {

size_t messages_in(const Passage& prompt) {
  const auto* chat = std::get_if<Conversation>(&prompt);
  return chat != nullptr ? chat->messages.size() : 0;
}

/// Its first `context` messages are the prompt.
std::vector<TokenId> encode_whole(const Passage& whole, size_t context, const Formatter& formatter) {
  const auto* chat = std::get_if<Conversation>(&whole);
  if (chat == nullptr) return formatter.encode_document(std::get<std::string>(whole));
  for (const Message& message : std::span(chat->messages).subspan(context)) {
    if (message.is_trained || !message.is_assistant()) continue;
    throw InputError("a message of the answer has a weight of 0, but this method scores answers whole.",
                     "Move that message into the prompt, or take its weight away.");
  }
  return formatter.chats().whole(*chat, context);
}

std::vector<TokenId> encode_prompt(const Passage& prompt, const Passage& whole, const Formatter& formatter) {
  if (const auto* text = std::get_if<std::string>(&prompt)) return formatter.encode_opening(*text);
  if (messages_in(prompt) == 0) {
    throw InputError(R"(the row has no "prompt", and no opening message that could serve as one for every answer.)");
  }
  return formatter.chats().prompt_within(std::get<Conversation>(whole), messages_in(prompt));
}

Row score_last_tokens(const Exchange& exchange, const Formatter& formatter) {
  Row examples;
  for (const Passage& whole : exchange.wholes)
    examples.push_back(formatter.to_score(encode_whole(whole, messages_in(exchange.prompt), formatter)));
  return examples;
}

/// The targets of all `wholes` start at one place, so that their log-probabilities cover the same text.
Row score_answers(const Passage& prompt, std::span<const Passage> wholes, const Formatter& formatter) {
  const std::vector<TokenId> prompt_tokens = encode_prompt(prompt, wholes[0], formatter);
  int64_t begin = std::ssize(prompt_tokens);
  std::vector<std::vector<TokenId>> encoded;
  for (const Passage& whole : wholes) {
    encoded.push_back(encode_whole(whole, messages_in(prompt), formatter));
    begin = std::min(begin, prompt_length_in(encoded.back(), prompt_tokens));
  }
  Row examples;
  for (auto& tokens : encoded) examples.push_back(with_targets_from(std::max<int64_t>(begin, 1), std::move(tokens)));
  return examples;
}

Row encode(const Exchange& exchange, PreferenceForm form, const Formatter& formatter) {
  if (form == PreferenceForm::whole_pairs) return score_last_tokens(exchange, formatter);
  if (form == PreferenceForm::pairs) return score_answers(exchange.prompt, exchange.wholes, formatter);
  // Labelled answers are never compared, so each has the start that it would have in a row of its own.
  Row examples;
  for (const Passage& whole : exchange.wholes) {
    examples.push_back(std::move(score_answers(exchange.prompt, {&whole, 1}, formatter).front()));
  }
  return examples;
}

Row at_line(Row examples, int64_t line) {
  for (Example& example : examples) example.line = line;
  return examples;
}

/// Spreadsheets and table formats write truth values as numbers or as words.
bool label_field(const Json& row) {
  const Json label = has(row, "label") ? row["label"] : Json();
  const std::string word = label.is_string() ? lower_case(label) : "";
  if (label == true || label == 1 || word == "true" || word == "1" || word == "1.0") return true;
  if (label == false || label == 0 || word == "false" || word == "0" || word == "0.0") return false;
  throw wrong_field(row, "label", "true or false");
}

double margin_field(const Json& row) {
  if (!has(row, "margin")) return 0;
  if (row["margin"].is_number()) return row["margin"].get<double>();
  std::string text = row["margin"].is_string() ? row["margin"] : "";
  // A decimal comma, unless it could be one that marks thousands.
  if (const size_t comma = text.find(',');
      comma != std::string::npos && (text.size() != comma + 4 || text.starts_with("0,")))
    text[comma] = '.';
  double margin = NAN;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), margin).ptr;
  if (end != text.data() + text.size() || !std::isfinite(margin)) throw wrong_field(row, "margin", "a number");
  return margin;
}

Exchange read_row(const Json& row, PreferenceForm form) {
  if (is_pair(row)) return read_pair(row);
  if (form != PreferenceForm::labelled) {
    if (row.contains("chosen")) return read_pair(row);
    throw unknown_form(row, R"(A row needs "chosen" and "rejected", with or without "prompt".)");
  }
  if (row.contains("completion") || conversation_key(row)) return read_answer(row);
  throw unknown_form(
      row, R"(A row needs "prompt", "completion" and "label"; "messages" and "label"; or "chosen" and "rejected".)");
}

bool is_empty(const Passage& passage) {
  const auto* chat = std::get_if<Conversation>(&passage);
  return chat != nullptr ? chat->messages.empty() : std::get<std::string>(passage).empty();
}

Exchange exchange_to_score(const Json& row) {
  if (is_pair(row)) return read_pair(row);
  if (has(row, "completion")) return read_answer(row);
  if (const auto key = conversation_key(row)) {
    const Conversation chat = conversation_field(row, *key);
    return {chat.first(chat.messages.size() - 1), {chat}};
  }
  if (row.contains("text")) {
    refuse_chat_columns(row, text_field(row, "text"));
    return {"", {text_field(row, "text")}};
  }
  if (row.contains("completion")) return read_answer(row);
  throw unknown_form(row, R"(A row needs "text", "messages", "prompt" and "completion", or "chosen" and "rejected".)");
}

}  // namespace

PreferenceRow make_preference_row(const Json& row, int64_t line, PreferenceForm form, const Formatter& formatter) {
  const Exchange exchange = read_row(row, form);
  PreferenceRow result{.examples = at_line(encode(exchange, form, formatter), line),
                       .has_margin = has(row, "margin"),
                       .lacks_prompt = !has(row, "prompt") && is_empty(exchange.prompt)};
  if (form == PreferenceForm::labelled) {
    result.examples.front().desirable = is_pair(row) || label_field(row);
  } else {
    result.examples.front().margin = margin_field(row);
  }
  for (const Passage& whole : exchange.wholes) {
    const auto* chat = std::get_if<Conversation>(&whole);
    if (chat != nullptr && result.unusual_role.empty()) result.unusual_role = chat->unusual_role();
  }
  result.unread_columns =
      unread_columns(row, {"prompt", "messages", "conversations", "label", "margin", "instruction", "input", "history",
                           is_pair(row) ? "chosen" : "completion", is_pair(row) ? "rejected" : "output"});
  refuse_lost_parts(row, result.unread_columns);
  return result;
}

Row make_row_to_score(const Json& row, int64_t line, const Formatter& formatter) {
  return at_line(score_last_tokens(exchange_to_score(row), formatter), line);
}

}  // namespace burnish
