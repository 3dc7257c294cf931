// What the matrix does not reach: the known ways to go wrong on several ranks.

#include "cli/support/job.h"

namespace burnish::testing {
namespace {

using ::testing::HasSubstr;

const Words sgd = {"--optim", "sgd", "--learning_rate", "0.1", "--logging_steps", "1"};

Words ranks(int count, int zero_stage) {
  return {"--num_processes", std::to_string(count), "--zero_stage", std::to_string(zero_stage)};
}

using Layouts = SftJobs;

TEST_F(Layouts, RowsWithOneAndNineTargetsOnTwoRanksGiveOneGradient) {
  const Path rows = folder.write("rows.jsonl", R"({"prompt": "a", "completion": "</s>"})"
                                               "\n"
                                               R"({"prompt": "a", "completion": "bcdefghi"})");
  const Words job = tiny("llama2") + sgd + Words{"--dataset_name", rows, "--max_steps", "1"};
  EXPECT_TRUE(same_run(train("two", job + ranks(2, 0) + Words{"--batch_size", "1"}),
                       train("one", job + Words{"--batch_size", "2"}), 1e-5));
}

TEST_F(Layouts, FiveRowsOnTwoRanksEndWithAStepOfOne) {
  const Words job = tiny("llama3") + sgd + Words{"--num_train_epochs", "1", "--train_sampling_strategy", "sequential"};
  const Path output = train("two", job + ranks(2, 3) + Words{"--batch_size", "2"});
  EXPECT_THAT(last.err, HasSubstr("2 steps of 4 rows"));
  const auto steps = logged(output);
  EXPECT_EQ(steps.at(1)["num_tokens"].get<int>() - steps[0]["num_tokens"].get<int>(), 16) << "the last row, once";
  EXPECT_TRUE(same_run(output, train("one", job + Words{"--batch_size", "4"}), 1e-5));
}

TEST_F(Layouts, AnExpertThatGetsNoTokenOnOneRankGetsTheRightGradient) {
  // Two tokens make four choices among five experts.
  const Path rows =
      folder.write("rows.jsonl", "{\"text\": \"a\"}\n{\"text\": \"the quick brown fox jumps over it\"}\n");
  const Words job =
      tiny("mixtral") + sgd + Words{"--dataset_name", rows, "--max_steps", "2", "--router_aux_loss_coef", "0.5"};
  EXPECT_TRUE(same_run(train("two", job + ranks(2, 3) + Words{"--batch_size", "1"}), train("one", job), 1e-5));
}

TEST_F(Layouts, AnAdapterFromZeroThreeHasItsFullShapesAndReloadsToTheSameLoss) {
  const Words job =
      tiny("qwen2") + sgd + Words{"--max_steps", "2", "--eval_dataset_name", golden_path("models/rows.jsonl")};
  const Path sharded = train("sharded", job + ranks(3, 3) + Words{"--use_peft", "--lora_r", "5"});
  for (const auto& [name, value] : read_weights(sharded, "adapter_model")) {
    EXPECT_EQ(value.size(name.find("lora_A") != std::string::npos ? 0 : 1), 5) << name;
  }
  const Path reloaded = train("reloaded", job + Words{"--adapter_name_or_path", sharded, "--eval_on_start"});
  EXPECT_NEAR(logged(reloaded, "eval_loss").at(0)["eval_loss"], logged(sharded, "eval_loss").at(0)["eval_loss"], 1e-6);
}

TEST_F(Layouts, TiedEmbeddingsAcrossStagesAreSavedOnceAndReloadToTheSameLoss) {
  const Words job = sgd + Words{"--max_steps", "3", "--eval_dataset_name", golden_path("models/rows.jsonl")};
  const Path piped = train("piped", tiny("llama3") + job + ranks(4, 3) + Words{"--device_map", "auto"});
  EXPECT_THAT(last.err, HasSubstr("Layout: 4 ranks on cpu, 2 pipeline stages by 2 replicas, ZeRO stage 3."));
  EXPECT_FALSE(read_weights(piped, "model").contains("lm_head.weight"));
  const Path reloaded = train("reloaded", tiny_at(piped) + job + Words{"--eval_on_start"});
  EXPECT_NEAR(logged(reloaded, "eval_loss").at(0)["eval_loss"], logged(piped, "eval_loss").at(0)["eval_loss"], 1e-6);
}

TEST_F(Layouts, AResumeIsExactOnTheSameRanksAndKeepsTheGlobalBatchOnHalf) {
  const Words job = tiny("llama3") + Words{"--batch_size",    "1", "--max_steps",    "4",    "--save_steps",    "2",
                                           "--logging_steps", "1", "--adam_epsilon", "1e-3", "--learning_rate", "0.01"};
  const Words layout = ranks(4, 3) + Words{"--pipeline_stages", "2"};
  const Path whole = train("whole", job + layout);
  const Words resume = {"--resume_from_checkpoint", whole / "checkpoint-2"};
  EXPECT_TRUE(same_run(train("same", job + layout + resume), whole));
  EXPECT_TRUE(same_run(train("half", job + ranks(2, 1) + Words{"--pipeline_stages", "2"} + resume), whole, 1e-5));
  EXPECT_THAT(last.err, HasSubstr("global batch of 2 rows is kept"));
}

TEST_F(Layouts, ShardedEightBitAndFactoredStateResumeExactly) {
  for (const std::string optimizer : {"paged_adamw_8bit", "adafactor"}) {
    // At this rank, the adapters are large enough for 8-bit state.
    const Words job = tiny("llama3") + ranks(2, 3) + Words{"--use_peft", "--lora_r",        "211", "--optim",
                                                           optimizer,    "--max_steps",     "4",   "--save_steps",
                                                           "2",          "--logging_steps", "1"};
    const Path whole = train(optimizer, job);
    EXPECT_TRUE(same_run(train(optimizer + "-resumed", job + Words{"--resume_from_checkpoint", whole / "checkpoint-2"}),
                         whole));
  }
}

TEST_F(Layouts, APreviewIsTheSameThroughAShardedPipeline) {
  const Words job = tiny("mistral") + sgd +
                    Words{"--max_steps", "1", "--preview_prompt", "hi", "--json", "--preview_max_new_tokens", "8"};
  train("one", job);
  const Json expected = last.lines().at(0)["preview"];
  train("four", job + ranks(4, 3) + Words{"--pipeline_stages", "2", "--device", "sim", "--offload_params"});
  ASSERT_EQ(last.lines().size(), 1);
  EXPECT_EQ(last.lines()[0]["preview"], expected);
}

TEST_F(Layouts, ANaNOnOneRankStopsAllOfThem) {
  const Path model = changed_model("gpt2", Json::object(), folder / "model");
  Weights weights = read_weights(model, "model");
  weights["transformer.wpe.weight"][200].fill_(3e38);
  write_weights(model, "model", weights);
  EXPECT_TRUE(
      failed(attempt(tiny_at(model) + ranks(2, 2) +
                     Words{"--batch_size", "1", "--save_steps", "1", "--train_sampling_strategy", "sequential"}),
             1, {"step 2: the loss is nan", "lines 3, 4.", "checkpoint-1"}));
  EXPECT_FALSE(exists(folder / "out/checkpoint-2"));
}

TEST_F(Layouts, StagesThatDoNotDivideTheRanksAreRefused) {
  EXPECT_TRUE(failed(attempt(tiny("llama2") + Words{"--pipeline_stages", "2"}), 2, {"--num_processes 2"}));
}

}  // namespace
}  // namespace burnish::testing
