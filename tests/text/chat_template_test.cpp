#include "text/chat_template.h"

#include "core/parallel.h"
#include "support/files.h"

namespace burnish {
namespace {

using testing::refuses;
using testing::TempFolder;

Chat greeting(Json tools = {}) {
  return {.messages = Json::parse(R"([{"role": "user", "content": "Hi"}])"), .tools = std::move(tools)};
}

std::string render_model(const TempFolder& folder, const Chat& chat = greeting()) {
  return ChatTemplate::of_model(folder.path(), {{"eos_token", "</s>"}}).value().render(chat);
}

TEST(ChatTemplate, AModelMayHaveNone) {
  const TempFolder folder;
  EXPECT_FALSE(ChatTemplate::of_model(folder.path(), {}));
  folder.write("tokenizer_config.json", R"({"chat_template": null})");
  EXPECT_FALSE(ChatTemplate::of_model(folder.path(), {}));
}

TEST(ChatTemplate, JinjaFilesBeatTheTokenizerConfigWhichBeatsTheProcessors) {
  const TempFolder folder;
  folder.write("chat_template.json", R"({"chat_template": "processor"})");
  EXPECT_EQ(render_model(folder), "processor");
  folder.write("tokenizer_config.json", R"({"chat_template": "config{{ eos_token }}"})");
  EXPECT_EQ(render_model(folder), "config</s>");
  folder.write("chat_template.jinja", "file\n");
  EXPECT_EQ(render_model(folder), "file");
  EXPECT_EQ(ChatTemplate::of_model(folder.path(), {})->source(), "file\n");
}

TEST(ChatTemplate, AChatWithToolsGetsTheToolUseTemplate) {
  const TempFolder folder;
  folder.write("tokenizer_config.json", R"({"chat_template": [
      {"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"},
      {"name": "rag", "template": "{% never parsed"}]})");
  EXPECT_EQ(render_model(folder), "plain");
  EXPECT_EQ(render_model(folder, greeting(Json::array())), "tools");

  folder.write("chat_template.jinja", "plain file");
  EXPECT_EQ(render_model(folder, greeting(Json::array())), "plain file");
  folder.write("additional_chat_templates/tool_use.jinja", "tools file");
  EXPECT_EQ(render_model(folder, greeting(Json::array())), "tools file");
}

TEST(ChatTemplate, ReadsFilesAsWindowsSavesThem) {
  const std::string source = "{% for m in messages %}\r\n{{ m.content }}\r\n{% endfor %}\r\n";
  std::string utf16 = "\xff\xfe";
  for (const char letter : source) utf16 += {letter, '\0'};
  for (const std::string& bytes : {"\xef\xbb\xbf" + source, utf16}) {
    const TempFolder folder;
    folder.write("chat_template.jinja", bytes);
    EXPECT_EQ(render_model(folder), "Hi\n");
  }
}

TEST(ChatTemplate, ErrorsNameTheFile) {
  const TempFolder folder;
  const auto loading = [&](std::string_view config) {
    folder.write("tokenizer_config.json", config);
    return [&] { render_model(folder); };
  };
  EXPECT_THAT(loading(R"({"chat_template": ""})"), refuses("tokenizer_config.json", "is empty"));
  EXPECT_THAT(loading(R"({"chat_template": 3})"), refuses("tokenizer_config.json:", "must be text"));
  EXPECT_THAT(loading(R"({"chat_template": ["a"]})"), refuses("tokenizer_config.json:", R"("name")"));
  EXPECT_THAT(loading(R"({"chat_template": {"rag": "a"}})"), refuses(R"("rag", but none called "default")"));
  EXPECT_THAT(loading(R"({"chat_template": "\n{{"})"), refuses("tokenizer_config.json (chat_template):2:"));
}

TEST(ChatTemplate, RefusesAChatOfTheWrongShape) {
  const auto rendering = [](const Chat& chat) { return [chat] { return ChatTemplate("text", "t", {}).render(chat); }; };
  EXPECT_THAT(rendering({}), refuses("no messages"));
  EXPECT_THAT(rendering({.messages = Json::array({"Hi"})}), refuses(R"(a message is "Hi", but must be an object)"));
  EXPECT_THAT(rendering(greeting("[]")), refuses(R"("tools" is "[]", but must be a list)"));
}

TEST(ChatTemplate, EachToolKeepsItsOwnKeysInOrder) {
  const std::string first =
      R"({"name": "weather", "parameters": {"unit": {"enum": ["C"]}, "city": {"default": null}}})";
  const std::string second = R"({"parameters": {"terms": {"type": "array", "minItems": 2}}, "name": "total"})";
  const ChatTemplate listing("{% for tool in tools %}{{ tool | tojson }};{% endfor %}", "t", {});
  EXPECT_EQ(listing.render(greeting(Json::parse("[" + first + "," + second + "]"))), first + ";" + second + ";");
}

TEST(ChatTemplate, VariablesBeatSpecialTokens) {
  Chat chat = greeting();
  chat.variables = {{"bos_token", ""}, {"enable_thinking", false}};
  chat.add_generation_prompt = true;
  const ChatTemplate echo("{{ bos_token }}{{ enable_thinking }} {{ add_generation_prompt }}", "t",
                          {{"bos_token", "<s>"}});
  EXPECT_EQ(echo.render(chat), "False True");
}

TEST(ChatTemplate, RendersOnManyThreadsAtOnce) {
  const ChatTemplate counting(
      "{% set n = namespace(s='a' + 'b') %}{% for i in range(count) %}{% set n.s = n.s + 'c' %}{% endfor %}{{ n.s }}",
      "t", {});
  parallel_for_each(500, [&](int64_t i) {
    Chat chat = greeting();
    chat.variables["count"] = i;
    EXPECT_EQ(counting.render(chat), "ab" + std::string(static_cast<size_t>(i), 'c'));
  });
}

}  // namespace
}  // namespace burnish
