#include "preference_fixture.h"

namespace burnish {
namespace {

using testing::chat_line;
using ::testing::ElementsAre;

/// Published tokenizers and templates. Ċ is the byte-level spelling of a line break.
class SampleRows : public testing::RowsTest {
 protected:
  void SetUp() override {
    if (!testing::samples_folder()) GTEST_SKIP() << "The public sample files are not here.";
  }

  void use(const std::string& tokenizer, const std::string& chat_template = "") {
    real_tokenizer = *testing::samples_folder() / "tokenizers" / tokenizer;
    if (!chat_template.empty()) format.chat_template_path = *testing::samples_folder() / "templates" / chat_template;
  }

  std::vector<std::string> show_pairs(std::string_view lines) {
    const PreferenceDataOptions pairs{.splits = {.dataset_name = {folder.write("pairs.jsonl", lines)}}};
    return show(load_preference_data(pairs, formatter(), {0, Need::training}).train);
  }
};

TEST_F(SampleRows, AMistralChatWhoseTemplateWritesBosHasOneBos) {
  use("mistral-32000");
  EXPECT_THAT(show(chat_line({"Hi", "Hello"})),
              ElementsAre(::testing::AllOf(::testing::StartsWith("<s>[▁[INST]"), ::testing::EndsWith("Hello</s>]"))));
}

TEST_F(SampleRows, Llama2TargetsAfterAPromptEndingInASpaceStartAtTheFirstTokenThatDiffers) {
  use("llama2");
  EXPECT_THAT(show(R"({"prompt": "It is ", "completion": "46"} {"prompt": "It is ", "completion": "$46"})"),
              ElementsAre("<s>▁It▁is▁[46</s>]", "<s>▁It▁is[▁$46</s>]"));
}

TEST_F(SampleRows, Llama2TargetsOfAPairStartAtOnePlace) {
  use("llama2");
  EXPECT_THAT(show_pairs(testing::pair_line("It is ", "46", "$46")),
              ElementsAre("<s>▁It▁is[▁46</s>]|<s>▁It▁is[▁$46</s>]"));
}

TEST_F(SampleRows, AnImplicitPromptEndsBetweenCharacters) {
  use("llama2");
  // The first of the two bytes of "é" and "è" is the same.
  EXPECT_THAT(show_pairs(testing::pair_line(nullptr, "It is é", "It is è") + testing::pair_line(nullptr, "1é", "1é2")),
              ElementsAre("<s>▁It▁is[▁é</s>]|<s>▁It▁is[▁è</s>]", "<s>▁1[é</s>]|<s>▁1[é2</s>]"));
}

TEST_F(SampleRows, Qwen3TargetsAreBothTurnsEachWithItsThought) {
  use("qwen3", "qwen3.jinja");
  set("assistant_only_loss", "true");
  EXPECT_THAT(show(chat_line({"a", "<think>\nb\n</think>\n\nc", "d", "<think>\ne\n</think>\n\nf"})),
              ElementsAre("<|im_start|>userĊa<|im_end|>Ċ<|im_start|>assistantĊ[<think>ĊbĊ</think>ĊĊc<|im_end|>]Ċ|"
                          "<|im_start|>userĊa<|im_end|>Ċ<|im_start|>assistantĊc<|im_end|>Ċ"
                          "<|im_start|>userĊd<|im_end|>Ċ<|im_start|>assistantĊ[<think>ĊeĊ</think>ĊĊf<|im_end|>]Ċ"));
}

TEST_F(SampleRows, ABaseModelOnAChatTemplateStopsAtItsEndOfTurn) {
  use("qwen2.5", "qwen2_5.jinja");
  set("eos_token", "<|endoftext|>");
  const Formatter qwen = formatter();
  EXPECT_THAT(qwen.stop_tokens(),
              ElementsAre(qwen.tokenizer().id_of("<|endoftext|>"), qwen.tokenizer().id_of("<|im_end|>")));
}

}  // namespace
}  // namespace burnish
