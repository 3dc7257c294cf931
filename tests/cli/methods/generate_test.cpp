#include "cli/support/preference_job.h"

namespace burnish::testing {
namespace {

struct Generating : PreferenceJobs {
  [[nodiscard]] std::vector<Json> generate(const Path& start, const Words& options) const {
    return run_ok(Words{"generate", "--json", "--model_name_or_path", start, "--dataset_name", rows, "--max_new_tokens",
                        "70", "--temperature", "1"} +
                  options)
        .lines();
  }
};

TEST_F(Generating, IsTheSameOnAnyLayout) {
  const std::vector<Words> layouts = {
      {"--num_processes", "3", "--zero_stage", "3", "--ds3_gather_for_generation", "false"},
      {"--num_processes", "2", "--device_map", "auto", "--kv_cache_memory", "1"},
      {"--num_processes", "4", "--pipeline_stages", "2", "--zero_stage", "3", "--device", "sim", "--offload_params"}};
  for (const std::string family : {"mixtral", "bart"}) {
    const Path start = adapter(family);
    const Words job = {"--load_in_4bit", "--min_new_tokens", "50", "--top_p", "0.9"};
    const std::vector<Json> alone = generate(start, job);
    ASSERT_EQ(alone.size(), 10);
    for (const Words& layout : layouts) EXPECT_EQ(generate(start, job + layout), alone) << family << layout[2];
  }
}

TEST_F(Generating, IsTheSameWhereExpertsAreDivided) {
  const std::vector<Words> layouts = {
      {"--num_processes", "3", "--expert_parallel_size", "3", "--kv_cache_memory", "1"},
      {"--num_processes", "4", "--expert_parallel_size", "2", "--zero_stage", "3", "--ds3_gather_for_generation",
       "false"},
      {"--num_processes", "4", "--expert_parallel_size", "2", "--pipeline_stages", "2", "--device", "sim"}};
  for (const std::string family : {"mixtral", "gpt_oss"}) {
    const Path start = adapter(family);
    const Words job = {"--load_in_4bit", "--use_bnb_nested_quant", "--max_new_tokens", "20"};
    const std::vector<Json> alone = generate(start, job);
    for (const Words& layout : layouts) EXPECT_EQ(generate(start, job + layout), alone) << family << layout[4];
  }
}

TEST_F(Generating, StopsWithTheTokenThatCompletesAString) {
  const Path start = model("llama2");
  const std::vector<Json> free = generate(start, {"--min_new_tokens", "70"});
  const auto longest =
      std::ranges::max(free, {}, [](const Json& line) { return line["completion"].get<std::string>().size(); });
  const std::string text = longest["completion"];
  const std::string stop = text.substr(20, 2);
  const std::vector<Json> stopped = generate(start, {"--min_new_tokens", "70", "--stop_strings", "never, said", stop});
  const size_t row = std::ranges::find(free, longest) - free.begin();
  EXPECT_EQ(stopped[row]["completion"], text.substr(0, text.find(stop) + 2));
}

}  // namespace
}  // namespace burnish::testing
