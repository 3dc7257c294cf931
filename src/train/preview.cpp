#include "train/preview.h"

#include <utility>

#include <fmt/format.h>

#include "core/error.h"
#include "data/examples/prompts.h"
#include "text/chat/channels.h"

namespace burnish {

Preview::Preview(std::string question, int64_t max_new_tokens, std::optional<bool> asks_in_chat,
                 const ModelSpec& model_spec, const Formatter& formatter)
    : question_(std::move(question)), tokenizer_(formatter.tokenizer()) {
  if (question_.empty()) return;
  sampling_ = {.max_new_tokens = max_new_tokens, .stop_tokens = model_spec.stop_tokens(formatter.stop_tokens())};
  try {
    prompt_ = encode_question(question_, formatter, {.asks_in_chat = asks_in_chat});
    model_spec.config.check_fits(prompt_);
  } catch (const InputError& error) {
    throw error.at("preview_prompt");
  }
}

std::optional<std::string> Preview::show(std::string_view when, Policy& policy, Console& console) const {
  if (question_.empty()) return std::nullopt;
  const Example* const only = &prompt_;
  const Completion completion = complete(policy, {&only, 1}, sampling_, RandomKey(0), {.limits = {.free_bytes = 0}})[0];
  std::string answer = chat::readable_reply(tokenizer_, sampling_.without_stop(completion.tokens));
  console.note(fmt::format("\n{} training\n> {}\n{}\n", when, question_, answer));
  return answer;
}

}  // namespace burnish
