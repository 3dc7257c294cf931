// DoRA, PiSSA and an adapter on top of another. `./dev parity tuning` compares them with PEFT.

#include "cli/support/job.h"

namespace burnish::testing {
namespace {

using ::testing::HasSubstr;

struct AdapterVariants : SftJobs, ::testing::WithParamInterface<std::string> {
  Words job(const std::string& family) {
    const Words fresh = tiny(family) + Words{"--use_peft", "--lora_r", "2", "--lora_target_modules", "all-linear"};
    if (GetParam() == "dora") return fresh + Words{"--use_dora"};
    if (GetParam() != "on_top") return fresh + Words{"--init_lora_weights", GetParam()};
    const Path earlier = folder / ("earlier-" + family);
    if (!exists(earlier))
      train(earlier.filename(), tiny(family) + steps + Words{"--use_peft", "--lora_r", "3", "--use_rslora"});
    return fresh + Words{"--adapter_name_or_path", earlier, "--create_new_adapter"};
  }
  static double loss_of(const Words& model) {
    const Words evaluation = {"eval", "sft", "--dataset_test_split", "train", "--json"};
    return run_ok(evaluation + model).lines().at(0)["eval_loss"];
  }
  static std::string answer_of(const Path& model, const Words& more = {}) {
    const Words sample = {"generate", "--prompt", "a b", "--temperature", "0", "--max_new_tokens", "12"};
    return run_ok(sample + Words{"--model_name_or_path", model} + more).out;
  }

  const Words steps = {"--max_steps", "3", "--learning_rate", "0.01", "--logging_steps", "1", "--save_steps", "1"};
};

TEST_P(AdapterVariants, ItStartsAsTheModelThatItIsPutOn) {
  for (const std::string family : {"llama3", "gpt2"}) {
    const Words still = steps + Words{"--disable_dropout"};
    const Words own = job(family);
    const Words before =
        GetParam() == "on_top" ? Words{"--adapter_name_or_path", folder / ("earlier-" + family)} : Words{};
    const double loss = logged(train(family, own + still)).at(0)["loss"];
    const double expected = logged(train(family + "-before", tiny(family) + before + still)).at(0)["loss"];
    EXPECT_NEAR(loss, expected, 1e-5) << family;
  }
}

TEST_P(AdapterVariants, TheResultAndItsMergeAreWhatWasTrained) {
  for (const std::string family : {"llama3", "gpt2"}) {
    const Words evaluates = {"--dataset_test_split", "train", "--eval_steps", "3"};
    const Path output = train(family, job(family) + steps + evaluates);
    const double trained = logged(output, "eval_loss").back()["eval_loss"];
    EXPECT_LT(trained, loss_of(tiny(family)) - 0.01);
    EXPECT_NEAR(loss_of(tiny_at(output)), trained, 1e-5) << family;
    const Path merged = folder / (family + "-merged");
    run_ok({"merge", "--model_name_or_path", output, "--output_dir", merged, "--dtype", "float32"});
    EXPECT_NEAR(loss_of(tiny_at(merged)), trained, 1e-5) << family;
    EXPECT_EQ(answer_of(output), answer_of(merged)) << family;
  }
}

TEST_P(AdapterVariants, ItResumesAndIsTheSameOnOtherLayouts) {
  for (const Words& base : {Words{}, Words{"--load_in_4bit"}}) {
    const Words own = job("llama3") + steps + base + Words{"--optim", "sgd", "--overwrite_output_dir"};
    const std::string name = std::to_string(base.size());
    const Path whole = train(name, own);
    const Words resume = own + Words{"--resume_from_checkpoint", whole / "checkpoint-1"};
    EXPECT_TRUE(same_weights(train(name + "same", resume), whole, 0));
    EXPECT_TRUE(
        same_weights(train(name + "zero", resume + Words{"--num_processes", "2", "--zero_stage", "3"}), whole, 1e-4));
  }
}

TEST_P(AdapterVariants, TheReferenceIsTheModelThatItIsPutOn) {
  const Words online = {"grpo", "--reward_funcs", "length", "--beta", "0.1", "--max_completion_length", "6"};
  const Words own = job("llama3") + steps + Words{"--num_generations", "2", "--per_device_train_batch_size", "2"};
  const Path rows = folder.write("prompts.jsonl", R"({"prompt": "a b"})");
  run_ok(online + own + Words{"--dataset_name", rows, "--output_dir", folder / "out"});
  EXPECT_LT(logged(folder / "out", "kl").at(0)["kl"].get<double>(), 1e-9);
}

INSTANTIATE_TEST_SUITE_P(, AdapterVariants, ::testing::Values("dora", "pissa", "pissa_niter_4", "on_top"),
                         [](const auto& named) { return named.param; });

using AdapterVariantJobs = SftJobs;

TEST_F(AdapterVariantJobs, WhatCannotTakeThemIsRefused) {
  const Words dora = {"--use_peft", "--use_dora", "--lora_target_modules"};
  EXPECT_TRUE(failed(attempt(tiny("mixtral") + dora + Words{"all-linear"}), 2, {"use_dora", "experts", "q_proj"}));
  EXPECT_TRUE(failed(attempt(tiny("llama2") + dora + Words{"lm_head"}), 2, {"use_dora", "lm_head"}));
  EXPECT_TRUE(failed(attempt(tiny("llama2") + Words{"--use_dora"}), 2, {"use_peft"}));
  EXPECT_TRUE(failed(attempt(tiny("llama2") + Words{"--use_peft", "--init_lora_weights", "olora"}), 2, {"pissa"}));
  const Path trained = train("dora", tiny("llama2") + dora + Words{"q_proj", "--save_steps", "1"});
  EXPECT_TRUE(failed(attempt(tiny_at(trained) + Words{"--create_new_adapter"}), 2, {"DoRA", "burnish merge"}));
  const Words plain = {"--use_peft", "--lora_target_modules", "q_proj", "--resume_from_checkpoint"};
  EXPECT_TRUE(failed(attempt(tiny("llama2") + plain + Words{trained / "checkpoint-1"}), 2, {"use_dora"}));
  train("idle", tiny("llama2") + Words{"--use_peft", "--create_new_adapter"});
  EXPECT_THAT(last.err, HasSubstr("create_new_adapter"));
}

}  // namespace
}  // namespace burnish::testing
