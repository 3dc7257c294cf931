#include "text/tokenizer_config.h"

#include <filesystem>

#include "tokenizer_support.h"

namespace burnish::testing {
namespace {

namespace fs = std::filesystem;

TEST(ReadSpecialTokens, FillsInTheDefaultsOfTheClassButNotOverNull) {
  const TempFolder folder;
  write_golden_folder(folder, "qwen2");
  folder.write("config.json", R"({"model_type": "qwen2", "bos_token_id": 1, "eos_token_id": 2})");
  EXPECT_EQ(read_special_tokens(folder.path()),
            (SpecialTokens{{"eos_token", "<|end|>"}, {"pad_token", "<|endoftext|>"}}));
}

TEST(ReadSpecialTokens, PrefersTheOlderMapUnlessTheConfigListsAddedTokens) {
  const TempFolder folder;
  folder.write("special_tokens_map.json", R"({"eos_token": {"content": "<map>"}})");
  folder.write("tokenizer_config.json", R"({"eos_token": "<config>", "image_token": "<i>", "add_bos_token": true})");
  EXPECT_EQ(read_special_tokens(folder.path()), (SpecialTokens{{"eos_token", "<map>"}, {"image_token", "<i>"}}));
  folder.write("tokenizer_config.json", R"({"eos_token": "<config>", "added_tokens_decoder": {}})");
  EXPECT_EQ(read_special_tokens(folder.path()), (SpecialTokens{{"eos_token", "<config>"}}));
}

TEST(ReadSpecialTokens, FallsBackOnTheIdsOfTheModel) {
  const TempFolder folder;
  folder.write("tokenizer.json", golden_pipeline("gpt2").dump());
  // This vocabulary lacks GPT-2's default, "<|endoftext|>".
  folder.write("config.json", R"({"model_type": "gpt2", "bos_token_id": 1, "eos_token_id": [2, 0]})");
  EXPECT_EQ(read_special_tokens(folder.path()), (SpecialTokens{{"bos_token", "<s>"}, {"eos_token", "</s>"}}));
}

TEST(SaveTokenizer, StatesWhatTheModelConfigImplied) {
  const TempFolder from;
  const TempFolder to;
  from.write("tokenizer.json", golden_pipeline("smollm2").dump());
  from.write("config.json", R"({"model_type": "llama", "eos_token_id": 2})");
  save_tokenizer(from.path(), to / "new", {});
  const Json config = read_json_object(to / "new/tokenizer_config.json");
  EXPECT_EQ(config.at("eos_token"), "</s>");
  EXPECT_EQ(config.at("tokenizer_class"), "PreTrainedTokenizerFast");
  EXPECT_EQ(read_file(to / "new/tokenizer.json"), read_file(from / "tokenizer.json"));
}

TEST(SaveTokenizer, KeepsTheIdsOfEveryFormat) {
  const Json cases = golden_tokens("folders.json");
  for (const auto& [name, unused] : cases.items()) {
    const TempFolder from;
    const TempFolder to;
    write_golden_folder(from, name);
    save_tokenizer(from.path(), to.path(), {.special_tokens = {{"eos_token", "<unk>"}}});
    const std::string text = "the wheels<|end|> <mask></s> <|endoftext|>";
    EXPECT_EQ(Tokenizer::load(to.path()).encode(text, Specials::without),
              Tokenizer::load(from.path()).encode(text, Specials::without))
        << name;
    EXPECT_EQ(read_special_tokens(to.path()).at("eos_token"), "<unk>") << name;
  }
}

TEST(SaveTokenizer, CopiesTheContentOfLinksAndDropsStaleFiles) {
  const TempFolder cache;
  const TempFolder to;
  const Path blob = cache.write("blobs/0a", read_file(golden_path("tokens/tokenizer.model")));
  cache.write("snapshot/additional_chat_templates/tool_use.jinja", "tools");
  fs::create_symlink(blob, cache / "snapshot/tokenizer.model");
  to.write("tokenizer.json", "of another model");
  to.write("notes.txt", "kept");
  save_tokenizer(cache / "snapshot", to.path(), {});
  EXPECT_FALSE(fs::is_symlink(to / "tokenizer.model"));
  EXPECT_EQ(read_file(to / "tokenizer.model"), read_file(blob));
  EXPECT_EQ(read_file(to / "additional_chat_templates/tool_use.jinja"), "tools");
  EXPECT_FALSE(fs::exists(to / "tokenizer.json"));
  EXPECT_TRUE(fs::exists(to / "notes.txt"));
}

TEST(SaveTokenizer, KeepsTheTemplateOfAProcessorUnlessItIsChanged) {
  const TempFolder from;
  const TempFolder to;
  from.write("tokenizer.json", golden_pipeline("gpt2").dump());
  from.write("chat_template.json", R"({"chat_template": "processor"})");
  save_tokenizer(from.path(), to.path(), {});
  EXPECT_EQ(read_file(to / "chat_template.json"), read_file(from / "chat_template.json"));
  save_tokenizer(from.path(), to.path(), {.chat_template = "new"});
  EXPECT_FALSE(fs::exists(to / "chat_template.json"));
}

TEST(SaveTokenizer, LeavesHiddenFilesAmongTheTemplatesBehind) {
  const TempFolder from;
  const TempFolder to;
  from.write("tokenizer.json", golden_pipeline("gpt2").dump());
  from.write("additional_chat_templates/._tool_use.jinja", "Mac OS X \xb0\xff");
  save_tokenizer(from.path(), to.path(), {});
  EXPECT_FALSE(fs::exists(to / "additional_chat_templates"));
}

TEST(SaveTokenizer, AChangedTemplateBeatsAllOthersEvenInPlace) {
  const TempFolder folder;
  folder.write("tokenizer.json", golden_pipeline("gpt2").dump());
  folder.write("tokenizer_config.json", R"({"chat_template": "old", "model_max_length": 64})");
  folder.write("additional_chat_templates/tool_use.jinja", "old");
  save_tokenizer(folder.path(), folder.path(), {.chat_template = "new"});
  EXPECT_EQ(read_file(folder / "chat_template.jinja"), "new");
  EXPECT_FALSE(fs::exists(folder / "additional_chat_templates/tool_use.jinja"));
  const Json config = read_json_object(folder / "tokenizer_config.json");
  EXPECT_FALSE(config.contains("chat_template"));
  EXPECT_EQ(config.at("model_max_length"), 64);
  EXPECT_TRUE(Tokenizer::load(folder.path()).id_of("<|end|>"));
}

}  // namespace
}  // namespace burnish::testing
