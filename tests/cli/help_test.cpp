#include "cli/help.h"

#include <sstream>

#include "cli/support/job.h"

namespace burnish::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

Words split(const std::string& text, char separator) {
  std::istringstream stream(text);
  Words parts;
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

std::string help(const std::string& line) { return run_ok(split(line, ' ')).out; }

void expect_one_screen(const std::string& text) {
  const Words lines = split(text, '\n');
  EXPECT_LE(lines.size(), 36) << text;
  for (const std::string& line : lines) EXPECT_LE(line.size(), 100) << line;
}

TEST(Help, ListsEveryCommandOnOneScreen) {
  const std::string text = help("--help");
  expect_one_screen(text);
  for (const CommandEntry& entry : commands()) EXPECT_THAT(text, HasSubstr("\n  " + split(entry.name, ' ')[0] + " "));
  EXPECT_THAT(text, AllOf(HasSubstr("\nTrain\n  sft "), Not(HasSubstr("burnish merge"))));
  EXPECT_THAT(help("--help all"), HasSubstr("burnish merge --adapter_name_or_path"));
}

TEST(Help, OfEachCommandFitsOneScreenAndAllHasEveryOption) {
  for (const CommandEntry& entry : commands()) {
    const std::string brief = help(entry.name + " --help");
    const std::string all = help(entry.name + " --help all");
    expect_one_screen(brief);
    EXPECT_THAT(brief, HasSubstr("example: burnish " + entry.name));
    const PreparedCommand prepared(entry);
    for (const std::string& name : usual_options(entry)) EXPECT_THAT(brief, HasSubstr("\n  --" + name)) << entry.name;
    for (const Option& option : prepared.table.options())
      EXPECT_NE(all.find(" --" + option.name), std::string::npos) << entry.name << " " << option.name;
  }
}

TEST(Help, ExplainsOneGroupOrOption) {
  EXPECT_THAT(help("dpo --help"), AllOf(HasSubstr("--beta [0.1]"), HasSubstr("lora,"), Not(HasSubstr("adam_beta1"))));
  EXPECT_THAT(help("dpo --help LoRA"), AllOf(HasSubstr("--use_rslora"), Not(HasSubstr("--beta"))));
  EXPECT_THAT(help("sft --help lora_rank"), AllOf(HasSubstr("--lora_r [16]"), Not(HasSubstr("--lora_alpha"))));
  EXPECT_THAT(help("sft --help tf32"), HasSubstr("no effect"));
  EXPECT_THAT(help("sft --help optim_args"), HasSubstr("Refused"));
  EXPECT_TRUE(failed(run({"sft", "--help", "optimiser"}), 2, {"Did you mean optimizer?"}));
}

TEST(Help, IsAskedForInManyWays) {
  for (const char* line : {"help sft", "--help sft", "sft -h", "sft job.yaml --seed 1 --help", "sft --help job.yaml"})
    EXPECT_EQ(help(line), help("sft --help")) << line;
  for (const char* line : {"help sft seed", "sft --help=seed", "sft --help --seed"})
    EXPECT_EQ(help(line), help("sft --help seed")) << line;
  for (const char* line : {"plan --help", "help plan"}) EXPECT_EQ(help(line), help("plan sft --help")) << line;
}

/// What Tab offers at the end of a line.
Words offers(const std::string& line) {
  Words words;
  for (const std::string& offer : split(run_ok(split("--complete " + line + " ", ' ')).out, '\n')) {
    if (!offer.empty()) words.push_back(offer.substr(0, offer.find('\t')));
  }
  return words;
}

TEST(Completion, OffersEveryCommandAndItsOptions) {
  for (const CommandEntry& entry : commands()) {
    std::string line;
    for (const std::string& word : split(entry.name, ' ')) {
      EXPECT_THAT(offers(line), Contains(word));
      line += word + " ";
    }
    const Words flags = offers(line + "--");
    const PreparedCommand prepared(entry);
    for (const Option& option : prepared.table.options())
      EXPECT_EQ(std::ranges::count(flags, "--" + option.name), option.effect == Option::Effect::honoured ? 1 : 0);
  }
  EXPECT_THAT(offers("plan r"), ElementsAre("reward", "rloo"));
  EXPECT_THAT(offers("completion "), ElementsAre("bash", "fish", "zsh"));
  EXPECT_THAT(offers("nonsense "), IsEmpty());
}

TEST(Completion, OffersWhatAnOptionTakes) {
  EXPECT_THAT(offers("sft --dtype f"), ElementsAre("float16", "float32"));
  EXPECT_THAT(offers("sft --dtype=b"), ElementsAre("--dtype=bfloat16"));
  EXPECT_THAT(offers("sft --use-peft f"), ElementsAre("false"));
  EXPECT_THAT(offers("sft --help opt"), ElementsAre("optim", "optimizer"));
  EXPECT_THAT(offers("sft --max_steps "), IsEmpty());
  for (const char* line :
       {"sft ", "sft --config ", "sft --output_dir ", "sft --output_dir=o", "sft --dataset_name a b"})
    EXPECT_THAT(offers(line), ElementsAre(":files")) << line;
  for (const char* line : {"sft --use_peft ", "sft --dtype auto ", "sft --dtype=auto ", "sft --unknown "})
    EXPECT_THAT(offers(line), Contains("--lora_r")) << line;
  EXPECT_TRUE(failed(run({"completion", "csh"}), 2, {"bash, zsh, fish"}));
}

}  // namespace
}  // namespace burnish::testing
