#include "data/answers/thought.h"

#include <gmock/gmock.h>

#include "text/chat/channels.h"
#include "tiny_model.h"

namespace burnish::answers {
namespace {

/// The tags are plain text, or special tokens.
struct Thoughts : ::testing::TestWithParam<bool> {
  Thoughts() {
    testing::TinyTokenizer().write(folder.path());
    Json file = read_json_object(folder / "tokenizer.json");
    for (const char* tag : {"<think>", "</think>"}) {
      const size_t id = file["model"]["vocab"].size() + file["added_tokens"].size();
      if (GetParam())
        file["added_tokens"].push_back({{"id", id}, {"content", tag}, {"special", true}, {"normalized", false}});
    }
    write_json(folder / "tokenizer.json", file);
    tokenizer = Tokenizer::load(folder.path());
  }

  [[nodiscard]] std::string read(const std::string& prompt, const std::string& completion,
                                 const std::string& stop = "<end>") const {
    const auto ids = [&](const std::string& text) { return tokenizer.encode(text, Specials::without); };
    return with_thought_tags(tokenizer.decode(ids(completion), Specials::without), ids(prompt), ids(completion + stop),
                             tokenizer);
  }

  testing::TempFolder folder;
  Tokenizer tokenizer;
};

TEST_P(Thoughts, OneThatThePromptOpensIsPartOfTheCompletion) {
  EXPECT_EQ(read("<turn>assistant:<think>\n", "a</think>7"), "<think>a</think>7");
  EXPECT_EQ(read("<think>", "7"), "<think>7");
  EXPECT_EQ(read("", "<think>a</think>7", ";"), "<think>a</think>7");
}

TEST_P(Thoughts, APromptThatClosesOrMentionsOneOpensNone) {
  EXPECT_EQ(read("<turn>assistant:<think>\n\n</think>\n\n", "7"), "7");
  EXPECT_EQ(read("<turn>user:Use <think><end>\n", "7"), "7");
}

INSTANTIATE_TEST_SUITE_P(Tags, Thoughts, ::testing::Bool());

TEST(Channels, SeparateReasoningFromTheAnswerAndOnlyEverGrow) {
  const testing::TempFolder folder;
  testing::TinyTokenizer().write(folder.path());
  const std::vector<NewToken> tags = {{"<|start|>"}, {"<|channel|>"}, {"<|message|>"}, {"<|end|>"}, {"<|constrain|>"}};
  const Tokenizer tokenizer = Tokenizer::load(folder.path(), tags);
  const auto ids = [&](const std::string& text) { return tokenizer.encode(text, Specials::without); };
  const std::vector<TokenId> tokens =
      ids("<|channel|>analysis<|message|>3+4<|end|><|start|>assistant<|channel|>final<|message|>7");
  EXPECT_THAT(*chat::read_channels(tokenizer, tokens), ::testing::FieldsAre("3+4", "7", "<think>3+4</think>\n7"));
  EXPECT_EQ(after_thoughts(with_thought_tags("", {}, tokens, tokenizer)), "\n7");
  for (size_t length = 0; length < tokens.size(); ++length) {
    EXPECT_THAT(
        "<think>3+4</think>\n7",
        ::testing::StartsWith(chat::read_channels(tokenizer, std::span(tokens).first(length))->with_thought_tags));
  }
  for (const char* header :
       {"<|channel|>commentary to=functions.add <|constrain|>json", " to=functions.add<|channel|>analysis"})
    EXPECT_EQ(chat::read_channels(tokenizer, ids(header + std::string("<|message|>{}")))->content,
              "to=functions.add {}");
  EXPECT_FALSE(chat::read_channels(tokenizer, ids("plain text")));
}

TEST(ThoughtFormat, IsOneFinishedThoughtAtTheStart) {
  EXPECT_TRUE(has_one_leading_thought("<think>\na\n</think>\n7"));
  for (const char* text :
       {"", "7", "a</think>7", "<think>a", " <think>a</think>", "<think><think>a</think>", "<think>a</think><think>"})
    EXPECT_FALSE(has_one_leading_thought(text)) << text;
}

}  // namespace
}  // namespace burnish::answers
