// Reads replies for `./dev parity replies`. Each line of standard input is a JSON object, and gets one in reply.
//
//   {"response_template", "prompt", "reply", "tools"}             gives "message" or "error"
//   {"folder", "stops", "messages", "tools", "reply", "results"}  gives "message", and the "next" prompt as text

#include <iostream>

#include "data/forms/chat_forms.h"
#include "data/replies/live_chat.h"

namespace burnish {
namespace {

Json take_turn(const Json& request) {
  const Formatter formatter(field<std::string>(request, "folder"), {});
  const Tokenizer& tokenizer = formatter.tokenizer();
  const ReplyReader reader(formatter, request["stops"].get<std::vector<TokenId>>());
  reader.require_calls();
  const Conversation chat = conversation_field(request, "messages");
  LiveChat live(reader, chat, reader.prompt(chat));
  const Json message = live.add_reply(tokenizer.encode(field<std::string>(request, "reply"), Specials::without)).json();
  const std::optional<LiveChat> next = live.followed_by(messages_field(request, "results"));
  return {{"message", message}, {"next", next ? Json(tokenizer.decode(next->tokens(), Specials::with)) : Json()}};
}

Json answer(const Json& request) {
  if (has(request, "folder")) return take_turn(request);
  const ResponseTemplate own(request["response_template"]);
  return {{"message",
           own.parse(field<std::string>(request, "prompt"), field<std::string>(request, "reply"), request["tools"])}};
}

}  // namespace
}  // namespace burnish

int main() {
  using namespace burnish;
  for (std::string line; std::getline(std::cin, line);) {
    try {
      std::cout << to_line(answer(parse_json(line, "standard input"))) << '\n';
    } catch (const InputError& error) {
      std::cout << to_line({{"error", error.problem()}}) << '\n';
    }
  }
}
