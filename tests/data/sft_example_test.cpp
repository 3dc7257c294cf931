#include "tiny_model.h"

namespace burnish {
namespace {

using testing::chat_line;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::refuses;

using SftExamples = testing::RowsTest;

constexpr std::string_view chat_with_completion =
    R"({"prompt": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}, )"
    R"({"role": "user", "content": "c"}], "completion": [{"role": "assistant", "content": "d"}]})";

TEST_F(SftExamples, TextGetsTheSpecialTokensAndOneEos) {
  EXPECT_THAT(show(R"({"text": "ab"} {"text": "ab</s>"})"), ElementsAre("a[b</s>]", "a[b</s>]"));
  tiny.layout = {"<s>", "$A"};
  EXPECT_THAT(show(R"({"text": "ab"} {"text": ""})"), ElementsAre("<s>[ab</s>]", "<s>[</s>]"));
  set("dataset_text_field", "body");
  EXPECT_THAT(show(R"({"body": "x", "prompt": "p", "completion": "c"})"), ElementsAre("<s>[x</s>]"));
}

TEST_F(SftExamples, EachAnswerHasOneEosTargetWhenThePadIsEosOrMissing) {
  for (const Json& pad_token : {Json("</s>"), Json()}) {
    tiny.config["pad_token"] = pad_token;
    EXPECT_THAT(show(R"({"prompt": "q", "completion": "a"} {"prompt": "q", "completion": "longer</s>"})"),
                ElementsAre("q[a</s>]", "q[longer</s>]"));
  }
}

TEST_F(SftExamples, ACompletionThatWasCutOffDoesNotTeachToStop) {
  const std::string rows = R"({"prompt": "q", "completion": "a", "finish_reason": "length"} )"
                           R"({"prompt": "q", "completion": "b", "finish_reason": "stop"})";
  EXPECT_THAT(show(rows), ElementsAre("q[a]", "q[b</s>]"));
  EXPECT_THAT(show(R"({"prompt": [{"role": "user", "content": "a"}], "completion": "d", "finish_reason": "length"})"),
              ElementsAre(::testing::EndsWith("[d]")));
  set("ignore_fields", "finish_reason");
  EXPECT_THAT(show(rows), ElementsAre("q[a</s>]", "q[b</s>]"));
}

TEST_F(SftExamples, AClosingSpecialTokenIsNotPartOfThePrompt) {
  tiny.layout = {"<s>", "$A", "</s>"};
  EXPECT_THAT(show(R"({"prompt": "q", "completion": "a"} {"prompt": "q", "completion": ""})"),
              ElementsAre("<s>q[a</s>]", "<s>q[</s>]"));
}

TEST_F(SftExamples, TargetsStartAtTheFirstTokenThatDiffers) {
  EXPECT_THAT(show(R"({"prompt": "is ", "completion": "46"} {"prompt": "is ", "completion": "$46"})"),
              ElementsAre("is [46</s>]", "is[ $46</s>]"));
  set("completion_only_loss", "false");
  EXPECT_THAT(show(R"({"prompt": "is ", "completion": "46"})"), ElementsAre("i[s 46</s>]"));
}

TEST_F(SftExamples, AChatGetsNothingAdded) {
  tiny.layout = {"<s>", "$A", "</s>"};
  const Dataset dataset = load(chat_line({"q", "a"}));
  EXPECT_THAT(show(dataset), ElementsAre("<turn>[user:q<end>\n<turn>assistant:a<end>\n]"));
  EXPECT_THAT(dataset.notes, IsEmpty());
}

TEST_F(SftExamples, TheTwoMasksCombine) {
  const auto masked = [&](const char* completion_only, const char* assistant_only) {
    set("completion_only_loss", completion_only);
    set("assistant_only_loss", assistant_only);
    return show(chat_with_completion).at(0);
  };
  EXPECT_EQ(masked("null", "false"),
            "<turn>user:a<end>\n<turn>assistant:b<end>\n<turn>user:c<end>\n<turn>assistant:[d<end>\n]");
  EXPECT_EQ(masked("true", "true"),
            "<turn>user:a<end>\n<turn>assistant:b<end>\n<turn>user:c<end>\n<turn>assistant:[d<end>]\n");
  EXPECT_EQ(masked("false", "true"),
            "<turn>user:a<end>\n<turn>assistant:[b<end>]\n<turn>user:c<end>\n<turn>assistant:[d<end>]\n");
}

TEST_F(SftExamples, ATokenThatOverlapsTheAssistantsTurnIsATarget) {
  tiny.config["chat_template"] =
      "{% for m in messages %}{{ m.role + ': ' + m.content + '<end>' }}{% endfor %}"
      "{% if add_generation_prompt %}{{ 'assistant: ' }}{% endif %}";
  set("assistant_only_loss", "true");
  EXPECT_THAT(show(chat_line({"q", "$5"})), ElementsAre("user: q<end>assistant:[ $5<end>]"));
}

TEST_F(SftExamples, AssistantOnlyLossNeedsChatsWithAnAssistant) {
  set("assistant_only_loss", "true");
  EXPECT_THAT([&] { load(R"({"text": "ab"})"); }, refuses("train.jsonl:1", "assistant_only_loss", "not a chat"));
  EXPECT_THAT([&] { load(chat_line({"q"})); }, refuses("no row has a token", "\"assistant\""));
  EXPECT_THAT(load(chat_line({"q", "a"}) + chat_line({"q"})).notes, ElementsAre(HasSubstr("Dropped 1 row (line 2)")));
}

TEST_F(SftExamples, TwoToolsKeepTheirOwnKeysInOrder) {
  const std::string tools = R"([{"type": "function", "function": {"name": "b", "parameters": {"z": 1, "a": 2}}}, )"
                            R"({"type": "function", "function": {"name": "a", "parameters": {"m": 3}}}])";
  const auto with_tools = [&](const std::string& value) {
    return show(R"({"messages": [{"role": "user", "content": "q"}], "tools": )" + value + "}").at(0);
  };
  const std::string expected = "[[" + tools.substr(1) + "<turn>user:q<end>\n]";
  EXPECT_EQ(with_tools(tools), expected);
  EXPECT_EQ(with_tools(Json(tools).dump()), expected);
  for (const char* none : {"[]", "\"[]\"", "\"\"", "null"})
    EXPECT_EQ(with_tools(none), "<turn>[user:q<end>\n]") << none;
  EXPECT_THAT([&] { with_tools("\"[{\""); }, refuses(":1: \"tools\" is \"[{\""));
}

TEST_F(SftExamples, ARowPassesVariablesToTheTemplate) {
  EXPECT_THAT(show(R"({"messages": [{"role": "user", "content": "q"}], "chat_template_kwargs": {"mood": "!"}})"),
              ElementsAre("![<turn>user:q<end>\n]"));
}

TEST_F(SftExamples, ShareGptTurnsAndContentPartsReadLikePlainMessages) {
  const auto plain = show(chat_line({"q", "ab"}));
  EXPECT_EQ(show(R"({"conversations": [{"from": "human", "value": "q"}, {"from": "gpt", "value": "ab"}]})"), plain);
  EXPECT_EQ(show(R"({"prompt": "q", "messages": [{"role": "user", "content": "q", "name": null}, {"role": "assistant",)"
                 R"( "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}]})"),
            plain);
  EXPECT_THAT(show(R"({"system": "s", "conversations": [{"from": "human", "value": "q"}]})"),
              ElementsAre("<turn>[system:s<end>\n<turn>user:q<end>\n]"));
}

TEST_F(SftExamples, ABadRowIsNamedByFileLineAndField) {
  const auto second_row = [&](const std::string& row) { return [this, row] { load("{\"text\": \"ab\"}\n" + row); }; };
  EXPECT_THAT(second_row(R"({"prompt": "q", "completion": null})"),
              refuses("train.jsonl:2: \"completion\" is null, but must be text or a list of messages.\n"
                      "Fix the row, or pass --skip_bad_rows to leave it out."));
  EXPECT_THAT(second_row(R"({"prompt": "q"})"), refuses(":2: \"completion\" is missing"));
  EXPECT_THAT(second_row(R"({"prompt": "q", "completion": []})"), refuses("\"completion\" is an empty list"));
  EXPECT_THAT(second_row(R"({"text": 46})"), refuses("\"text\" is 46"));
  EXPECT_THAT(second_row(R"({"messages": []})"), refuses("\"messages\" is an empty list"));
  EXPECT_THAT(second_row(R"({"messages": ["q"]})"), refuses("message 1 of \"messages\": it is \"q\""));
  EXPECT_THAT(second_row(R"({"messages": [{"content": "q"}]})"), refuses("\"role\" is missing"));
  EXPECT_THAT(second_row(R"({"messages": [{"role": "user", "content": null}]})"), refuses("\"content\" is null"));
  EXPECT_THAT(second_row(R"({"messages": [{"role": "user", "content": [{"type": "image"}]}]})"), refuses("\"image\""));
  EXPECT_THAT(second_row(R"({"conversations": [{"from": "narrator", "value": "x"}]})"), refuses("\"narrator\""));
  EXPECT_THAT(second_row(R"({"question": "q", "answer": "a"})"),
              refuses("columns \"question\", \"answer\"", "\"text\"", "\"prompt\" and \"completion\"", "\"messages\""));
}

TEST_F(SftExamples, DoubtfulRowsAreNoted) {
  set("completion_only_loss", "true");
  tiny.config["chat_template"] = "{% for m in messages %}{{ m.content }}{% endfor %}";
  EXPECT_THAT(load("{\"text\": \"ab\"}\n"
                   R"({"messages": [{"role": "human", "content": "ab"}]})")
                  .notes,
              ElementsAre(HasSubstr("text in 1 row (line 1); messages in 1 row (line 2)"),
                          HasSubstr("no prompt to leave out in 2 rows (lines 1, 2)"), HasSubstr("\"human\""),
                          HasSubstr("No EOS or end-of-turn token is a target in 1 row (line 2)")));
}

}  // namespace
}  // namespace burnish
