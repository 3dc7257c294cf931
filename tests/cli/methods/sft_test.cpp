#include "cli/support/job.h"

namespace burnish::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

const Words unsaved_sgd = {"--optim", "sgd", "--learning_rate", "0.1", "--logging_steps", "1", "--save_strategy", "no"};

std::vector<int64_t> column(const std::vector<Json>& lines, const char* key) {
  std::vector<int64_t> values(lines.size());
  std::ranges::transform(lines, values.begin(), [&](const Json& line) { return line.at(key).get<int64_t>(); });
  return values;
}

using SftTest = SftJobs;

TEST_F(SftTest, LayoutNeverChangesTheResultEvenWithDropout) {
  const Words model = tiny_at(
      changed_model("gpt2", {{"attn_pdrop", 0.2}, {"embd_pdrop", 0.1}, {"resid_pdrop", 0.1}}, folder / "model"));
  int runs = 0;
  for (const Words& tuning :
       {Words{}, Words{"--use_peft", "--lora_dropout", "0.3", "--lora_target_modules", "all-linear", "lm_head"}}) {
    const Words job = model + unsaved_sgd + tuning + Words{"--max_steps", "3", "--per_device_train_batch_size", "4"};
    const auto with = [&](const Words& layout) { return train(std::to_string(++runs), job + layout); };
    const Path baseline = with({});
    EXPECT_TRUE(same_run(with({}), baseline));
    EXPECT_TRUE(same_run(with({"--gradient_checkpointing"}), baseline));
    EXPECT_TRUE(same_run(with({"--per_device_train_batch_size", "1", "--gradient_accumulation_steps", "4"}), baseline));
    EXPECT_TRUE(same_run(with({"--micro_batch_tokens", "1"}), baseline, 1e-5));
    EXPECT_TRUE(same_run(with({"--kernels", "plain"}), baseline, 1e-5));
    EXPECT_FALSE(same_run(with({"--disable_dropout"}), baseline, 1e-3));
    EXPECT_FALSE(same_run(with({"--seed", "1", "--data_seed", "42"}), baseline, 1e-3));
  }
}

TEST_F(SftTest, AShortLastStepLogsTheSameLossAndNorm) {
  std::string rows;
  for (int i = 0; i < 5; ++i) rows += "{\"text\": \"one and the same row.\"}\n";
  const auto steps = logged(train("out", tiny("llama2") + unsaved_sgd +
                                             Words{"--dataset_name", folder.write("rows.jsonl", rows),
                                                   "--learning_rate", "0", "--per_device_train_batch_size", "1",
                                                   "--gradient_accumulation_steps", "2", "--num_train_epochs", "1"}));
  EXPECT_THAT(column(steps, "num_tokens"), ElementsAre(44, 88, 110));
  for (const char* key : {"loss", "grad_norm"})
    EXPECT_NEAR(steps.at(2)[key].get<double>() / steps[0][key].get<double>(), 1, 1e-6);
}

TEST_F(SftTest, PackingChangesOnlyWhichRowsShareAStep) {
  const Words job = tiny("mistral") + unsaved_sgd + Words{"--max_steps", "2"};
  EXPECT_TRUE(same_run(train("packed", job + Words{"--packing", "--per_device_train_batch_size", "1"}),
                       train("plain", job + Words{"--per_device_train_batch_size", "5"}), 1e-5));
}

TEST_F(SftTest, ANewAdapterStartsAsTheBaseAndLearns) {
  const Words job = tiny("qwen3") + Words{"--logging_steps", "1", "--learning_rate", "0.02"};
  const auto full = logged(train("full", job + Words{"--max_steps", "1"}));
  const auto lora = logged(train(
      "lora", job + Words{"--max_steps", "20", "--use_peft", "--lora_target_modules", "all-linear", "embed_tokens"}));
  EXPECT_EQ(lora.at(0)["loss"], full.at(0)["loss"]);
  EXPECT_LT(lora.back()["loss"].get<double>(), 0.5 * lora[0]["loss"].get<double>());
  EXPECT_GT(lora.back()["mean_token_accuracy"], lora[0]["mean_token_accuracy"]);
}

TEST_F(SftTest, ALineOfMetricsAveragesItsStepsAndEvaluationHasItsOwn) {
  const Words job = tiny("llama3") + unsaved_sgd + Words{"--max_steps", "5", "--val_size", "1"};
  const auto each = logged(train("each", job));
  const Path output =
      train("pairs", job + Words{"--logging_steps", "2", "--eval_steps", "3", "--eval_on_start", "--json"});
  const auto pairs = logged(output);
  EXPECT_THAT(column(pairs, "step"), ElementsAre(2, 4, 5));
  EXPECT_DOUBLE_EQ(pairs[1]["loss"], (each[2]["loss"].get<double>() + each[3]["loss"].get<double>()) / 2);
  EXPECT_EQ(pairs[1]["grad_norm"], each[3]["grad_norm"]);
  EXPECT_DOUBLE_EQ(pairs[1]["learning_rate"], 0.04);
  EXPECT_THAT(read_file(output / "metrics.jsonl"), HasSubstr("\"step_time\":"));

  const auto evaluations = logged(output, "eval_loss");
  EXPECT_THAT(column(evaluations, "step"), ElementsAre(0, 3, 5));
  EXPECT_FALSE(evaluations[0].contains("loss"));
  EXPECT_EQ(last.lines().at(0)["eval_loss"], evaluations[2]["eval_loss"]);
}

TEST_F(SftTest, TheResultIsInTheDtypeThatIsNamed) {
  const Words job = tiny("qwen2") + unsaved_sgd + Words{"--max_steps", "1"};
  const double loss = logged(train("wide", job)).at(0)["loss"];
  const Path narrow = train("narrow", job + Words{"--dtype", "bfloat16"});
  EXPECT_EQ(logged(narrow).at(0)["loss"], loss) << "the checkpoint is in bf16 already";
  EXPECT_EQ(read_json_object(narrow / "config.json")["dtype"], "bfloat16");
  for (const auto& [name, value] : read_weights(narrow, "model")) EXPECT_EQ(value.scalar_type(), at::kBFloat16) << name;
  EXPECT_EQ(read_weights(folder / "wide", "model").begin()->second.scalar_type(), at::kFloat);
}

TEST_F(SftTest, AModelTunedOnChatsStopsAtTheTemplatesEndOfTurn) {
  const Path chats = folder.write(
      "chats.jsonl", R"({"messages": [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "yo"}]})");
  const Path output =
      train("out", tiny("llama2") + Words{"--dataset_name", chats, "--assistant_only_loss", "--max_steps", "30",
                                          "--learning_rate", "0.02", "--preview_prompt", "hi"});
  EXPECT_THAT(last.err, HasSubstr("After training\n> hi\nyo\n"));
  EXPECT_EQ(read_json_object(output / "generation_config.json")["eos_token_id"], Json({2, 5}));
  const Json answer = run_ok({"generate", "--model_name_or_path", output, "--prompt", "hi", "--json"}).lines().at(0);
  EXPECT_EQ(answer["completion"], "yo");
  EXPECT_EQ(answer["completion_ids"], Json({30, 20, 5}));
}

TEST_F(SftTest, ANaNStopsTheRunAndKeepsTheLastGoodCheckpoint) {
  const Path model = changed_model("gpt2", Json::object(), folder / "model");
  Weights weights = read_weights(model, "model");
  // Only the long row, on line 3, reaches this position, where the sum overflows.
  weights["transformer.wpe.weight"][200].fill_(3e38);
  write_weights(model, "model", weights);

  const Outcome outcome =
      attempt(tiny_at(model) + Words{"--per_device_train_batch_size", "2", "--save_steps", "1", "--logging_steps", "1",
                                     "--train_sampling_strategy", "sequential"});
  EXPECT_TRUE(failed(outcome, 1, {"step 2: the loss is nan", "rows.jsonl: lines 3, 4.", "checkpoint-1"}));
  EXPECT_EQ(logged(folder / "out").size(), 1);
  EXPECT_FALSE(exists(folder / "out/checkpoint-2") || exists(folder / "out/model.safetensors"));
  for (const auto& [name, value] : read_weights(folder / "out/checkpoint-1", "model")) {
    EXPECT_TRUE(value.isfinite().all().item<bool>()) << name;
  }
}

TEST_F(SftTest, ResultsAreNotOverwrittenUnasked) {
  const Words job = tiny("llama2") + Words{"--max_steps", "2"};
  const Path output = train("out", job + Words{"--use_peft"});
  folder.write("out/notes.txt", "mine");
  EXPECT_TRUE(failed(attempt(job), 2, {"--overwrite_output_dir"}));
  EXPECT_TRUE(failed(attempt(job + Words{"--overwrite_output_dir", "--max_length", "2"}), 2, {"max_length"}));
  EXPECT_TRUE(failed(attempt(job + Words{"--overwrite_output_dir", "--adapter_name_or_path", output / "checkpoint-2"}),
                     2, {"would remove"}));
  EXPECT_TRUE(exists(output / "checkpoint-2/adapter_model.safetensors"));

  train("out", job + Words{"--overwrite_output_dir", "--max_steps", "1"});
  EXPECT_FALSE(exists(output / "adapter_config.json") || exists(output / "checkpoint-2"));
  EXPECT_EQ(read_file(output / "notes.txt"), "mine");
}

TEST_F(SftTest, AFileThatOnlySavingNeedsIsCheckedBeforeTraining) {
  const Path model = changed_model("llama2", Json::object(), folder / "model");
  write_file(model / "generation_config.json", R"({"eos_token_id": 2,})");
  EXPECT_TRUE(failed(attempt(tiny_at(model)), 2, {"generation_config.json:1"}));
  EXPECT_FALSE(exists(folder / "out"));
}

TEST_F(SftTest, OptionsAreHonouredRefusedOrReported) {
  const Words job = tiny("llama2") + Words{"--max_steps", "1"};
  EXPECT_TRUE(failed(attempt(job + Words{"--lora_r", "4"}), 2, {"lora_r", "--use_peft"}));
  EXPECT_TRUE(failed(attempt(job + Words{"--load_in_4bit"}), 2, {"load_in_4bit", "--use_peft"}));
  EXPECT_TRUE(failed(attempt(job + Words{"--ignore_data_skip"}), 2, {"ignore_data_skip"}));
  EXPECT_TRUE(failed(attempt(job + Words{"--device", "cuda"}), 2, {"--device cpu"}));
  EXPECT_TRUE(failed(attempt(job + Words{"--eval_strategy", "epoch"}), 2, {"val_size"}));
  EXPECT_TRUE(failed(attempt(job + Words{"--max_step", "1"}), 2, {"Did you mean max_steps?"}));
  EXPECT_FALSE(exists(folder / "out"));

  const Path output =
      train("out", job + tiny_adapter("llama2") + Words{"--lora_r", "4", "--dataloader_num_workers", "2"});
  EXPECT_THAT(last.err, HasSubstr("the adapter's own config holds: lora_r"));
  EXPECT_THAT(last.err, HasSubstr("no effect in Burnish: dataloader_num_workers"));
  EXPECT_EQ(read_json_object(output / "adapter_config.json")["r"], 3);
}

}  // namespace
}  // namespace burnish::testing
