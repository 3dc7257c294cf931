#include "fuzz/target.h"
#include "io/files/encoding.h"
#include "text/chat_template.h"

namespace burnish::testing {

void fuzz(std::string_view input) {
  static const Chat chat{
      .messages = Json::parse(R"([{"role": "system", "content": "Be brief."},
      {"role": "user", "content": " Größe? "},
      {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "size", "arguments": {"of": [1, 2.5]}}}]},
      {"role": "tool", "content": "3"}, {"role": "assistant", "content": "<think>\nHm.\n</think>\nThree."}])"),
      .tools = Json::parse(R"([{"type": "function", "function": {"name": "size", "parameters": {}}}])")};
  const ChatTemplate chat_template(to_utf8(std::string(input), "input"), "input", {{"eos_token", "</s>"}}, 0);
  const RenderedChat rendered = chat_template.render_with_spans(chat);
  for (const ByteSpan span : rendered.assistant_spans) {
    require(span.begin <= span.end && std::cmp_less_equal(span.end, rendered.text.size()), "a span lies in the text");
  }
}

}  // namespace burnish::testing
