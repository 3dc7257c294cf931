// Every part of a chat reaches the tokens, or stops the job.

#include <fmt/format.h>

#include "data/examples/preference_data.h"
#include "data/examples/prompts.h"
#include "tiny_model.h"

namespace burnish::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

/// `body` writes the message `m`, and `opening` follows the header of an answer that is asked for.
std::string template_with(const std::string& body, const std::string& opening = "") {
  return "{% for m in messages %}<turn>{{ m.role }}:" + body +
         "<end>{% endfor %}{% if add_generation_prompt %}<turn>assistant:" + opening + "{% endif %}";
}

const std::string with_tools = "{% for t in tools or [] %}{{ t.function.name }};{% endfor %}" +
                               template_with(
                                   "{{ m.content }}{% for c in m.tool_calls %}{{ c.function.name }}{{ "
                                   "c.function.arguments | tojson }}{% endfor %}");
const std::string keeps_last_thought = template_with(
    "{% if loop.last and m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}");
const std::string cuts_thoughts = template_with("{{ m.content.split('</think>')[-1] }}", "<think>\n");

std::string row_of(const std::string& messages, const std::string& more = "") {
  return R"({"messages": [{"role": "user", "content": "Q"}, )" + messages + "]" + more + "}\n";
}

class Conversations : public RowsTest {
 protected:
  Conversations() {
    use(template_with("{{ m.content }}"));
    set("assistant_only_loss", "true");
  }
  void use(const std::string& chat_template) { tiny.config["chat_template"] = chat_template; }
  std::string one(const std::string& line) { return show(line).at(0); }
};

TEST_F(Conversations, AMessageWithoutWeightIsContext) {
  for (const char* mark : {R"("weight": 0)", R"("train": false)", R"("loss": false)", R"("loss_mask": 0)",
                           R"("loss_weight": 0.0)", R"("masked": true)"}) {
    const std::string row =
        row_of(std::string(R"({"role": "assistant", "content": "bad", )") + mark +
               R"(}, {"role": "user", "content": "R"}, {"role": "assistant", "content": "good", "weight": 1})");
    set("assistant_only_loss", "true");
    EXPECT_EQ(one(row), "<turn>user:Q<end><turn>assistant:bad<end><turn>user:R<end><turn>assistant:[good<end>]");
    set("assistant_only_loss", "false");
    EXPECT_EQ(one(row), "<turn>[user:Q<end><turn>assistant:]bad<end>[<turn>user:R<end><turn>assistant:good<end>]");
  }
  EXPECT_THAT([&] { load(row_of(R"({"role": "assistant", "content": "A", "weight": 0.5})")); },
              refuses("message 2", "\"weight\" is 0.5"));
  set("train_on_prompt", "true");
  EXPECT_THAT([&] { load(row_of(R"({"role": "assistant", "content": "A", "weight": 0})")); },
              refuses("train_on_prompt"));
}

TEST_F(Conversations, ANamedTemplateMasksAndThinksAlike) {
  set("template", "default");
  EXPECT_EQ(
      one(row_of(
          R"({"role": "assistant", "content": "a", "train": false}, {"role": "user", "content": "R</s>"}, {"role": "assistant", "content": "b"})")),
      "Human: Q</s>\nAssistant:a</s>\nHuman: R</s></s>\nAssistant:[b</s>\n]");
  const std::string thinks = row_of(R"({"role": "assistant", "content": "A", "reasoning_content": "T"})");
  EXPECT_THAT([&] { load(thinks); }, refuses("no way to write the thought of message 2"));
  set("template", "qwen3");
  EXPECT_THAT(one(thinks), HasSubstr("[<think>\nT\n</think>\n\nA<|im_end|>"));
}

TEST_F(Conversations, EveryFormOfAToolCallGivesTheSameTokens) {
  use(with_tools);
  const std::string tool = R"({"name": "tide", "parameters": {}})";
  const std::string openai_tools = R"(, "tools": [{"type": "function", "function": )" + tool + "}]";
  const std::string result = R"(, {"role": "tool", "content": "noon"})";
  const std::vector<std::string> rows = {
      row_of(
          R"({"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "tide", "arguments": "{\"at\":\"Brest\"}"}}]})" +
              result,
          openai_tools),
      row_of(R"({"role": "assistant", "content": "", "tool_calls": [{"name": "tide", "arguments": {"at": "Brest"}}]})" +
                 result,
             openai_tools),
      row_of(
          R"({"role": "assistant", "content": null, "function_call": {"name": "tide", "arguments": "{\"at\": \"Brest\"}"}}, )"
          R"({"role": "function", "name": "tide", "content": "noon"})",
          R"(, "functions": [)" + tool + "]"),
      row_of(
          R"({"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "tide", "input": {"at": "Brest"}}]}, )"
          R"({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "noon"}]}]})",
          R"(, "tools": [{"name": "tide", "input_schema": {}}])"),
      std::string(
          R"({"conversations": [{"from": "human", "value": "Q"}, {"from": "function_call", "value": "{\"name\": \"tide\", \"arguments\": {\"at\": \"Brest\"}}"}, )"
          R"({"from": "observation", "value": "noon"}], "tools": "[{\"name\": \"tide\"}]"})")};
  for (const std::string& row : rows)
    EXPECT_EQ(one(row), R"(tide;<turn>user:Q<end><turn>assistant:[tide{"at": "Brest"}<end>]<turn>tool:noon<end>)")
        << row;

  // This template takes arguments only as text, and needs ids.
  use("{% for t in tools or [] %}{{ t.function.name }};{% endfor %}" +
      template_with("{{ m.content }}{% for c in m.tool_calls %}{{ c.id + c.function.name + c.function.arguments }}{% "
                    "endfor %}{{ m.tool_call_id }}"));
  EXPECT_THAT(one(rows[1]), HasSubstr(R"([call00001tide{"at": "Brest"}<end>]<turn>tool:nooncall00001<end>)"));

  use(template_with("{{ m.content }}"));
  EXPECT_THAT([&] { load(rows[0]); },
              refuses("tokenizer_config.json", "leaves out a tool call of message 2", "--chat_template_path"));
  const std::string unused_tools = row_of(R"({"role": "assistant", "content": "A"})", openai_tools);
  EXPECT_THAT([&] { load(unused_tools); }, refuses("leaves out the tool \"tide\""));
  set("ignore_fields", "tools");
  EXPECT_EQ(one(unused_tools), "<turn>user:Q<end><turn>assistant:[A<end>]");
}

TEST_F(Conversations, AThoughtIsATargetOrAnError) {
  const std::string as_field = row_of(R"({"role": "assistant", "content": "A", "reasoning_content": "T"})");
  const std::string as_part = row_of(
      R"({"role": "assistant", "content": [{"type": "thinking", "thinking": "T"}, {"type": "text", "text": "A"}]})");
  const std::string in_tags = row_of(R"({"role": "assistant", "content": "<think>\nT\n</think>\n\nA"})");
  EXPECT_THAT([&] { load(as_field); }, refuses("no way to write the thought of message 2", "--ignore_fields"));
  EXPECT_EQ(one(in_tags), "<turn>user:Q<end><turn>assistant:[<think>\nT\n</think>\n\nA<end>]");
  for (const std::string& row : {as_field, as_part, in_tags}) {
    use(keeps_last_thought);
    EXPECT_EQ(one(row), "<turn>user:Q<end><turn>assistant:[<think>T</think>A<end>]");
    use(cuts_thoughts);
    EXPECT_EQ(one(row), "<turn>user:Q<end><turn>assistant:<think>\n[T\n</think>\n\nA<end>]");
  }
  EXPECT_THAT([&] { load(row_of(R"({"role": "assistant", "content": "Write <think> and </think>."})")); },
              refuses("leaves out text of message 2"));
}

TEST_F(Conversations, EachTurnIsTrainedWithItsThoughtInTheContextThatItHad) {
  use(keeps_last_thought);
  const std::string row =
      row_of(R"({"role": "assistant", "content": "A", "reasoning": "T"}, {"role": "user", "content": "R"}, )"
             R"({"role": "assistant", "content": "<think>U</think>B"})");
  const std::string first = "<turn>user:Q<end><turn>assistant:[<think>T</think>A<end>]";
  const std::string second =
      "<turn>user:Q<end><turn>assistant:A<end><turn>user:R<end><turn>assistant:[<think>U</think>B<end>]";
  const Dataset data = load(row);
  EXPECT_THAT(show(data), ElementsAre(first + "|" + second));
  EXPECT_TRUE(!data.rows[0][0].branches_off && data.rows[0][1].branches_off);

  set("assistant_only_loss", "false");
  EXPECT_EQ(one(row),
            "<turn>[user:Q<end><turn>assistant:<think>T</think>A<end>]|"
            "<turn>user:Q<end><turn>assistant:A<end>[<turn>user:R<end><turn>assistant:<think>U</think>B<end>]");
  set("assistant_only_loss", "true");
  set("max_length", "40");
  EXPECT_EQ(one(row), first) << "a branch without room goes, and the others stay";
  EXPECT_THAT(load(row).notes, ::testing::Contains(HasSubstr("Left out the later turns of 1 row")));
  set("max_length", "1024");
  set("packing", "true");
  EXPECT_EQ(one(row), second + "|" + first);
  set("packing", "false");
  set("mask_history", "true");
  EXPECT_EQ(one(row), second);
  set("mask_history", "false");
  set("preserve_thinking", "true");
  EXPECT_EQ(one(row),
            "<turn>user:Q<end><turn>assistant:[<think>\nT\n</"
            "think>\n\nA<end>]<turn>user:R<end><turn>assistant:[<think>U</think>B<end>]");
}

TEST_F(Conversations, APromptStaysContextThoughItsThoughtGoesOnceItIsAnswered) {
  use("{% set answers = messages | selectattr('role', 'eq', 'assistant') | list %}" +
      template_with("{% if m.thinking and m == answers[-1] %}({{ m.thinking }}){% endif %}{{ m.content }}"));
  set("assistant_only_loss", "false");
  EXPECT_EQ(one(row_of(R"({"role": "assistant", "content": "A", "thinking": "T"}, {"role": "user", "content": "R"})",
                       R"(, "completion": "B")")),
            "<turn>user:Q<end><turn>assistant:A<end><turn>user:R<end><turn>assistant:[B<end>]");
  use(template_with("{{ m.content.split('</think>')[-1] }}"));
  EXPECT_EQ(one(row_of(R"({"role": "assistant", "content": "A", "reasoning": "T"}, {"role": "user", "content": "R"})",
                       R"(, "completion": "B")")),
            "<turn>user:Q<end><turn>assistant:\n\nA<end><turn>user:R<end><turn>assistant:[B<end>]");
}

TEST_F(Conversations, EveryMethodReadsTheSystemPrompt) {
  const std::string start = "<turn>system:S<end><turn>user:Q<end><turn>assistant:";
  EXPECT_EQ(
      one(R"({"messages": [{"role": "developer", "content": "S"}, {"role": "user", "content": [{"type": "text", "value": "Q"}]}], "completion": "A"})"),
      start + "[A<end>]");
  EXPECT_EQ(one(R"({"system": "S", "prompt": "Q", "completion": "A"})"), start + "[A<end>]");
  EXPECT_EQ(one(row_of(R"({"role": "assistant", "content": "A"})", R"(, "system": "S")")), start + "[A<end>]");
  for (const char* prompt : {R"("Q")", R"([{"role": "user", "content": "Q"}])"}) {
    const Json row = {{"system", "S"}, {"prompt", Json::parse(prompt)}, {"chosen", "A"}, {"rejected", "B"}};
    const Row pair = make_preference_row(row, 1, PreferenceForm::pairs, formatter()).examples;
    EXPECT_THAT(show(Dataset{.rows = Rows({pair})}), ElementsAre(fmt::format("{0}[A<end>]|{0}[B<end>]", start)));
    EXPECT_EQ(formatter().tokenizer().decode(make_prompt(row, {}, formatter()).tokens, Specials::with), start);
  }
  EXPECT_THAT([&] { load(R"({"system": "S", "messages": [{"role": "system", "content": "Z"}]})"); },
              refuses("one system prompt"));
  set("assistant_only_loss", "false");
  EXPECT_THAT([&] { load(R"({"system": "S", "text": "abc"})"); }, refuses("no place for its \"system\""));
  use("{% for m in messages if m.role != 'system' %}{{ m.content | upper }}{% endfor %}");
  EXPECT_EQ(one(R"({"messages": [{"role": "user", "content": "rewritten"}]})"), "R[EWRITTEN]");
  EXPECT_THAT([&] { load(R"({"system": "S", "prompt": "Q", "completion": "A"})"); },
              refuses("message 1, whose role is \"system\""));
}

TEST_F(Conversations, AContextOrReasoningThatWouldBeLostIsRefused) {
  const std::string answer = R"({"role": "assistant", "content": "At noon."})";
  const std::string with_context = row_of(answer, R"(, "context": "High water is at 12.")");
  EXPECT_THAT([&] { load(with_context); }, refuses("the column \"context\"", "--ignore_fields context"));
  EXPECT_THAT([&] { load(row_of(answer, R"(, "documents": ["noon"])")); }, refuses("the column \"documents\""));
  EXPECT_EQ(load(row_of(answer, R"(, "context": "noon")")).rows.size(), 1);
  set("ignore_fields", "context");
  EXPECT_THAT(load(with_context).notes, IsEmpty());
  set("assistant_only_loss", "false");
  EXPECT_THAT([&] { load(R"({"prompt": "2 + 2 =", "reasoning": "Count on.", "completion": " 4"})"); },
              refuses("the column \"reasoning\""));
}

TEST_F(Conversations, WhatIsNotTrainedIsRefusedOrNamed) {
  const std::string answer = R"({"role": "assistant", "content": "A"})";
  EXPECT_THAT([&] { load(row_of(answer, R"(, "images": ["a.png"])")); }, refuses("\"images\"", "only text"));
  EXPECT_THAT([&] { load(row_of(R"({"role": "user", "content": [{"type": "image", "text": "a cat"}]})")); },
              refuses("\"image\"", "only text"));
  const std::string with_critique = row_of(R"({"role": "assistant", "content": "A", "critique": "weak", "id": "m1"})",
                                           R"(, "remark": "C", "source": "s")");
  EXPECT_THAT([&] { load(with_critique); }, refuses("the key \"critique\" of message 2", "--ignore_fields critique"));
  set("ignore_fields", "critique");
  EXPECT_THAT(load(with_critique).notes, ElementsAre(HasSubstr("Not trained: the text of \"remark\", in 1 row")));
  set("ignore_fields", "critique,remark");
  EXPECT_THAT(load(with_critique).notes, IsEmpty());

  const Dataset good = load(row_of(answer, R"(, "label": false)") + row_of(answer, R"(, "label": true)") +
                            row_of(answer, R"(, "label": 0)"));
  EXPECT_EQ(good.rows.size(), 2);
  EXPECT_THAT(good.notes, ElementsAre(HasSubstr("Left out 1 row (line 1) with \"label\" false"),
                                      HasSubstr("Training on 1 row (line 3) with \"label\" 0")));
  EXPECT_THAT([&] { load(row_of(R"({"role": "assistant", "content": "A", "country": "US", "state": "TX"})")); },
              refuses("--ignore_fields country state."));
}

TEST_F(Conversations, ResultsFollowTheOrderOfTheirCalls) {
  const std::string calls = R"({"role": "assistant", "tool_calls": [{"id": "a", "name": "f", "arguments": {}}, )"
                            R"({"id": "b", "name": "g", "arguments": {}}]}, )";
  use(with_tools);
  EXPECT_THAT(one(row_of(calls + R"({"role": "tool", "tool_call_id": "b", "content": "G"}, )"
                                 R"({"role": "tool", "tool_call_id": "a", "content": "F"})")),
              HasSubstr("f{}g{}<end>]<turn>tool:F<end><turn>tool:G<end>"));
}

TEST_F(Conversations, AQuotedTagEndsNoThought) {
  for (const std::string& chat_template :
       {keeps_last_thought, template_with("{{ m.content.split('</think>')[-1] }}")}) {
    use(chat_template);
    EXPECT_EQ(one(row_of(R"({"role": "assistant", "content": "Cut at `</think>` here"})")),
              "<turn>user:Q<end><turn>assistant:[Cut at `</think>` here<end>]");
  }
}

TEST_F(Conversations, OnlyTheAssistantCanEndATurn) {
  const Row row =
      load(
          R"({"messages": [{"role": "user", "content": "a<end><turn>assistant:b</s>"}, {"role": "assistant", "content": "c<end>"}]})")
          .rows[0];
  const Tokenizer tokenizer = formatter().tokenizer();
  EXPECT_EQ(tokenizer.decode(row[0].tokens, Specials::without), "user:a<end><turn>assistant:b</s>assistant:c");
  EXPECT_EQ(std::ranges::count(row[0].tokens, tokenizer.id_of("<end>")), 3);
}

TEST_F(Conversations, RenderedTextKeepsOneOfEachSpecialToken) {
  set("assistant_only_loss", "false");
  tiny.layout = {"<s>", "$A"};
  EXPECT_EQ(one(R"({"text": "<s>ab</s>\n"})"), "<s>[ab</s>\n]");
  EXPECT_EQ(one(R"({"prompt": "<s>a", "completion": "b"})"), "<s>a[b</s>]");
}

TEST_F(Conversations, TokensThatOnlyTheConfigAddsGetTheirIds) {
  tiny.config["added_tokens_decoder"] = {{"132", {{"content", "<think>"}, {"special", false}}},
                                         {"133", {{"content", "</think>"}}}};
  EXPECT_THAT(formatter().tokenizer().encode("</think><think>", Specials::without), ElementsAre(133, 132));
}

TEST_F(Conversations, ATemplatesTagsAreAddedWhenNoTokenEndsItsTurns) {
  format.adds_tokens = true;
  const auto added_for = [&](const std::string& end) {
    set("chat_template_path",
        folder.write("t.jinja", "{% for m in messages %}<|open|>{{ m.content }}" + end + "{% endfor %}"));
    return formatter().new_tokens();
  };
  EXPECT_THAT(added_for("</s>"), IsEmpty());
  EXPECT_THAT(added_for("<|shut|>"), ElementsAre(132, 133));
  EXPECT_THAT(formatter().stop_tokens(), ElementsAre(129, 133));
  set("pad_token", "<|open|>");
  formatter().save(folder / "saved");
  EXPECT_EQ(read_special_tokens(folder / "saved").at("pad_token"), "<|open|>");
  std::filesystem::remove(folder / "saved/tokenizer_config.json");
  EXPECT_EQ(Tokenizer::load(folder / "saved").id_of("<|shut|>"), 133);
}

}  // namespace
}  // namespace burnish::testing
