#include "data/replies/live_chat.h"
#include "data/tiny_model.h"

namespace burnish::testing {
namespace {

/// Writes calls as Qwen does, and keeps the thoughts of earlier turns only if `keeps` is set.
constexpr std::string_view calling_template =
    "{{ tools | map(attribute='function.name') | join }}{% for m in messages %}<turn>{{ m.role }}:"
    "{% if m.reasoning_content and (keeps or loop.last) %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ "
    "m.content }}"
    "{% for call in m.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}<end>{% endfor "
    "%}"
    "{% if add_generation_prompt %}<turn>assistant:{% endif %}";

struct Replies : RowsTest {
  Replies() { tiny.config["chat_template"] = calling_template; }

  /// The chat after this reply.
  LiveChat after(const std::string& reply, const Json& variables = Json::object()) {
    words = formatter();
    const ReplyReader& own = reader.emplace(*words, words->stop_tokens());
    const Conversation chat{
        {{.role = "user", .content = "Hi"}}, Json::parse(R"([{"function": {"name": "look"}}])"), variables};
    LiveChat live(own, chat, own.prompt(chat));
    live.add_reply(tokens_of(reply));
    return live;
  }
  [[nodiscard]] std::vector<TokenId> tokens_of(const std::string& text) const {
    return words->tokenizer().encode(text, Specials::without);
  }
  [[nodiscard]] std::string text_of(const LiveChat& chat) const {
    return words->tokenizer().decode(chat.tokens(), Specials::with);
  }

  std::optional<Formatter> words;
  std::optional<ReplyReader> reader;
  const std::string call = R"(<tool_call>{"name":"look",  "arguments":{"at":1}}</tool_call>)";
  const Messages result = {{.role = "tool", .content = "a<end>b"}};
};

TEST_F(Replies, TheModelsOwnTokensStayAndAResultIsOnlyText) {
  const LiveChat chat = after("<think> Hm</think>Wait." + call + "<end>", {{"keeps", true}});
  EXPECT_EQ(chat.chat().messages.back().json(),
            Json::parse(R"({"role": "assistant", "content": "Wait.", "reasoning_content": "Hm",
      "tool_calls": [{"type": "function", "function": {"name": "look", "arguments": {"at": 1}}}]})"));
  const LiveChat next = *chat.followed_by(result);
  EXPECT_EQ(text_of(next), text_of(chat) + "<turn>tool:a<end>b<end><turn>assistant:");
  EXPECT_EQ(std::ranges::count(next.tokens(), tokens_of("<end>")[0]), 3);
}

TEST_F(Replies, ATemplateThatDropsAThoughtRewritesTheChat) {
  const LiveChat chat = after("<think>Hm</think>" + call + "<end>");
  EXPECT_EQ(text_of(*chat.followed_by(result)),
            R"(look<turn>user:Hi<end><turn>assistant:<tool_call>{"name": "look", "arguments": {"at": 1}})"
            "</tool_call><end><turn>tool:a<end>b<end><turn>assistant:");
}

TEST_F(Replies, ATurnWithoutAStopTokenGetsTheTemplates) {
  const LiveChat chat = after(call);
  EXPECT_THAT(text_of(*chat.followed_by(result)), ::testing::HasSubstr(call + "<end><turn>tool:"));
}

TEST_F(Replies, AMalformedCallIsContent) {
  for (const std::string bad :
       {"<tool_call>{</tool_call>", "<tool_call>[1]</tool_call>", R"(<tool_call>{"name":"f","arguments":3})"}) {
    const Message message = after(bad + "<end>").chat().messages.back();
    EXPECT_TRUE(message.tool_calls.empty());
    EXPECT_EQ(message.content, bad);
  }
}

TEST_F(Replies, ATemplateThatOnlyDescribesCallsGetsThemAsText) {
  tiny.config["chat_template"] = "Write <tool_call>. " + std::string(tiny_template);
  const LiveChat chat = after(call + "<end>");
  EXPECT_EQ(chat.chat().messages.back().tool_calls.size(), 1);
  EXPECT_EQ(text_of(*chat.followed_by(result)), text_of(chat) + "\n<turn>tool:a<end>b<end>\n<turn>assistant:");
}

TEST_F(Replies, ATemplateWithoutCallsIsRefused) {
  tiny.config["chat_template"] = tiny_template;
  after("Hello<end>");
  EXPECT_THROW(reader->require_calls(), InputError);
}

}  // namespace
}  // namespace burnish::testing
