#include "data/answers/matching.h"

#include <gmock/gmock.h>

namespace burnish::answers {
namespace {

TEST(Matching, NormalisesWordsButNotNumbers) {
  EXPECT_EQ(exact_match(" Paris\n", "Paris"), 1);
  EXPECT_EQ(exact_match("paris", "Paris"), 0);
  EXPECT_EQ(normalized_match("The  ÉCOLE!", "école"), 1);
  EXPECT_EQ(normalized_match("1,000.", "1000"), 1);
  EXPECT_EQ(normalized_match("(A)", "a"), 1);
  for (const auto& [said, right] : {std::pair("1.5", "15"), {"-3", "3"}, {"1/2", "12"}, {"", "A"}, {"", "?"}})
    EXPECT_EQ(normalized_match(said, right), 0) << said;
}

TEST(Matching, RougeLTakesTheLongestCommonSubsequence) {
  EXPECT_DOUBLE_EQ(rouge_l("police kill the gunman", "Police killed the gunman."), 0.75);
  EXPECT_DOUBLE_EQ(rouge_l("the gunman kill police", "police killed the gunman"), 0.5);
  EXPECT_DOUBLE_EQ(rouge_l("你好吗", "你好。"), 0.8);
  EXPECT_EQ(rouge_l("", ""), 0);
}

TEST(Matching, CallsMatchInAnyOrder) {
  const std::vector<ToolCall> calls = {{"f", {{"a", 1}, {"b", 2}}}, {"g", Json::object()}};
  const std::vector<ToolCall> turned = {{"g", Json::object()}, {"f", {{"b", 2.0}, {"a", 1}}}};
  const std::vector<ToolCall> other = {{"f", {{"a", "1"}, {"b", 2}}}, {"g", Json::object()}};
  EXPECT_EQ(same_arguments(calls, turned), 1);
  EXPECT_EQ(same_arguments(calls, other), 0);
  EXPECT_EQ(same_names(calls, other), 1);
  EXPECT_EQ(same_names(calls, std::span(other).first(1)), 0);
}

TEST(Matching, AValidCallFitsItsSchema) {
  const Json tools = Json::parse(R"([{"function": {"name": "f", "parameters": {"required": ["n"], "properties": {
    "n": {"type": "integer"}, "ways": {"type": "array", "items": {"enum": ["up"]}}}}}}])");
  const auto fits = [&](const char* name, const char* arguments) {
    return fit_their_tools(std::vector<ToolCall>{{name, Json::parse(arguments)}}, tools);
  };
  EXPECT_TRUE(fits("f", R"({"n": 2, "ways": ["up"]})"));
  EXPECT_FALSE(fits("g", R"({"n": 2})"));
  for (const char* wrong : {"{}", R"({"n": 2.5})", R"({"n": 2, "ways": ["in"]})", R"({"n": 2, "m": 1})"})
    EXPECT_FALSE(fits("f", wrong)) << wrong;
}

}  // namespace
}  // namespace burnish::answers
