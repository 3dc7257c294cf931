#include "text/response_template.h"

#include <gmock/gmock.h>

#include "core/error.h"
#include "core/random.h"
#include "text/reply/formats.h"
#include "text/reply/python_calls.h"

namespace burnish {
namespace {

Json parsed(const std::string& fields, std::string_view reply, std::string_view prompt = "", const Json& tools = {}) {
  return ResponseTemplate({{"start_anchor", "<bot>"}, {"fields", Json::parse(fields)}}).parse(prompt, reply, tools);
}

TEST(ResponseTemplate, APromptMayHaveBegunTheMessage) {
  const std::string fields = R"({"thought": {"open": "<t>", "close": "</t>"}, "content": {"close": ["<e>", "<end>"]}})";
  EXPECT_EQ(parsed(fields, " so </t> yes <end>", "<bot>old<e><bot><t>"), Json({{"thought", "so"}, {"content", "yes"}}));
  EXPECT_EQ(parsed(fields, "<\ufdd2t>plain"), Json({{"content", "<t>plain"}}));
}

TEST(ResponseTemplate, ReadsEachKindOfContent) {
  const auto value = [](const std::string& definition, std::string_view reply) {
    return parsed(R"({"x": )" + definition + "}", reply)["x"];
  };
  EXPECT_EQ(value(R"({"content": "int"})", " -12 "), -12);
  EXPECT_EQ(value(R"({"content": "float"})", "1e2"), 100.0);
  EXPECT_EQ(value(R"({"content": "bool"})", "True"), true);
  EXPECT_EQ(value(R"({"content": "kv-lines"})", "a: b:c\n\nnone"), Json({{"a", "b:c"}}));
  EXPECT_EQ(value(R"({"content": "json", "content_args": {"unquoted_keys": true, "string_delims": [["«", "»"]]}})",
                  R"({a:«"x",y:», é :"{z:"})"),
            Json({{"a", "\"x\",y:"}, {"é", "{z:"}}));
  EXPECT_EQ(
      value(
          R"re({"content": "xml-inline", "content_args": {"tag_pattern": "(?P<key>\\w)=(?P<value>\\w)", "merge_duplicates": true}})re",
          "a=1 a=2 b=3"),
      Json::parse(R"({"a": ["1", "2"], "b": "3"})"));
  EXPECT_THROW(value(R"({"content": "int"})", "1.5"), InputError);
  EXPECT_THROW(value(R"({"open": "<", "optional": false})", "none"), InputError);
  EXPECT_THROW(value(R"({"opens": "<"})", ""), InputError);
}

TEST(ResponseTemplate, ArgumentsGetTheTypesOfTheirTool) {
  const Json tools = Json::parse(R"([{"function": {"name": "f", "parameters": {"properties": {"i": {"type": "integer"},
      "s": {"type": "string"}, "l": {"anyOf": [{"type": "array"}]}, "n": {"type": "number", "nullable": true}}}}}])");
  const std::string fields =
      R"({"call": {"content": "kv-lines", "transform": {"function": {"name": "f", "arguments": "{content}"}}}})";
  EXPECT_EQ(parsed(fields, "i: 3.0\ns: 4\nl: [1]\nn: None\nx: 5", "", tools)["call"]["function"]["arguments"],
            Json::parse(R"({"i": 3, "s": "4", "l": [1], "n": null, "x": "5"})"));
}

TEST(PythonCalls, TakeLiteralsAndNothingElse) {
  EXPECT_EQ(
      reply::read_python_calls(R"([a.b(x='it\'s "é"\n', y={"k": [True, None, -1.5]}), c()])", true),
      Json::parse(
          R"([{"name": "a.b", "arguments": {"x": "it's \"é\"\n", "y": {"k": [true, null, -1.5]}}}, {"name": "c", "arguments": {}}])"));
  for (const std::string& bad : std::vector<std::string>{"[f(1)]", "[f(x=y)]", "[f(x=1, x=2)]", "[f(x='a)]", "[f(),]",
                                                         "[f()] x", "[f(x=" + std::string(9999, '[')})
    EXPECT_THROW(reply::read_python_calls(bad, true), InputError) << bad;
}

TEST(ResponseTemplate, NoReplyCrashesAFormatAndNoPartIsTakenBack) {
  const std::vector<std::string> pieces = {"<think>",
                                           "</think>",
                                           "<tool_call>",
                                           "</tool_call>",
                                           R"({"name": "f", "arguments": {}})",
                                           " ",
                                           "\n",
                                           "é",
                                           "word",
                                           "<|channel|>",
                                           "final",
                                           "<|message|>",
                                           "<|end|>",
                                           "[",
                                           "<"};
  for (const reply::Format& format : reply::known_formats()) {
    const ResponseTemplate reader(format.response_template());
    for (uint64_t seed = 0; seed < 60; ++seed) {
      std::string reply;
      std::string shown;
      try {
        for (uint64_t i = 0; i < 8; ++i) {
          reply += pieces[RandomKey(seed).bits(i) % pieces.size()];
          const auto content = field<std::string>(reader.parse("", reply, {}, /*is_whole=*/i == 7), "content", "");
          EXPECT_THAT(content, ::testing::StartsWith(std::exchange(shown, content))) << reply;
        }
      } catch (const InputError&) {
        continue;
      }
    }
  }
}

}  // namespace
}  // namespace burnish
