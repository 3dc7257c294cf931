// The recipes of examples/, word for word, on tiny models.

#include <sstream>

#include "cli/job.h"

namespace burnish::testing {
namespace {

/// The arguments of the command in a recipe's README, with these words replaced.
Words command_of(const Path& recipe, const std::map<std::string, std::string>& replacements) {
  const std::string text = read_file(recipe / "README.md");
  const size_t start = text.find("```\nburnish ") + 12;
  std::istringstream command(text.substr(start, text.find("```", start) - start));
  Words words;
  for (std::string word; command >> word;) {
    if (word != "\\") words.push_back(replacements.contains(word) ? replacements.at(word) : word);
  }
  return words;
}

/// Eleven chats, one of them longer than the default max_length.
std::string chats() {
  std::string lines;
  for (int i = 0; i < 11; ++i) {
    const Json messages = {
        {{"role", "user"}, {"content", "count to " + std::to_string(i)}},
        {{"role", "assistant"}, {"content", std::string(i == 4 ? 1100 : 3 * i + 1, static_cast<char>('a' + i))}}};
    lines += Json({{"messages", messages}}).dump() + "\n";
  }
  return lines;
}

class MixtralQLora : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Scenario, MixtralQLora, ::testing::Values("cpu", "sim"),
                         [](const auto& test) { return test.param; });

TEST_P(MixtralQLora, EqualsOneRank) {
  const TempFolder folder;
  const Path recipe = source_path("examples/mixtral-qlora");
  const Path model = changed_model("mixtral", Json::object(), folder / "model");
  std::filesystem::copy(golden_path("models/tokenizer"), model);
  const Path rows = folder.write("chats.jsonl", chats());
  const auto job = [&](const std::string& config, const std::string& output) {
    return command_of(recipe,
                      {{"multi_gpu.yaml", recipe / config}, {"DIR", model}, {"CHATS", rows}, {"out", folder / output}});
  };
  EXPECT_TRUE(failed(run(job("multi_gpu.yaml", "refused")), 2, {"GPU", "--device"}));

  run_ok(job("multi_gpu.yaml", "one") + Words{"--device", "cpu", "--num_processes", "1", "--batch_size", "8"});
  const Words device = {"--device", GetParam()};
  const std::map<std::string, Words> forms = {
      {"replicated", job("multi_gpu.yaml", "replicated")},
      {"8-bit", job("multi_gpu.yaml", "8-bit") + Words{"--optim", "paged_adamw_8bit"}},
      {"sharded", job("fsdp.yaml", "sharded")}};
  for (const auto& [name, words] : forms) {
    const Outcome outcome = run_ok(words + device);
    EXPECT_THAT(outcome.err, ::testing::HasSubstr("Layout: 4 ranks on " + GetParam() +
                                                  (name == "sharded" ? ", ZeRO stage 3, weights on the host" : "")));
    // The files ask for bf16, so weights may differ by its last place. These adapters are too small for 8-bit state.
    EXPECT_TRUE(same_run(folder / name, folder / "one", 0x1p-7)) << name;
    EXPECT_NEAR(logged(folder / name).back()["loss"], logged(folder / "one").back()["loss"], 1e-4) << name;
  }
}

}  // namespace
}  // namespace burnish::testing
