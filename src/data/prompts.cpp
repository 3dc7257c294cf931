#include "data/prompts.h"

#include <utility>

#include "data/row_fields.h"
#include "data/row_file.h"
#include "data/sources.h"

namespace burnish {
namespace {

std::vector<TokenId> ready_for_answer(Chat chat, const Formatter& formatter) {
  chat.add_generation_prompt = true;
  return formatter.encode_chat(chat);
}

std::vector<TokenId> not_empty(std::vector<TokenId> prompt) {
  if (prompt.empty()) throw InputError("the prompt is empty, so the model has nothing to continue.");
  return prompt;
}

std::vector<TokenId> prompt_of(const Json& row, const Formatter& formatter) {
  const auto conversation = conversation_key(row);
  if (has(row, "prompt") || (row.contains("prompt") && !conversation)) {
    return holds_messages(row, "prompt") ? ready_for_answer(chat_field(row, "prompt"), formatter)
                                         : formatter.encode_opening(text_field(row, "prompt"));
  }
  if (conversation) {
    Chat chat = chat_field(row, *conversation);
    if (chat.messages.back()["role"] == "assistant") chat.messages.erase(chat.messages.size() - 1);
    return chat.messages.empty() ? std::vector<TokenId>{} : ready_for_answer(std::move(chat), formatter);
  }
  if (row.contains("text")) return formatter.encode_opening(text_field(row, "text"));
  throw unknown_form(row, R"(A row needs "prompt" (text or messages), "messages" or "text".)");
}

}  // namespace

std::vector<std::vector<TokenId>> load_prompts(const std::string& dataset_name, const std::string& split,
                                               const Formatter& formatter) {
  const auto make = [&](const Json& row, int64_t /*line*/) { return not_empty(prompt_of(row, formatter)); };
  return RowFile(split_file(dataset_name, split)).convert<std::vector<TokenId>>(BadRows::fail, make).rows;
}

std::vector<TokenId> encode_question(const std::string& question, const Formatter& formatter) {
  if (!formatter.has_chat_template()) return not_empty(formatter.encode_opening(question));
  return not_empty(ready_for_answer({.messages = Json::array({{{"role", "user"}, {"content", question}}})}, formatter));
}

}  // namespace burnish
