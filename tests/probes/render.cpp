// Renders chats for `./dev parity templates`. Each line of standard input is a JSON object, and gets one in reply.
//
//   {"template": SOURCE} or {"folder": PATH}, with "special_tokens"   chooses the template for the lines after it
//   {"messages", "tools", "variables", "add_generation_prompt"}       gives "text" or "error", and "spans" or
//                                                                     "span_error", with the seconds that each took

#include <chrono>
#include <iostream>
#include <optional>
#include <string>

#include "core/error.h"
#include "text/chat_template.h"

namespace burnish {
namespace {

std::optional<ChatTemplate> choose_template(const Json& request) {
  const auto special_tokens = request.value("special_tokens", SpecialTokens());
  if (has(request, "folder")) return ChatTemplate::of_model(field<std::string>(request, "folder"), special_tokens);
  return ChatTemplate(field<std::string>(request, "template"), "template", special_tokens);
}

template <class Work>
auto timed(Json& seconds, Work work) {
  const auto start = std::chrono::steady_clock::now();
  auto result = work();
  seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

Json render(const ChatTemplate& chat_template, const Json& request) {
  const Chat chat{request["messages"], request.value("tools", Json()), request.value("variables", Json::object()),
                  field(request, "add_generation_prompt", false)};
  Json reply;
  const std::string text = timed(reply["seconds"], [&] { return chat_template.render(chat); });
  reply["text"] = text;
  try {
    const RenderedChat rendered = timed(reply["span_seconds"], [&] { return chat_template.render_with_spans(chat); });
    require(rendered.text == text, "both renderings give one text");
    reply["spans"] = Json::array();
    for (const ByteSpan& span : rendered.assistant_spans) reply["spans"].push_back({span.begin, span.end});
  } catch (const InputError& error) {
    reply["span_error"] = error.problem();
  }
  return reply;
}

}  // namespace
}  // namespace burnish

int main() {
  using namespace burnish;
  std::ios::sync_with_stdio(false);
  std::optional<ChatTemplate> chat_template;
  for (std::string line; std::getline(std::cin, line);) {
    Json reply = Json::object();
    try {
      const Json request = parse_json(line, "standard input");
      if (!has(request, "messages")) {
        chat_template.reset();
        chat_template = choose_template(request);
      }
      if (!chat_template) throw InputError("there is no template.");
      if (has(request, "messages")) reply = render(*chat_template, request);
    } catch (const InputError& error) {
      reply["error"] = error.problem();
    }
    std::cout << to_line(reply) << '\n';
  }
}
