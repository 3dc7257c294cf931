#include "tiny_model.h"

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

TEST_F(SampleRows, Qwen3TargetsAreBothTurnsAndOnlyTheLastKeepsItsThinking) {
  use("qwen3", "qwen3.jinja");
  set("assistant_only_loss", "true");
  EXPECT_THAT(show(chat_line({"a", "<think>\nb\n</think>\n\nc", "d", "<think>\ne\n</think>\n\nf"})),
              ElementsAre("<|im_start|>userĊa<|im_end|>Ċ<|im_start|>assistantĊ[c<|im_end|>]Ċ"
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
