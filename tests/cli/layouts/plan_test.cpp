#include <numeric>

#include "cli/support/online_job.h"

namespace burnish::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

constexpr double gibibyte = 1 << 30;

Json plan_of(const std::string& method, const Words& options) {
  return run_ok(Words{"plan", method, "--json"} + options).lines().at(0);
}

double part(const Json& plan, const std::string& name) { return plan["ranks"][0]["parts"][name]; }

struct Plans : ::testing::Test {
  TempFolder folder;
  /// Nothing but a config, of the shape of Llama 2 7B.
  Path model = folder_of({{"model_type", "llama"},
                          {"hidden_size", 4096},
                          {"intermediate_size", 11008},
                          {"num_hidden_layers", 32},
                          {"num_attention_heads", 32},
                          {"vocab_size", 32000},
                          {"max_position_embeddings", 4096}});
  Words job = {"--model_name_or_path", model, "--gpu", "A100-80GB"};
  static constexpr double weights = 6'738'415'616;

  Path folder_of(const Json& config) const { return folder.write("model/config.json", config.dump()).parent_path(); }
};

TEST_F(Plans, CountTheBytesOfAModelThatIsNotHere) {
  const Words eight = job + Words{"--num_processes", "8"};
  const Json whole =
      plan_of("sft", eight + Words{"--zero_stage", "0", "--offload_optimizer", "false", "--offload_params", "false"});
  EXPECT_EQ(part(whole, "weights"), 2 * weights);
  EXPECT_EQ(part(whole, "gradients"), 4 * weights);
  EXPECT_EQ(part(whole, "optimizer"), 12 * weights);
  EXPECT_EQ(whole["fits"], false);
  EXPECT_THAT(whole["advice"], Contains("--zero_stage auto (the same result)"));

  const Json sharded = plan_of("sft", eight + Words{"--zero_stage", "3"});
  EXPECT_EQ(sharded["fits"], true);
  ASSERT_EQ(sharded["ranks"].size(), 8);
  EXPECT_NEAR(part(sharded, "optimizer") / (12 * weights), 1.0 / 8, 1e-3);
  const Json& parts = sharded["ranks"][7]["parts"];
  EXPECT_EQ(sharded["ranks"][7]["device_bytes"],
            std::accumulate(parts.begin(), parts.end(), 0.0, [](double sum, double bytes) { return sum + bytes; }));
}

TEST_F(Plans, ActivationsGoToTheHostWhenNothingElseFits) {
  const Words long_rows =
      job + Words{"--use_peft", "--max_length", "131072", "--batch_size", "1", "--host_memory", "256GiB"};
  const Json roomy = plan_of("sft", long_rows + Words{"--device_memory", "160GiB"});
  EXPECT_EQ(roomy["layout"]["activation_offloading"], false);
  const Words tight = long_rows + Words{"--device_memory", "48GiB"};
  EXPECT_EQ(plan_of("sft", tight)["fits"], true);
  EXPECT_EQ(plan_of("sft", tight)["layout"]["activation_offloading"], true);
  EXPECT_THAT(plan_of("sft", tight + Words{"--activation_offloading", "false"})["advice"],
              Contains("--activation_offloading auto (the same result)"));
}

TEST_F(Plans, ALongRowIsDividedWithinAMachine) {
  const Words words = job + Words{"--use_peft", "--max_length", "300000", "--batch_size", "1", "--num_processes", "16"};
  const Json plan = plan_of("sft", words + Words{"--num_machines", "2", "--interconnect", "10Gb/s"});
  EXPECT_EQ(plan["fits"], true);
  EXPECT_THAT(plan["layout"]["context_parallel_size"].get<int>(), ::testing::AnyOf(4, 8));
  const auto seconds_at = [&](const char* speed) {
    const Words across = {"--num_machines", "2", "--context_parallel_size", "16", "--interconnect", speed};
    return plan_of("sft", words + across)["step_seconds"].get<double>();
  };
  EXPECT_GT(seconds_at("10Gb/s"), 2 * seconds_at("3.2Tbps"));
  EXPECT_EQ(seconds_at("10Gb/s"), seconds_at("1.25GB/s"));
}

TEST_F(Plans, ManyExpertsStayOnTheirRanks) {
  const Path mixture = folder_of({{"model_type", "mixtral"},
                                  {"hidden_size", 4096},
                                  {"intermediate_size", 2048},
                                  {"num_local_experts", 128},
                                  {"num_experts_per_tok", 4},
                                  {"num_hidden_layers", 32},
                                  {"num_attention_heads", 32},
                                  {"num_key_value_heads", 8},
                                  {"vocab_size", 32000}});
  const Words words = {"--model_name_or_path", mixture, "--gpu", "H100", "--num_processes", "8", "--use_peft"};
  const Json plan = plan_of("sft", words);
  EXPECT_GT(plan["layout"]["expert_parallel_size"], 1);
  EXPECT_LT(plan["step_seconds"], plan_of("sft", words + Words{"--expert_parallel_size", "1"})["step_seconds"]);
}

TEST_F(Plans, TimeFollowsTheWorkAndTheHardware) {
  const Words lora = job + Words{"--use_peft", "--max_length", "1024", "--batch_size", "8"};
  const Json plan = plan_of("sft", lora + Words{"--max_steps", "100"});
  const double seconds = plan["step_seconds"];
  // A frozen weight takes four operations for each token, and the GPU does 312 T of them in a second at the most.
  const double floor = 4 * weights * 8 * 1024 / 312e12;
  EXPECT_GT(seconds, floor);
  EXPECT_LT(seconds, 3 * floor);
  EXPECT_NEAR(plan["total_seconds"], 100 * seconds, 1e-6);
  EXPECT_THAT(plan["assumptions"][0].get<std::string>(),
              HasSubstr("an estimate from the published figures of the A100-80GB"));
  EXPECT_TRUE(plan_of("sft", lora)["total_seconds"].is_null());
  EXPECT_LT(plan_of("sft", lora + Words{"--gpu", "H100"})["step_seconds"], seconds);
  EXPECT_GT(plan_of("sft", lora + Words{"--gradient_checkpointing"})["step_seconds"], 1.3 * seconds);
}

TEST_F(Plans, LessMemoryTakesASlowerLayoutAndNeverAnotherResult) {
  double seconds = 0;
  for (const int gibibytes : {160, 80, 24, 8}) {
    const Json plan =
        plan_of("sft", job + Words{"--device_memory", std::to_string(gibibytes) + "GiB", "--host_memory", "256GiB"});
    EXPECT_EQ(plan["fits"], true) << gibibytes;
    EXPECT_LE(plan["ranks"][0]["device_bytes"], gibibytes * gibibyte);
    EXPECT_GE(plan["step_seconds"], std::exchange(seconds, plan["step_seconds"].get<double>()));
    EXPECT_GE(part(plan, "optimizer") + plan["ranks"][0]["host_parts"]["optimizer"].get<double>(), 12 * weights);
  }
  const Outcome text = run_ok(Words{"plan", "sft"} + job + Words{"--device_memory", "24GiB", "--host_memory", "32GiB"});
  EXPECT_THAT(text.out,
              ::testing::AllOf(HasSubstr("It does not fit."), HasSubstr("--use_peft true (changes the result)")));
}

TEST_F(Plans, CoverEveryMethod) {
  for (const std::string method : {"sft", "reward", "dpo", "kto", "ppo", "grpo", "rloo"}) {
    const bool samples = method == "ppo" || method == "grpo" || method == "rloo";
    const Json plan = plan_of(method, job + Words{"--num_processes", "8", "--pipeline_stages", "2"} +
                                          (samples ? Words{"--reward_funcs", "length"} : Words()));
    EXPECT_EQ(plan["fits"], true) << method;
    EXPECT_GT(plan["step_seconds"], 0) << method;
    EXPECT_NE(plan["ranks"][0], plan["ranks"][7]) << method;
  }
}

TEST_F(Plans, CountATeachersWeightsUnlessTheyAreTheStudents) {
  const Words with_teacher = job + Words{"--teacher_model_name_or_path", model};
  const auto held = [&](const std::string& method, const Words& words) {
    return part(plan_of(method, words + Words{"--offload_params", "false"}), "weights");
  };
  const Words grpo = job + Words{"--reward_funcs", "length"};
  EXPECT_EQ(held("distill", with_teacher + Words{"--use_peft"}), held("grpo", grpo + Words{"--use_peft"}));
  EXPECT_GT(held("distill", with_teacher), 1.4 * held("grpo", grpo));
}

TEST_F(Plans, WithoutRowsOrStepsCountOneCheckpoint) {
  EXPECT_THAT(run_ok(Words{"plan", "sft", "--use_peft"} + job).out, ::testing::HasSubstr("and 1 checkpoint of"));
}

TEST_F(Plans, ContradictionsAreRefused) {
  EXPECT_TRUE(failed(run(Words{"plan", "sft", "--device", "cpu"} + job), 2, {"gpu is A100-80GB, but device is cpu"}));
  EXPECT_TRUE(failed(run(Words{"plan", "sft"} + job + Words{"--gpu", "A101"}), 2, {"A100-40GB"}));
  EXPECT_TRUE(failed(run(Words{"plan", "sft"} + job + Words{"--gpu", "A100"}), 2, {"mean A100-40GB or A100-80GB?"}));
  EXPECT_TRUE(failed(run(Words{"plan", "sft"} + job + Words{"--gpu", "T4", "--bf16"}), 2, {"--dtype float16"}));
}

TEST(Plan, MixtralInFourBitsFitsOneGpuAtLongRows) {
  if (!samples_folder()) GTEST_SKIP();
  const Json plan = plan_of(
      "sft", {"--model_name_or_path", *samples_folder() / "configs/Mixtral-8x7B", "--load_in_4bit", "--use_peft",
              "--max_length", "8192", "--device", "cuda", "--device_memory", "40GiB", "--offload_params", "false"});
  EXPECT_EQ(plan["fits"], true) << plan;
}

using PlannedRuns = OnlineJobs;

TEST_F(PlannedRuns, TakeWhatWasPlannedOfTheSimulatedDevice) {
  const Path base = model("llama3");
  const Path pairs = folder.write("pairs.jsonl", random_pairs(40));
  const Path texts = folder.write("texts.jsonl", random_completions(40));
  const std::vector<std::pair<std::string, Words>> jobs = {
      {"sft", {"--dataset_name", texts, "--zero_stage", "3", "--optim", "adamw_torch"}},
      {"dpo", {"--dataset_name", pairs, "--use_peft", "--gradient_checkpointing"}},
      {"reward", {"--dataset_name", pairs, "--offload_optimizer", "--offload_params"}}};
  for (const auto& [method, options] : jobs) {
    const Words words = options + Words{"--device",     "sim", "--num_processes", "2",
                                        "--batch_size", "10",  "--json",          "--overwrite_output_dir"};
    const Json plan = run_ok(job("plan " + method, base) + words).lines().at(0);
    const Json peaks = run_ok(job(method, base) + words).lines().at(0)["peak_memory"];
    const double taken = std::max(peaks[0]["device_bytes"], peaks[1]["device_bytes"]);
    EXPECT_NEAR(plan["ranks"][0]["device_bytes"].get<double>() / taken, 1, 0.1) << method;
  }
}

TEST(Doctor, ChecksKernelsDevicesAndAnExchange) {
  for (const std::string device : {"cpu", "sim"}) {
    const Json report = run_ok({"doctor", "--device", device, "--num_processes", "2", "--json"}).lines().at(0);
    EXPECT_EQ(report["kernels"].size(), 16);
    for (const Json& check : report["kernels"]) EXPECT_EQ(check["ok"], true) << check;
    EXPECT_GT(report["devices"].at(1)["matmul_flops"], 1e8);
    EXPECT_EQ(report["collective"]["ok"], true);
  }
  EXPECT_THAT(run_ok({"doctor", "--num_processes", "1"}).out, HasSubstr("attention             ok"));
  // With the processor's own arithmetic.
  ::unsetenv("BURNISH_NO_BF16");
  EXPECT_THAT(run_ok({"doctor", "--num_processes", "1"}).out, HasSubstr("attention             ok"));
  ::setenv("BURNISH_NO_BF16", "1", /*overwrite=*/1);
}

}  // namespace
}  // namespace burnish::testing
