#include <fstream>
#include <tuple>

#include "core/random.h"
#include "tokenizer_support.h"

namespace burnish::testing {
namespace {

/// Loads the Llama 3 pipeline with one value replaced.
auto loading_with(const std::string& pointer, const std::string& value) {
  Json file = golden_pipeline("llama3");
  file[Json::json_pointer(pointer)] = Json::parse(value);
  return [file] { load_tokenizer_json(file); };
}

auto loading(const TempFolder& folder) {
  return [&folder] { Tokenizer::load(folder.path()); };
}

TEST(TokenizerErrors, RefusesWhatItCannotRunByName) {
  EXPECT_THAT(loading_with("/model/type", R"("Unigram")"),
              refuses("tokenizer.json", "model \"Unigram\" is not supported"));
  EXPECT_THAT(loading_with("/normalizer", R"({"type": "Nmt"})"), refuses("tokenizer.json", "normalizer \"Nmt\""));
  EXPECT_THAT(loading_with("/pre_tokenizer", R"({"type": "UnicodeScripts"})"), refuses("\"UnicodeScripts\""));
  EXPECT_THAT(loading_with("/post_processor", R"({"type": "Novel"})"), refuses("post-processor \"Novel\""));
  EXPECT_THAT(loading_with("/decoder", R"({"type": "CTC"})"), refuses("decoder \"CTC\""));
  EXPECT_THAT(loading_with("/model/dropout", "0.1"), refuses("dropout"));
}

TEST(TokenizerErrors, RefusesPatternsThatWouldChangeTheirMeaning) {
  const std::string pattern = "/pre_tokenizer/pretokenizers/0/pattern/Regex";
  EXPECT_THAT(loading_with(pattern, R"("[[:punct:]]")"), refuses("[:punct:]", "not supported"));
  EXPECT_THAT(loading_with(pattern, R"("a(?i)b|c")"), refuses("not supported"));
  EXPECT_THAT(loading_with(pattern, R"("\\Qa")"), refuses("\\Q", "not supported"));
  EXPECT_THAT(loading_with(pattern, R"("(a")"), refuses("tokenizer.json", "\"(a\"", "parenthesis"));
}

TEST(TokenizerErrors, NamesTheDamagedPart) {
  EXPECT_THAT(loading_with("/model/vocab/a", "4000000000"), refuses("\"a\" has the id 4000000000"));
  EXPECT_THAT(loading_with("/model/vocab/a", "null"), refuses("\"a\" is not an integer"));
  EXPECT_THAT(loading_with("/model/merges/3", R"("a zzz")"), refuses("\"zzz\", which is not in the vocabulary"));
  EXPECT_THAT(loading_with("/model/merges/3", R"(["a"])"), refuses("neither text nor a pair"));
  EXPECT_THAT(loading_with("/added_tokens/0", "{}"), refuses("\"content\" is missing"));
  EXPECT_THAT(loading_with("/post_processor/processors/1/special_tokens", "{}"), refuses("does not define"));
}

TEST(TokenizerErrors, NamesTheDamagedFile) {
  const TempFolder folder;
  EXPECT_THAT(loading(folder), refuses("holds no tokenizer"));
  for (const std::string content : {"", "dGhl 0\n"}) {
    folder.write("tokenizer.model", content);
    EXPECT_THAT(loading(folder), refuses("tokenizer.model", "SentencePiece"));
  }
  write_golden_folder(folder, "bart");
  folder.write("merges.txt", "#version: 0.2\nh e\nthree short words\n");
  EXPECT_THAT(loading(folder), refuses("merges.txt:3", "not two tokens"));
  folder.write("config.json", R"({"model_type": "phi"})");
  EXPECT_THAT(loading(folder), refuses("\"phi\"", "tokenizer_class"));
  folder.write("tokenizer_config.json", R"({"eos_token": 2})");
  EXPECT_THAT(loading(folder), refuses("tokenizer_config.json", "\"eos_token\" holds 2"));
  folder.write("tokenizer.json", golden_pipeline("gpt2").dump().substr(0, 4000));
  EXPECT_THAT(loading(folder), refuses("tokenizer.json", "whole and valid JSON"));
  folder.write("tokenizer.json", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(loading(folder), refuses("git lfs pull"));
}

TEST(TokenizerErrors, RefusesTextThatIsNotUtf8) {
  const Tokenizer tokenizer = load_tokenizer_json(golden_pipeline("gpt2"));
  EXPECT_THAT([&] { return tokenizer.encode("caf\xe9 noir", Specials::with); }, refuses("not UTF-8", "\\xe9 noir"));
}

/// Whether a folder with just this file is refused. Any exception but an InputError fails the test.
bool is_refused(std::string_view name, std::string_view content) {
  const TempFolder folder;
  // Not write_file, which would wait for the disk thousands of times.
  std::ofstream(folder / name, std::ios::binary) << content;
  try {
    const Tokenizer tokenizer = Tokenizer::load(folder.path());
    const auto ids = tokenizer.encode(" The wheel<s> é 語 12", Specials::with);
    EXPECT_NO_THROW(std::ignore = Json(tokenizer.decode(ids, Specials::with)).dump());
    return false;
  } catch (const InputError&) {
    return true;
  }
}

TEST(TokenizerErrors, AnyValueInAnyPlaceIsReadOrRefused) {
  const Json values = Json::parse(R"([null, -1, 1e30, "", "[\\", [], {}])");
  int refused = 0;
  for (const std::string name : {"llama3", "llama2", "metaspace first", "affixes"}) {
    Json file = golden_pipeline(name);
    file["model"]["vocab"] = {{"e", 0}, {"h", 1}, {"he", 2}};
    file["model"]["merges"] = Json::array();
    const Json leaves = file.flatten();
    for (const auto& [leaf, unused] : leaves.items()) {
      const Json::json_pointer pointer(leaf);
      for (size_t i = 0; i < 2 * values.size(); ++i) {
        Json damaged = file;
        damaged[i % 2 == 0 ? pointer : pointer.parent_pointer()] = values[i / 2];
        refused += is_refused("tokenizer.json", damaged.dump()) ? 1 : 0;
      }
    }
  }
  EXPECT_GT(refused, 500);
}

TEST(TokenizerErrors, ADamagedSentencePieceModelIsReadOrRefused) {
  const std::string model = read_file(golden_path("tokens/tokenizer.model"));
  const RandomKey key(0);
  int refused = 0;
  for (uint64_t i = 0; i < 200; ++i) {
    std::string damaged = model;
    damaged[key.with("place").bits(i) % model.size()] = static_cast<char>(key.with("byte").bits(i));
    refused += is_refused("tokenizer.model", damaged) ? 1 : 0;
  }
  EXPECT_GT(refused, 50);
}

}  // namespace
}  // namespace burnish::testing
