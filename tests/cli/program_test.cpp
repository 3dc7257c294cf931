#include "cli/command_table.h"
#include "cli/support/job.h"
#include "compat/settings.h"

namespace burnish::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// Each setting as "name=value|value".
std::vector<std::string> read(const Words& arguments) {
  const PreparedCommand sft(commands()[0]);
  std::vector<std::string> result;
  for (const Setting& setting : read_settings(arguments, sft.table)) {
    std::string text = setting.name + (setting.is_null ? " is null" : "");
    for (const std::string& value : setting.values) text += (&value == setting.values.data() ? "=" : "|") + value;
    result.push_back(text);
  }
  return result;
}

TEST(Settings, FlagsComeInEveryForm) {
  EXPECT_THAT(read({"--a-b=x=y", "--list", "q", "v", "--bare", "--max_steps", "-1", "--no_packing"}),
              ElementsAre("a-b=x=y", "list=q|v", "bare", "max_steps=-1", "packing=false"));
  EXPECT_THAT([] { read({"job.yaml", "max_steps=3"}); }, refuses("\"max_steps=3\"", "--name value"));
}

TEST(Settings, AFileReadsAlikeHoweverItWasSavedAndComesBeforeFlags) {
  const TempFolder folder;
  const std::string clean =
      "# a job\nlearning_rate: 1e-5\ntargets: [q, v]\nmax_length: null\nkwargs:\n  min_lr: 1e-6\n";
  std::string windows = "\xef\xbb\xbf---\r\n";
  std::string utf16 = "\xff\xfe";
  for (const char letter : clean) {
    windows += letter == '\n' ? "  \r\n" : std::string(1, letter);
    utf16 += {letter, '\0'};
  }
  for (const std::string& content : {clean, windows, utf16}) {
    EXPECT_THAT(
        read({"--seed", "1", "--config", folder.write("job.yaml", content)}),
        ElementsAre("learning_rate=1e-5", "targets=q|v", "max_length is null", R"(kwargs={"min_lr":1e-06})", "seed=1"));
  }
}

TEST(Settings, AFaultInAFileNamesItsLine) {
  const TempFolder folder;
  const auto with = [&](const std::string& content) { return run({"sft", folder.write("job.yaml", content)}); };
  EXPECT_TRUE(failed(with("seed: 1\nlerning_rate: 1\n"), 2, {"job.yaml:2", "Did you mean learning_rate?"}));
  EXPECT_TRUE(failed(with("seed: 1\n\nseed: 2\n"), 2, {"job.yaml:3", "set again"}));
  EXPECT_TRUE(failed(with("seed: 1\npreview_prompt: a: b\n"), 2, {"job.yaml:2", "not valid YAML"}));
  EXPECT_TRUE(failed(with("seed: 1\nmax_steps:\u00a02\npacking: true\n"), 2, {"no-break spaces"}));
  EXPECT_TRUE(failed(with("- seed\n"), 2, {"mapping"}));
  EXPECT_TRUE(failed(with("lr_scheduler_kwargs: &a {b: *a}\n"), 2, {"job.yaml:1", "too large"}));
}

TEST(Program, HelpsAndSuggests) {
  EXPECT_THAT(run_ok({"--help"}).out, HasSubstr("inspect METHOD"));
  EXPECT_THAT(run_ok({"sft", "--help"}).out, HasSubstr("--lora_r [16]"));
  EXPECT_THAT(run_ok({"--version"}).out, ::testing::StartsWith("burnish 0."));
  EXPECT_TRUE(failed(run({"genrate"}), 2, {"Did you mean generate?"}));
  EXPECT_TRUE(failed(run({"sft"}), 2, {"--model_name_or_path"}));
  EXPECT_TRUE(failed(run({}), 2, {"usage:"}));
}

TEST(Program, TheOptionsReferenceIsCurrent) {
  EXPECT_TRUE(run_ok({"--options-reference"}).out == read_file(source_path("docs/options.md"))) << "run ./dev docs";
}

TEST(Inspect, NeedsOnlyATokenizerAndMarksTheTargets) {
  const TempFolder folder;
  const Words job = {
      "inspect",
      "sft",
      "--model_name_or_path",
      golden_path("models/tokenizer"),
      "--assistant_only_loss",
      "--dataset_name",
      folder.write("chats.jsonl",
                   R"({"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]})")};
  EXPECT_THAT(run_ok(job).out, HasSubstr("<|user|>a<|end|>\n<|assistant|>⟦b<|end|>⟧\n"));
  EXPECT_THAT(run_ok(job + Words{"--json"}).lines(),
              ElementsAre(Json({{"input_ids", {3, 6, 5, 48, 4, 7, 5, 48}}, {"loss_mask", {0, 0, 0, 0, 0, 1, 1, 0}}})));
}

TEST(Examples, TheirOptionsAndRowsAreValid) {
  const Outcome outcome = run_ok({"inspect", "sft", source_path("examples/sft.yaml"), "--json", "--model_name_or_path",
                                  golden_path("models/tokenizer"), "--dataset_name", source_path("examples/lighthouse"),
                                  "--chat_template_path", golden_path("models/tokenizer")});
  EXPECT_GT(outcome.lines().size(), 50);
  EXPECT_THAT(outcome.err, ::testing::Not(HasSubstr("Dropped")));
}

}  // namespace
}  // namespace burnish::testing
