#include "core/random.h"
#include "text/tokenizer/windows.h"
#include "tokenizer_support.h"

namespace burnish::testing {
namespace {

struct Windowed {
  Windowed(const Tokenizer& tokenizer, std::string_view text) {
    const auto encode = [&](std::string_view window) {
      widest = std::max(widest, window.size());
      return tokenizer.encode_with_spans(window, Specials::without);
    };
    tokenizer::encode_in_windows(text, 4096, encode, [&](auto ids, auto spans) {
      encoding.ids.insert(encoding.ids.end(), ids.begin(), ids.end());
      encoding.spans.insert(encoding.spans.end(), spans.begin(), spans.end());
    });
  }

  Encoding encoding;
  size_t widest = 0;
};

/// The awkward texts of the golden set, in a random order, with runs that are longer than a window.
std::string long_text() {
  const std::vector<std::string> texts = golden_tokens("inputs.json").at("texts");
  std::string text;
  for (uint64_t i = 0; text.size() < 40'000; ++i) text += texts[RandomKey(1).bits(i) % texts.size()];
  return text + std::string(9'001, '7') + " the " + std::string(9'001, 'e') + text;
}

TEST(TokenizerWindows, GiveTheTokensOfTheWholeTextUnderEveryPipeline) {
  const std::string text = long_text();
  const Json cases = golden_tokens("pipelines.json");
  for (const auto& [name, expected] : cases.items()) {
    const Tokenizer tokenizer = load_tokenizer_json(golden_pipeline(name));
    const Encoding whole = tokenizer.encode_with_spans(text, Specials::without);
    const Encoding joined = Windowed(tokenizer, text).encoding;
    EXPECT_TRUE(joined.ids == whole.ids) << name;
    EXPECT_TRUE(std::ranges::equal(joined.spans, whole.spans, {}, &ByteSpan::end, &ByteSpan::end)) << name;
  }
}

TEST(TokenizerWindows, StayNarrowOnProseAndOnOneLetter) {
  std::string prose;
  while (prose.size() < 50'000) prose += "the café is on the wheel, ";
  for (const char* name : {"gpt2", "llama2"}) {
    const Tokenizer tokenizer = load_tokenizer_json(golden_pipeline(name));
    for (const std::string& text : {prose, std::string(50'000, 'e')})
      EXPECT_LT(Windowed(tokenizer, text).widest, 4100) << name;
  }
}

TEST(TokenizerWindows, ATextOfMegabytesHasTheTokensOfItsParts) {
  const Tokenizer tokenizer = load_tokenizer_json(golden_pipeline("gpt2"));
  std::string text;
  std::vector<TokenId> expected;
  for (int i = 0; text.size() < 2'500'000; ++i) {
    const std::string part = " the wheel " + std::to_string(i);
    text += part;
    std::ranges::copy(tokenizer.encode(part, Specials::without), std::back_inserter(expected));
  }
  EXPECT_TRUE(tokenizer.encode(text, Specials::without) == expected);
  EXPECT_EQ(tokenizer.encode_with_spans(text, Specials::without).spans.at(expected.size() - 1).end, text.size());
}

}  // namespace
}  // namespace burnish::testing
