#include "data/examples/prompts.h"
#include "tiny_model.h"

namespace burnish {
namespace {

using testing::chat_line;
using ::testing::ElementsAre;
using testing::refuses;

class Formatting : public testing::RowsTest {
 protected:
  static std::vector<std::string> stop_tokens(const Formatter& chosen) {
    std::vector<std::string> tokens;
    for (const TokenId id : chosen.stop_tokens()) tokens.push_back(chosen.tokenizer().token(id));
    return tokens;
  }

  [[nodiscard]] std::string decoded(const std::vector<TokenId>& tokens) const {
    return formatter().tokenizer().decode(tokens, Specials::with);
  }

  [[nodiscard]] std::string prompt_of(std::string_view line) const {
    return decoded(load_prompts({.files = {folder.write("prompts.jsonl", line)}}, formatter()).rows[0][0].tokens);
  }
};

TEST_F(Formatting, APadTokenThatOnlyTheConfigNamesGetsTheNextId) {
  EXPECT_FALSE(formatter().pad());
  tiny.config["pad_token"] = "<pad>";
  EXPECT_EQ(formatter().pad(), 132);
  tiny.config["pad_token"] = "<end>";
  EXPECT_EQ(decoded({formatter().pad().value()}), "<end>");
}

TEST_F(Formatting, AnEndOfTurnThatIsNotEosStopsAnswersAlsoAfterSaving) {
  tiny.config.erase("chat_template");
  EXPECT_THAT(stop_tokens(formatter()), ElementsAre("</s>"));
  set("chat_template_path", folder.write("chat.jinja", testing::tiny_template));
  EXPECT_THAT(stop_tokens(formatter()), ElementsAre("</s>", "<end>"));

  make_folder(folder / "saved");
  formatter().save(folder / "saved");
  EXPECT_THAT(stop_tokens(Formatter(folder / "saved", {})), ElementsAre("</s>", "<end>"));
}

TEST_F(Formatting, TheEndOfAnEarlierAnswerStopsAnswersUnlessItAlsoEndsThoughts) {
  const std::string turns =
      "{{ m.content + (eos_token if loop.last and m.role == 'assistant' else '<end>') }}{% endfor %}";
  tiny.config["chat_template"] = "{% for m in messages %}" + turns;
  EXPECT_THAT(stop_tokens(formatter()), ElementsAre("</s>", "<end>"));
  tiny.config["chat_template"] = "{% for m in messages %}{{ m.thinking + '<end>' if m.thinking else '' }}" + turns;
  EXPECT_THAT(stop_tokens(formatter()), ElementsAre("</s>"));
}

TEST_F(Formatting, AHeaderThatTakesAnAnswersWhiteSpaceAlongIsNoTarget) {
  tiny.config["chat_template"] =
      "{% for m in messages %}{{ m.role + '<turn>' + m.content + '<end>' }}{% endfor %}"
      "{% if add_generation_prompt %}assistant<turn>{% endif %}";
  tiny.write(real_tokenizer.emplace(folder / "stripping"));
  Json file = read_json_object(*real_tokenizer / "tokenizer.json");
  for (Json& token : file["added_tokens"]) token.update({{"lstrip", true}, {"rstrip", true}});
  write_json(*real_tokenizer / "tokenizer.json", file);
  set("assistant_only_loss", "true");
  EXPECT_THAT(show(chat_line({"q", " \na "})), ElementsAre("user<turn>q<end>assistant<turn>[a<end>]"));
}

TEST_F(Formatting, AThoughtBecomesAPartOfTheContentForATemplateThatReadsItThere) {
  const auto with_parts_written_by = [&](const std::string& parts) {
    tiny.config["chat_template"] =
        "{% for m in messages %}<turn>{% if m.content is string %}{{ m.content }}{% else %}" + parts +
        "{% endif %}<end>{% endfor %}{{ '<turn>' if add_generation_prompt }}";
    return show(R"({"messages": [{"role": "user", "content": "q"}, )"
                R"({"role": "assistant", "reasoning_content": "hm", "content": "a"}]})");
  };
  set("assistant_only_loss", "true");
  EXPECT_THAT(with_parts_written_by("{% for p in m.content %}{{ p.text or '(' + p.thinking + ')' }}{% endfor %}"),
              ElementsAre("<turn>q<end><turn>[(hm)a<end>]"));
  EXPECT_THAT([&] { with_parts_written_by("{{ m.content }}"); }, refuses("no way to write the thought"));
}

TEST_F(Formatting, EosTokenReachesTextTemplatesAndTheSavedTokenizer) {
  tiny.config["chat_template"] = "{% for m in messages %}{{ m.content + eos_token }}{% endfor %}";
  set("eos_token", "<end>");
  EXPECT_THAT(show(chat_line({"q"}) + R"({"text": "q"})"), ElementsAre("q[<end>]", "q[<end>]"));
  make_folder(folder / "saved");
  formatter().save(folder / "saved");
  EXPECT_THAT(stop_tokens(Formatter(folder / "saved", {})), ElementsAre("<end>"));

  set("eos_token", "<|im_end|>");
  EXPECT_THAT([&] { return formatter(); }, refuses("eos_token is \"<|im_end|>\"", "not in the model's vocabulary"));
}

TEST_F(Formatting, AnotherModelLendsItsTemplateAndItsEos) {
  tiny.config["eos_token"] = "<end>";
  tiny.write(folder / "lender");
  tiny.config = {{"eos_token", "</s>"}};
  set("chat_template_path", folder / "lender");
  EXPECT_THAT(show(chat_line({"q"})), ElementsAre("<turn>[user:q<end>\n]"));
  EXPECT_THAT(stop_tokens(formatter()), ElementsAre("<end>"));
}

TEST_F(Formatting, AMissingTemplateOrEosNamesItsOption) {
  tiny.config = Json::object();
  EXPECT_THAT([&] { load(chat_line({"q"})); }, refuses("no chat template", "--chat_template_path"));
  EXPECT_THAT([&] { load(R"({"text": "q"})"); }, refuses("no EOS", "--eos_token"));
  for (const auto& [path, problem] : {std::pair{folder / "model", "has no chat template"},
                                      std::pair{folder / "model/tokenizer.json", "not a Jinja chat template"},
                                      std::pair{Path("missing.jinja"), "cannot be read"}}) {
    set("chat_template_path", path);
    EXPECT_THAT([&] { return formatter(); }, refuses(problem));
  }
}

TEST_F(Formatting, ABrokenTemplateStopsOnlyChats) {
  tiny.config["chat_template"] = "{% for m in messages %}";
  EXPECT_THAT(show(R"({"text": "ab"})"), ElementsAre("a[b</s>]"));
  EXPECT_THAT([&] { load(chat_line({"q"})); }, refuses("tokenizer_config.json"));
}

TEST_F(Formatting, PromptsAreReadyToBeContinued) {
  tiny.layout = {"<s>", "$A", "</s>"};
  const std::string asked = "<turn>user:q<end>\n<turn>assistant:";
  EXPECT_EQ(prompt_of(R"({"prompt": "q", "completion": "a"})"), "<s>q");
  EXPECT_EQ(prompt_of(R"({"text": "q"})"), "<s>q");
  EXPECT_EQ(prompt_of(R"({"prompt": [{"role": "user", "content": "q"}]})"), asked);
  EXPECT_EQ(prompt_of(chat_line({"q"})), asked);
  EXPECT_EQ(prompt_of(chat_line({"q", "a"})), asked);
  EXPECT_EQ(decoded(encode_question("q", formatter()).tokens), asked);

  tiny = {.config = Json::object()};
  EXPECT_EQ(decoded(encode_question("q", formatter()).tokens), "q");
  EXPECT_THAT([&] { return prompt_of(R"({"prompt": ""})"); }, refuses("prompts.jsonl:1: the prompt is empty"));
  EXPECT_THAT([&] { return prompt_of(R"({"query": "q"})"); }, refuses("\"query\"", "\"prompt\""));
}

}  // namespace
}  // namespace burnish
