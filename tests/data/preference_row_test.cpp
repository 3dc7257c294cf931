#include "preference_fixture.h"

namespace burnish {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::labelled_line;
using testing::pair_line;
using testing::refuses;

using PreferenceRows = testing::PreferenceTest;

Json message(const char* role, const char* content) { return {{"role", role}, {"content", content}}; }
Json user(const char* content) { return message("user", content); }
Json assistant(const char* content) { return message("assistant", content); }
Json list(const std::vector<Json>& messages) { return messages; }

/// The answer to the question "q", as `show` has it.
std::string answer(const std::string& text) { return "<turn>user:q<end>\n<turn>assistant:[" + text + "<end>\n]"; }

TEST_F(PreferenceRows, TextGetsSpecialTokensAndOneEos) {
  tiny.layout = {"<s>", "$A"};
  EXPECT_THAT(show(pair_line("q", "a", "b</s>") + pair_line("", "a", "")),
              ElementsAre("<s>q[a</s>]|<s>q[b</s>]", "<s>[a</s>]|<s>[</s>]"));
}

TEST_F(PreferenceRows, TargetsStartAtOnePlaceForAPairButNotForLabelledAnswers) {
  const std::string line = pair_line("is ", "46", "$46");
  EXPECT_THAT(show(line), ElementsAre("is[ 46</s>]|is[ $46</s>]"));
  preference.form = PreferenceForm::labelled;
  EXPECT_THAT(show(line), ElementsAre("is [46</s>]", "is[ $46</s>]"));
}

TEST_F(PreferenceRows, AnImplicitPromptLeavesEachAnswerItsSpaceAndACharacter) {
  EXPECT_THAT(show(pair_line(nullptr, "it is red", "it is blue") + pair_line(nullptr, "it is red", "it is rose") +
                   pair_line(nullptr, "it is a", "it is a rose")),
              ElementsAre("it is[ red</s>]|it is[ blue</s>]", "it is r[ed</s>]|it is r[ose</s>]",
                          "it is [a</s>]|it is [a rose</s>]"));
}

TEST_F(PreferenceRows, AnswersThatShareNoStartAreNoted) {
  const Dataset dataset = load(R"({"question": "q", "chosen": "ab ", "rejected": "cd"})");
  EXPECT_THAT(show(dataset), ElementsAre("a[b </s>]|c[d</s>]"));
  EXPECT_THAT(dataset.notes,
              ElementsAre(HasSubstr("Found no prompt in 1 row (line 1)"), HasSubstr("text of \"question\"")));
}

TEST_F(PreferenceRows, EveryWayToWriteAChatPairGivesTheSameTokens) {
  const Json q = user("q");
  const Json a = assistant("a");
  const Json b = assistant("b");
  const std::vector<std::string> lines = {
      pair_line(list({q}), list({a}), list({b})),
      pair_line(list({q}), a, b),
      pair_line(list({q}), list({q, a}), list({q, b})),
      pair_line(list({q}), "a", "b"),
      pair_line("q", list({a}), b),
      pair_line(nullptr, list({q, a}), list({{{"content", "q"}, {"role", "user"}}, b})),
      to_line({{"prompt", "unused"}, {"chosen", {q, a}}, {"rejected", {q, b}}, {"messages", {q, a}}}),
      to_line({{"chosen", {q, a}}, {"rejected", {q, b}}, {"messages", {q, a}}}),
      to_line({{"messages", list({q})}, {"chosen", "a"}, {"rejected", "b"}}),
      R"({"conversations": [{"from": "human", "value": "q"}], "chosen": {"from": "gpt", "value": "a"},
          "rejected": {"from": "gpt", "value": "b"}})"};
  for (const std::string& line : lines) {
    const Dataset dataset = load(line);
    EXPECT_THAT(show(dataset), ElementsAre(answer("a") + "|" + answer("b"))) << line;
    EXPECT_THAT(dataset.notes, IsEmpty()) << line;
  }
}

TEST_F(PreferenceRows, ToolsAndVariablesReachThePromptAndBothAnswers) {
  const std::string opening = R"([{"type": "function", "function": {"name": "f"}}]!)";
  const std::string expected = opening + answer("a") + "|" + opening + answer("b");
  for (const std::string& line : {pair_line(list({user("q")}), "a", "b"),
                                  pair_line(nullptr, {user("q"), assistant("a")}, {user("q"), assistant("b")})}) {
    Json row = Json::parse(line);
    row["tools"] = R"([{"name": "f"}])";
    row["chat_template_kwargs"] = {{"mood", "!"}};
    EXPECT_THAT(show(to_line(row)), ElementsAre(expected));
  }
}

TEST_F(PreferenceRows, ARewardIsReadAtTheLastTokenAndNeedsNoPrompt) {
  preference.form = PreferenceForm::whole_pairs;
  EXPECT_THAT(show(pair_line("q", "a", "b") + pair_line(nullptr, "a", "") +
                   pair_line(nullptr, list({user("a")}), list({user("b")}))),
              ElementsAre("qa[</s>]|qb[</s>]", "a[</s>]|[</s>]", "<turn>user:a<end>[\n]|<turn>user:b<end>[\n]"));
}

TEST_F(PreferenceRows, TheMarginIsOnTheChosenExampleAndOnlyARewardModelUsesIt) {
  const std::string lines = R"({"prompt": "q", "chosen": "a", "rejected": "b", "margin": 1.5}
                               {"prompt": "q", "chosen": "a", "rejected": "b", "margin": null})";
  EXPECT_THAT(load(lines).notes,
              ElementsAre(R"("margin", found in 1 row (line 1), is used only by `burnish reward`.)"));
  preference.form = PreferenceForm::whole_pairs;
  const Dataset dataset = load(lines);
  EXPECT_THAT(dataset.notes, IsEmpty());
  EXPECT_EQ(dataset.rows[0][0].margin, 1.5);
  EXPECT_EQ(dataset.rows[0][1].margin, 0);
  EXPECT_EQ(dataset.rows[1][0].margin, 0);
}

TEST_F(PreferenceRows, LabelsAreTruthValuesHoweverTheyAreWritten) {
  preference.form = PreferenceForm::labelled;
  const auto label = [&](const Json& value) { return load(labelled_line("q", "a", value)).rows[0][0].desirable; };
  for (const Json& value : Json::array({true, 1, 1.0, "true", "TRUE"})) EXPECT_TRUE(label(value)) << value;
  for (const Json& value : Json::array({false, 0, "false", "False"})) EXPECT_FALSE(label(value)) << value;
  for (const Json& value : Json::array({nullptr, -1, 2, 0.5, "", "good"})) {
    EXPECT_THAT([&] { label(value); }, refuses("train.jsonl:1", "\"label\"", "true or false")) << value;
  }
}

TEST_F(PreferenceRows, ALabelledConversationIsScoredOnItsLastTurn) {
  preference.form = PreferenceForm::labelled;
  const auto line = [](const Json& messages) { return to_line({{"messages", messages}, {"label", true}}); };
  EXPECT_THAT(show(line({user("p"), assistant("b"), user("q"), assistant("a")})),
              ElementsAre("<turn>user:p<end>\n<turn>assistant:b<end>\n" + answer("a")));
  EXPECT_THAT([&] { load(line(list({user("q")}))); }, refuses("\"messages\" does not end with the assistant's turn"));
  EXPECT_THAT([&] { load(R"({"completion": "a", "label": true})"); }, refuses("\"prompt\" is missing"));
  EXPECT_THAT([&] { load(R"({"text": "a", "label": true})"); }, refuses("no known form", "\"completion\""));
}

TEST_F(PreferenceRows, ABadPairIsRefusedWithItsField) {
  const Json whole = {user("q"), assistant("a")};
  const std::vector<std::pair<std::string, std::string>> cases = {
      {pair_line("q", "a", nullptr), "\"rejected\" is null"},
      {pair_line("q", 4, "b"), "\"chosen\" is 4"},
      {pair_line("q", nullptr, nullptr), "\"chosen\" is null"},
      {pair_line("q", whole, "b"), "one answer is a whole conversation"},
      {pair_line(4, "a", "b"), "\"prompt\" is 4"},
      {pair_line(list({user("q")}), Json::array(), "b"), "\"chosen\" is an empty list"},
      {pair_line(list({user("q")}), {{"role", "assistant"}}, "b"), "\"chosen\": \"content\" is missing"},
      {pair_line(nullptr, whole, "b"), "\"rejected\" is \"b\", but must be a list of messages"},
      {pair_line(nullptr, whole, {user("p"), assistant("b")}), "no \"prompt\""},
      {to_line({{"messages", whole}, {"chosen", "a"}, {"rejected", "b"}}), "cannot be the prompt"},
      {R"({"chosen": "qa", "rejected": "qb", "margin": "wide"})", "\"margin\" is \"wide\""},
      {labelled_line("q", "a", true), "needs \"chosen\" and \"rejected\""}};
  for (const auto& [line, problem] : cases) EXPECT_THAT([&] { load(line); }, refuses("train.jsonl:1", problem));
}

TEST_F(PreferenceRows, AnUnusualRoleInEitherAnswerIsNoted) {
  EXPECT_THAT(load(pair_line(list({user("q")}), "a", message("bot", "b"))).notes, ElementsAre(HasSubstr("\"bot\"")));
}

TEST_F(PreferenceRows, RowsToScoreAreWholeAndInFileOrder) {
  const auto to_score = [&](const std::string& lines) {
    return load_rows_to_score({.files = {folder.write("rows.jsonl", lines)}}, formatter());
  };
  const std::string long_text(2000, 'a');
  const Dataset dataset = to_score(pair_line("q", "a", "b") + to_line({{"text", long_text}}) + "\n" +
                                   labelled_line("q", "a", nullptr) + testing::chat_line({"q"}));
  EXPECT_THAT(show(dataset),
              ElementsAre("qa[</s>]|qb[</s>]", long_text + "[</s>]", "qa[</s>]", "<turn>user:q<end>[\n]"));
  EXPECT_EQ(dataset.rows[3][0].line, 4);
  EXPECT_THAT([&] { to_score(R"({"prompt": "q"})"); }, refuses("rows.jsonl:1", "no known form"));
}

}  // namespace
}  // namespace burnish
