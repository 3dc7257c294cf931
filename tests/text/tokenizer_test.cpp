#include "text/tokenizer.h"

#include <algorithm>

#include "core/parallel.h"
#include "tokenizer_support.h"

namespace burnish::testing {
namespace {

using ::testing::ElementsAre;
using Ids = std::vector<TokenId>;

void expect_ordered_spans(const Encoding& encoding, std::string_view text) {
  ASSERT_EQ(encoding.spans.size(), encoding.ids.size());
  EXPECT_TRUE(std::ranges::is_sorted(encoding.spans, {}, &ByteSpan::begin));
  EXPECT_TRUE(std::ranges::is_sorted(encoding.spans, {}, &ByteSpan::end));
  for (const ByteSpan span : encoding.spans) EXPECT_TRUE(span.begin < span.end && span.end <= text.size());
}

void expect_like_reference(const Tokenizer& tokenizer, const Json& expected) {
  static const std::vector<std::string> texts = golden_tokens("inputs.json").at("texts");
  EXPECT_EQ(tokenizer.size(), expected.at("size"));
  for (size_t i = 0; i < texts.size(); ++i) {
    SCOPED_TRACE(texts[i]);
    const Json& row = expected.at("rows").at(i);
    const Ids ids = row.at("ids");
    const std::string decoded = row.value("decoded", texts[i]);
    EXPECT_EQ(tokenizer.encode(texts[i], Specials::with), ids);
    EXPECT_EQ(tokenizer.decode(ids, Specials::with), decoded);
    EXPECT_EQ(tokenizer.decode(ids, Specials::without), row.value("plain", decoded));
    expect_ordered_spans(tokenizer.encode_with_spans(texts[i], Specials::without), texts[i]);
  }
}

/// The part of the text that each token came from.
std::vector<std::string> sources(const Tokenizer& tokenizer, const std::string& text) {
  std::vector<std::string> parts;
  for (const auto [begin, end] : tokenizer.encode_with_spans(text, Specials::with).spans) {
    parts.push_back(text.substr(begin, end - begin));
  }
  return parts;
}

TEST(Tokenizer, RunsEveryPipelineAsTheLibraryDoes) {
  const Json cases = golden_tokens("pipelines.json");
  for (const auto& [name, expected] : cases.items()) {
    SCOPED_TRACE(name);
    expect_like_reference(load_tokenizer_json(golden_pipeline(name)), expected);
  }
}

TEST(Tokenizer, ReadsOlderFormatsAsTransformersDoes) {
  const Json cases = golden_tokens("folders.json");
  for (const auto& [name, expected] : cases.items()) {
    SCOPED_TRACE(name);
    expect_like_reference(load_golden_folder(name), expected);
  }
}

TEST(Tokenizer, IgnoresSavedTruncationAndNeedsNoModelType) {
  Json file = golden_pipeline("gpt2");
  file["truncation"] = {{"max_length", 2}};
  file["padding"] = {{"strategy", {{"Fixed", 64}}}, {"pad_id", 0}};
  file["model"].erase("type");
  expect_like_reference(load_tokenizer_json(file), golden_tokens("pipelines.json").at("gpt2"));
}

TEST(Tokenizer, ReadsFilesAsWindowsSavesThem) {
  const TempFolder folder;
  write_golden_folder(folder, "qwen2");
  for (const std::string name : {"vocab.json", "merges.txt", "tokenizer_config.json"}) {
    std::string text = "\xef\xbb\xbf";
    for (const char letter : read_file(folder / name) + "\n") text += letter == '\n' ? "\r\n" : std::string(1, letter);
    folder.write(name, text);
  }
  expect_like_reference(Tokenizer::load(folder.path()), golden_tokens("folders.json").at("qwen2"));
}

TEST(Tokenizer, SpansPointIntoTheTextBeforeNormalisation) {
  EXPECT_THAT(sources(load_golden_folder("qwen2"), "o\u0302 the<|end|>"),
              ElementsAre("o\u0302", "o\u0302", " the", "<|end|>"));
  EXPECT_THAT(sources(load_tokenizer_json(golden_pipeline("Strip")), "  a the\n"), ElementsAre("a", " the"));
  EXPECT_THAT(sources(load_tokenizer_json(golden_pipeline("added token flags")), "WHEEL  <mask>"),
              ElementsAre("WHEEL", "  <mask>"));
}

TEST(Tokenizer, EachFallbackByteSpansItsWholeCharacter) {
  for (const Tokenizer& tokenizer :
       {load_tokenizer_json(golden_pipeline("llama2")), load_golden_folder("sentencepiece without legacy")}) {
    EXPECT_THAT(sources(tokenizer, "the the語"), ElementsAre("", "the", " the", "語", "語", "語"));
  }
}

TEST(Tokenizer, MergesAcrossSpacesWhenTheVocabularyDoes) {
  const Json file = Json::parse(R"({"model": {"vocab": {"a": 0, "▁": 1, "a▁": 2}, "merges": ["a ▁"]}})");
  EXPECT_THAT(load_tokenizer_json(file).encode("a▁a", Specials::without), ElementsAre(2, 0));
}

TEST(Tokenizer, LooksUpTokens) {
  const Tokenizer tokenizer = load_tokenizer_json(golden_pipeline("gpt2"));
  const auto last = static_cast<TokenId>(tokenizer.size() - 1);
  EXPECT_EQ(tokenizer.id_of("<|end|>"), last);
  EXPECT_EQ(tokenizer.token(last), "<|end|>");
  EXPECT_TRUE(tokenizer.is_added(last));
  const TokenId word = tokenizer.id_of("Ġthe").value();
  EXPECT_FALSE(tokenizer.is_added(word));
  EXPECT_EQ(tokenizer.id_of("no such token"), std::nullopt);
  EXPECT_EQ(tokenizer.token(last + 1), "");
  EXPECT_EQ(tokenizer.decode(Ids{-1, word, last + 1}, Specials::with), " the");
}

TEST(Tokenizer, DecodesAnUnfinishedCharacterAsValidText) {
  for (const auto& [name, expected] : {std::pair{"gpt2", "a\ufffd"}, {"llama2", "a\ufffd\ufffd\ufffd"}}) {
    const Tokenizer tokenizer = load_tokenizer_json(golden_pipeline(name));
    Ids ids = tokenizer.encode("a🙂", Specials::without);
    ids.pop_back();
    EXPECT_EQ(tokenizer.decode(ids, Specials::with), expected);
  }
}

TEST(Tokenizer, LeavesOutSpecialTokensThatAreNormalized) {
  Json file = golden_pipeline("normalized added token");
  file["added_tokens"][0]["special"] = true;
  const Tokenizer tokenizer = load_tokenizer_json(file);
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("the", Specials::with), Specials::without), "the");
}

TEST(Tokenizer, SentencePieceCanDoWithoutItsLeadingSpace) {
  const TempFolder folder;
  write_golden_folder(folder, "sentencepiece");
  folder.write("tokenizer_config.json", R"({"add_prefix_space": false})");
  const Tokenizer tokenizer = Tokenizer::load(folder.path());
  const Ids ids = tokenizer.encode(" the", Specials::with);
  EXPECT_THAT(ids, ElementsAre(tokenizer.id_of("▁the")));
  EXPECT_EQ(tokenizer.decode(ids, Specials::with), " the");
}

TEST(Tokenizer, AConfigCanRenameASentencePiecePlaceholder) {
  const TempFolder folder;
  write_golden_folder(folder, "sentencepiece");
  const Tokenizer before = Tokenizer::load(folder.path());
  folder.write("tokenizer_config.json", R"({"added_tokens_decoder": {"4": {"content": "<tool>"}}})");
  const Tokenizer after = Tokenizer::load(folder.path());
  EXPECT_THAT(after.encode("<tool>", Specials::without), ElementsAre(before.id_of("[control_1]")));
  EXPECT_EQ(after.size(), before.size());
}

// Quadratic work on any of these would take hours.
TEST(Tokenizer, EncodesHugeWordsAndRunsOfSpace) {
  std::string word;
  std::string marks = "a";
  for (int i = 0; i < 200'000; ++i) word += "wheel";
  for (int i = 0; i < 100'000; ++i) marks += "\u0301\u0323";
  const std::string spaces = std::string(200'000, ' ') + "x";
  for (const std::string name : {"llama3", "llama2", "pattern of nemo", "pattern of deepseek"}) {
    const Tokenizer tokenizer = load_tokenizer_json(golden_pipeline(name));
    for (const std::string& text : {word, spaces, std::string(200'000, 'A')}) {
      const Ids ids = tokenizer.encode(text, Specials::without);
      EXPECT_GE(tokenizer.decode(ids, Specials::with).size(), text.size()) << name;
    }
  }
  const Tokenizer composing = load_golden_folder("qwen2");
  EXPECT_TRUE(composing.decode(composing.encode(marks, Specials::without), Specials::with).starts_with("\u1ea1\u0323"));
}

TEST(Tokenizer, SurvivesAMatchThatOutgrowsTheJitStack) {
  Json file = golden_pipeline("pattern of words");
  file["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = "(?:ab|a)+";
  const Ids ids = load_tokenizer_json(file).encode(std::string(200'000, 'a'), Specials::without);
  // This vocabulary has another id for the last letter of a word.
  EXPECT_EQ(std::ranges::count(ids, ids.front()), 199'999);
}

TEST(Tokenizer, GivesTheSameIdsOnEveryThread) {
  const Tokenizer tokenizer = load_tokenizer_json(golden_pipeline("gpt2"));
  const std::vector<std::string> texts = golden_tokens("inputs.json").at("texts");
  std::vector<Ids> results(2000);
  parallel_for_each(std::ssize(results),
                    [&](int64_t i) { results[i] = tokenizer.encode(texts[i % texts.size()], Specials::with); });
  const Json rows = golden_tokens("pipelines.json").at("gpt2").at("rows");
  for (size_t i = 0; i < results.size(); ++i) ASSERT_EQ(results[i], rows[i % texts.size()].at("ids").get<Ids>());
}

class SampleTokenizer : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!samples_folder()) GTEST_SKIP() << "the sample files are not there";
  }

  static Path folder(std::string_view name) { return *samples_folder() / "tokenizers" / name; }
};

TEST_F(SampleTokenizer, Gpt2IsNotTruncatedAtFifty) {
  std::string text;
  for (int i = 0; i < 80; ++i) text += " world";
  EXPECT_EQ(Tokenizer::load(folder("gpt2")).encode(text, Specials::with), Ids(80, 995));
}

TEST_F(SampleTokenizer, RobertaHasNoModelType) {
  EXPECT_THAT(Tokenizer::load(folder("roberta-for-bart")).encode("Hello world <mask>", Specials::with),
              ElementsAre(0, 31414, 232, 50264, 2));
}

TEST_F(SampleTokenizer, QwenComesFromVocabAndMerges) {
  EXPECT_THAT(Tokenizer::load(folder("qwen2.5")).encode("<|im_start|>Hello 12", Specials::with),
              ElementsAre(151644, 9707, 220, 16, 17));
}

TEST_F(SampleTokenizer, SentencePieceAgreesWithTokenizerJson) {
  const TempFolder alone;
  for (const std::string name : {"tokenizer.model", "tokenizer_config.json"}) {
    alone.write(name, read_file(folder("mistral-v0.3") / name));
  }
  const std::string text = "[INST] Indent:\n        by eight 🦩[/INST]Done.</s>";
  EXPECT_EQ(Tokenizer::load(alone.path()).encode(text, Specials::with),
            Tokenizer::load(folder("mistral-v0.3")).encode(text, Specials::with));
}

}  // namespace
}  // namespace burnish::testing
