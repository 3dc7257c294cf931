// Runs under a budget: what is chosen, what is refused, and what happens when memory runs out all the same.

#include <set>
#include <sstream>

#include "cli/support/online_job.h"

namespace burnish::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

const Words two_steps = {"--max_steps", "2", "--logging_steps", "1", "--save_strategy", "no", "--overwrite_output_dir"};
const Words sgd_steps = two_steps + Words{"--optim", "sgd", "--learning_rate", "0.1"};
const Words sim = {"--device", "sim"};
const Words resident = sim + Words{"--offload_params", "false", "--offload_optimizer", "false"};

Words bytes(const std::string& option, double count) { return {"--" + option, std::to_string(std::llround(count))}; }

/// What the fullest rank's device is planned to hold.
double planned(const Words& command) {
  double most = 0;
  for (const Json plan = run_ok(command + Words{"--json"}).lines().at(0); const Json& rank : plan["ranks"]) {
    most = std::max(most, rank["device_bytes"].get<double>());
  }
  return most;
}

struct Fit : SftJobs {
  /// Many short rows, so that a step can be cut finely.
  Words rows = {"--dataset_name", folder.write("rows.jsonl", random_completions(16)), "--batch_size", "8"};
};

TEST_F(Fit, WhatIsNotGivenIsChosenToFitAndNothingRunsOutUnannounced) {
  std::set<std::string> layouts;
  for (const Words& model : {tiny("llama2"), tiny("gpt2") + Words{"--gradient_checkpointing", "false"},
                             tiny("mixtral") + Words{"--use_peft", "--load_in_4bit"}}) {
    const Words job = model + rows + two_steps + sim + Words{"--val_size", "1"};
    double budget = 1.1 * planned(Words{"plan", "sft"} + job);
    for (Outcome outcome; (outcome = attempt(job + bytes("device_memory", budget))).status != 2;) {
      budget *= 0.8;
      ASSERT_EQ(outcome.status, 0) << outcome.err;
      EXPECT_THAT(outcome.err, Not(HasSubstr("ran out of memory")));
      const size_t start = outcome.err.find("Layout: ");
      layouts.insert(outcome.err.substr(start, outcome.err.find('\n', start) - start));
    }
  }
  EXPECT_THAT(layouts,
              ::testing::IsSupersetOf({"Layout: 1 rank on sim.", "Layout: 1 rank on sim, optimizer on the host."}));
}

TEST_F(Fit, AThirdOfWhatTheDefaultLayoutTakesGivesTheSameResult) {
  const Words job =
      tiny("llama3") + two_steps + Words{"--dataset_name",  folder.write("many.jsonl", random_completions(64)),
                                         "--batch_size",    "32",
                                         "--adam_epsilon",  "1e-3",
                                         "--learning_rate", "0.01"};
  // Two ranks each have a process of their own, whose peak is this job's.
  const Outcome roomy =
      run_ok(Words{"sft", "--output_dir", folder / "roomy", "--num_processes", "2", "--json"} + job + sim);
  const double taken = roomy.lines().at(0)["peak_memory"][0]["device_bytes"];
  const Path tight = train("tight", job + sim + bytes("device_memory", taken / 3));
  EXPECT_THAT(last.err, Not(HasSubstr("ran out of memory")));
  EXPECT_TRUE(same_run(tight, train("baseline", job), 2e-4));
}

TEST_F(Fit, WhatCannotFitIsRefusedBeforeAnyWeightIsRead) {
  const Words job = tiny("llama2") + resident;
  EXPECT_TRUE(failed(attempt(job + Words{"--device_memory", "100KB"}), 2,
                     {"does not fit", "device_memory gives a rank 97.7 KiB"}));
  EXPECT_FALSE(exists(folder / "out"));
  EXPECT_TRUE(failed(attempt(job + Words{"--device_memory", "lots"}), 2, {"40GiB"}));
  EXPECT_TRUE(failed(attempt(tiny("llama2") + Words{"--host_memory", "10k"}), 2, {"host_memory"}));
}

TEST_F(Fit, EachPieceOfAdviceRuns) {
  const Words job = tiny("llama2") + rows + two_steps + resident + Words{"--gradient_checkpointing", "false"};
  const Words tight =
      job + bytes("device_memory", 0.8 * planned(Words{"plan", "sft", "--micro_batch_tokens", "1"} + job));
  const Json plan = run_ok(Words{"plan", "sft", "--json"} + tight).lines().at(0);
  ASSERT_EQ(plan["fits"], false);
  std::set<bool> kinds;
  for (const std::string line : plan["advice"]) {
    if (!line.starts_with("--")) continue;
    EXPECT_TRUE(failed(attempt(tight), 2, {line}));
    std::istringstream options(line.substr(0, line.find(" (")));
    const Outcome outcome = attempt(tight + Words(std::istream_iterator<std::string>(options), {}));
    EXPECT_EQ(outcome.status, 0) << line << outcome.err;
    kinds.insert(line.ends_with("(changes the result)"));
  }
  EXPECT_EQ(kinds.size(), 2);
}

TEST_F(Fit, AStepThatRunsOutRunsAgainWithTheSameResult) {
  const Words job = tiny("mixtral") + rows + sgd_steps + Words{"--val_size", "4"};
  const Path baseline = train("baseline", job);
  const std::vector<Words> layouts = {{},
                                      {"--num_processes", "2", "--batch_size", "4", "--zero_stage", "3"},
                                      {"--num_processes", "4", "--batch_size", "4", "--zero_stage", "2",
                                       "--pipeline_stages", "2", "--offload_optimizer"}};
  for (const Words& layout : layouts) {
    const Words words = job + resident + layout;
    const double least = planned(Words{"plan", "sft", "--gradient_checkpointing", "--micro_batch_tokens", "1"} + words);
    const Path output = train("short", words + bytes("sim_memory", 1.15 * least));
    EXPECT_THAT(last.err, HasSubstr("ran out of memory, so the step runs again"));
    EXPECT_TRUE(same_run(output, baseline, 1e-5)) << last.err;
  }
}

TEST_F(Fit, WhenNothingSmallerIsLeftAllRanksStop) {
  const Words job = tiny("llama2") + sgd_steps + resident + Words{"--num_processes", "2", "--zero_stage", "3"};
  const double least = planned(Words{"plan", "sft", "--gradient_checkpointing", "--micro_batch_tokens", "1"} + job);
  EXPECT_TRUE(failed(attempt(job + bytes("sim_memory", least / 2)), 1, {"even with the smallest micro-batches"}));
}

using FitOnline = OnlineJobs;

TEST_F(FitOnline, ASamplerThatRunsOutDrawsTheSame) {
  const Path base = model("llama3");
  const Words options = resident + Words{"--use_peft", "--batch_size", "32", "--max_steps", "1"};
  const double all = planned(online("plan grpo", base) + options + Words{"--micro_batch_tokens", "1"});
  const Path output = tune("grpo", base, "short", options + bytes("sim_memory", all / 2));
  EXPECT_THAT(last.err, HasSubstr("fewer sequences are sampled at a time"));
  EXPECT_EQ(completions(output), completions(tune("grpo", base, "roomy", options)));
}

}  // namespace
}  // namespace burnish::testing
