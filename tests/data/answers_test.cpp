#include "data/answers/answers.h"

#include <map>
#include <set>
#include <sstream>

#include "core/random.h"
#include "io/formats/json.h"
#include "support/files.h"

namespace burnish {
namespace {

using Words = std::vector<std::string>;

std::vector<Json> rows_of(const Path& file) {
  std::vector<Json> rows;
  std::istringstream lines(read_file(file));
  for (std::string line; std::getline(lines, line);) rows.push_back(Json::parse(line));
  return rows;
}

std::string repeated(std::string_view part, int times) {
  std::string text;
  for (int i = 0; i < times; ++i) text += part;
  return text;
}

TEST(FinalAnswer, IsFoundHoweverItIsMarked) {
  for (const char* completion :
       {"First 3, then 4.\n#### 1,250\nQuestion: 7?", R"(\boxed{7} is wrong; it is $\boxed{1{,}250}$, not 9)",
        "<answer> $1250.00 </answer> 5", "She has 3 + 4, so in all $1,250.", R"(\boxed{\dfrac{2500}{2}})",
        "#### 1250 dollars", "1300-50"}) {
    EXPECT_TRUE(same_final_answer(completion, "3 + 4 = 7\n#### 1250")) << completion;
  }
  for (const char* completion : {"", "1250, or 3", "-1250", "1,25", "12500", R"(\boxed{2^{1250}})",
                                 R"(\boxed{\sqrt{1250}})", "#### none\n1250", "1300-1250"}) {
    EXPECT_FALSE(same_final_answer(completion, "1250")) << completion;
  }
}

TEST(FinalAnswer, MayBeAFractionOrText) {
  EXPECT_TRUE(same_final_answer("about -0.5", R"(-\frac{1}{2})"));
  EXPECT_TRUE(same_final_answer("it is 3/4.", "0.75"));
  EXPECT_TRUE(same_final_answer("0", "0.0"));
  EXPECT_TRUE(same_final_answer(R"(\boxed{\left( x + 1 \right)^2})", R"(so \boxed{(x+1)^2})"));
  EXPECT_TRUE(same_final_answer("Let me think.\n**Paris**.\n", "paris"));
  EXPECT_TRUE(same_final_answer(R"(\boxed{\text{B}})", "B"));
  EXPECT_TRUE(same_final_answer(R"(\boxed{x^2+2x+1})", "(x+1)^2"));
  EXPECT_FALSE(same_final_answer(R"(\boxed{x^2+2x-1})", "(x+1)^2"));
  EXPECT_FALSE(same_final_answer(R"(\boxed{a \leftarrow b})", R"(a \rightarrow b)"));
  EXPECT_FALSE(same_final_answer("", ""));
}

TEST(FinalAnswer, AFormulaIsNotItsLastNumber) {
  for (const char* completion : {R"(\boxed{2\pi})", R"(\boxed{\frac{x}{2}})", R"(\boxed{x = \dfrac{1}{2}})"})
    EXPECT_FALSE(same_final_answer(completion, "2")) << completion;
  EXPECT_TRUE(same_final_answer(R"(\boxed{\frac{4}{2}})", "2"));
}

TEST(FinalAnswer, NoWrongOneIsPaidAndFewRightOnesAreMissed) {
  // These need what docs/rewards.md says is not done.
  const std::set<std::pair<std::string, std::string>> beyond_us = {
      {R"(So it is $\boxed{100\text{ cm}}$.)", R"(1\text{ m})"},
      {R"(So it is $\boxed{\frac34}$.)", "3:4"},
      {"She makes 18 dollars in 7 days.", "9 * 2 = 18\n#### 18"},
      {"eighteen", "9 * 2 = 18\n#### 18"},
      {"The answer is (C) 12.", "C"}};
  std::map<std::string, int> differences;
  for (const Json& row : rows_of(testing::golden_path("answers.jsonl"))) {
    const std::string says = row["says"];
    const std::string solution = row["solution"];
    const bool is_paid = same_final_answer(says, solution);
    EXPECT_EQ(is_paid, row["right"] == true && !beyond_us.contains({says, solution})) << row;
    if (row["math_verify"] != is_paid) ++differences[row["right"] == is_paid ? "theirs is wrong" : "ours is wrong"];
  }
  EXPECT_EQ(differences, (std::map<std::string, int>{{"theirs is wrong", 114}, {"ours is wrong", 1}}));
}

TEST(FinalAnswer, OfRealSolutionsIsJudgedAsGsm8kJudgesIt) {
  if (!testing::samples_folder()) GTEST_SKIP() << "The public sample files are not here.";
  const Path folder = *testing::samples_folder() / "datasets/gsm8k";
  std::map<std::string, std::string> solutions;
  for (const Json& row : rows_of(folder / "test.jsonl"))
    solutions[row["question"].get<std::string>() + "\n"] = row["answer"];
  const std::vector<Json> rows = rows_of(folder / "kto_model_solutions.jsonl");
  ASSERT_EQ(rows.size(), 4000);
  for (const Json& row : rows)
    EXPECT_EQ(same_final_answer(row["completion"].get<std::string>(), solutions.at(row["prompt"])),
              row["label"] == true)
        << row;
}

TEST(FinalAnswer, IsNotANumberThatItsSentenceTakesBack) {
  for (const char* completion : {"It's 7, I think not", "I get 7, but that is wrong.", "The answer is 7, or maybe not.",
                                 "We have 7, which isn't right."})
    EXPECT_FALSE(same_final_answer(completion, "7")) << completion;
  for (const char* completion : {"So 7 came, and the rest did not.", "She got 7 answers wrong.", "7 did not come."})
    EXPECT_TRUE(same_final_answer(completion, "7")) << completion;
}

TEST(FinalAnswer, IsNotTheNumberAtWhichACompletionWasCutOff) {
  EXPECT_TRUE(same_final_answer("We add 5, which gives 7", "7", true));
  for (const char* completion : {"We add 5, which gives 7", "We have 7. Next, we", "We add 5\n7 and"})
    EXPECT_FALSE(same_final_answer(completion, "7", false)) << completion;
  for (const char* completion : {"7", "We get 7.", "The answer is 7", R"(\boxed{7}. To check, we)"})
    EXPECT_TRUE(same_final_answer(completion, "7", false)) << completion;
}

TEST(FinalAnswer, OfARunawayCompletionIsFoundQuickly) {
  for (const char* part : {"(", "{", "-", "\\boxed{", "#### ", "#### A\n", "<answer>", "9^", "answer is ", "9", "1,"}) {
    EXPECT_FALSE(same_final_answer(repeated(part, 20'001) + "7", "8")) << part;
    EXPECT_FALSE(same_final_answer("\\boxed{" + repeated(part, 20'001) + "7}", "8")) << part;
  }
  const std::string signs =
      repeated(R"(\{\pm1,)", 20) + repeated(R"((\pm1,\{)", 25) + "1" + repeated(R"(\}))", 25) + repeated(R"(\})", 20);
  for (const std::string& answer : Words{signs, "9^{9^{9^{9^9}}}", "(10^{9})!", "1e999999999999999999999"})
    EXPECT_FALSE(same_final_answer("\\boxed{" + answer + "}", "8")) << answer;
}

TEST(FinalAnswer, NoJumblePaysForTwoNumbers) {
  const Words parts = {"3",          "7",       "3",        "7",          " ",       " ",        " or ",  ",",
                       ".",          "\n",      "=",        "x",          "-",       "^",        "_",     "!",
                       "|",          "(",       ")",        "{",          "}",       "[",        "<",     "$",
                       "\\",         "é",       "°",        " cm",        " is ",    "**",       "####",  "\\{",
                       "\\}",        "\\pm",    "\\frac",   "\\sqrt",     "\\text{", "\\boxed{", "\\log", "\\approx",
                       "\\overline", "\\begin", "<answer>", " answer is "};
  int paid = 0;
  for (uint64_t seed = 0; seed < 5000; ++seed) {
    const RandomKey key(seed);
    std::string text;
    for (uint64_t i = 1; i <= 1 + key.bits() % 10; ++i) text += parts[key.bits(i) % parts.size()];
    const bool is_three = same_final_answer(text, "3");
    EXPECT_FALSE(is_three && same_final_answer(text, "7")) << text;
    paid += is_three ? 1 : 0;
  }
  EXPECT_GT(paid, 50);
}

}  // namespace
}  // namespace burnish
