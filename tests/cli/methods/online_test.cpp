#include "cli/support/online_job.h"

namespace burnish::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using Online = OnlineJobs;

TEST_F(Online, EachMethodRaisesItsReward) {
  rows = folder.write("prompts.jsonl", random_completions(400));
  const Words task = {"--reward_funcs",
                      "format",
                      "--reward_format",
                      "^[aeiou]",
                      "--max_new_tokens",
                      "3",
                      "--temperature",
                      "1",
                      "--optim",
                      "adamw",
                      "--learning_rate",
                      "1e-2",
                      "--lr_scheduler_type",
                      "constant",
                      "--max_steps",
                      "60",
                      "--batch_size",
                      "64",
                      "--save_strategy",
                      "no",
                      "--eval_on_start",
                      "--val_size",
                      "60"};
  for (const auto& [method, family] :
       {std::pair("ppo", "llama3"), {"grpo", "qwen3"}, {"rloo", "gpt2"}, {"ppo", "bart"}}) {
    const std::vector<Json> lines = logged(tune(method, model(family), "out", task), "eval_loss");
    EXPECT_LT(lines.front()["eval_rewards/format/mean"], 0.3) << method << family;
    EXPECT_GT(lines.back()["eval_rewards/format/mean"], 0.8) << method << family;
  }
}

TEST_F(Online, TheFirstRatioIsOneAtAnyTemperature) {
  const Path base = model("mistral");
  const Words options = {"--temperature", "0.6", "--top_k", "20"};
  for (const Json& line : logged(tune("grpo", base, "grpo", options)))
    EXPECT_LT(line.at("sampling/sampling_logp_difference/max"), 1e-4);
  // Its second step has the sampler's log-probs for the old ones, and a policy that has not moved.
  const Json again = logged(tune(
      "rloo", base, "rloo", options + Words{"--num_iterations", "2", "--learning_rate", "0", "--epsilon", "1e-3"}))[1];
  EXPECT_EQ(again.at("clip_ratio/region_mean"), 0);
  const Json ppo = logged(tune("ppo", base, "ppo", options + Words{"--ppo_epochs", "1"}))[0];
  EXPECT_NEAR(ppo.at("val/ratio"), 1, 1e-6);
  EXPECT_NEAR(ppo.at("objective/kl"), 0, 1e-6);
}

TEST_F(Online, WarnsWhenTheDivergenceStaysNegative) {
  // Never allowed to stop, the policy is drawn from where the reference is the likelier of the two.
  const Path reference = model("llama2");
  const Path policy = model("llama2");
  Weights weights = read_weights(policy, "model");
  weights.at("lm_head.weight")[2] *= 30;
  write_weights(policy, "model", weights);
  const Words options = {"--ref_model_name_or_path", reference, "--learning_rate", "0"};
  EXPECT_LT(logged(tune("ppo", policy, "forced", options + Words{"--min_new_tokens", "12"}))[0]["objective/kl"], 0);
  EXPECT_THAT(last.err, HasSubstr("has been negative for 3 batches"));
  tune("ppo", policy, "free", options);
  EXPECT_THAT(last.err, Not(HasSubstr("negative")));
}

TEST_F(Online, TheJobsOptionsDecideRolloutsAndTheTemplateWhereTheyStop) {
  const Path base = model("llama2");
  rows = folder.write("questions.jsonl", "{\"question\": \"a\"}\n{\"question\": \"b\"}\n");
  const Words options = {"--max_new_tokens",           "200", "--stop_token_ids", "0", "--log_completions",
                         "--num_completions_to_print", "1"};
  const Path plain = tune("grpo", base, "plain", options);
  EXPECT_THAT(last.err, HasSubstr("> "));
  write_json(base / "generation_config.json",
             {{"temperature", 0.01}, {"top_k", 1}, {"max_new_tokens", 2}, {"eos_token_id", 2}});
  EXPECT_TRUE(same_run(tune("grpo", base, "configured", options), plain));
  const std::vector<Json> lines = completions(plain);
  ASSERT_EQ(lines.size(), 24);
  constexpr int end_of_turn = 5;
  int turns = 0;
  for (const Json& line : lines) {
    const Json& ids = line["completion_ids"];
    EXPECT_EQ(std::count(ids.begin(), ids.end() - 1, end_of_turn), 0);
    turns += ids.back() == end_of_turn ? 1 : 0;
  }
  EXPECT_GT(turns, 0);
  EXPECT_EQ(read_json_object(plain / "generation_config.json")["eos_token_id"], Json({2, end_of_turn}));
}

TEST_F(Online, ShardedRolloutsThatEndAtDifferentStepsAllFinish) {
  const Path base = model("mixtral");
  const Words job = {"--ppo_epochs", "1", "--log_completions", "--max_steps", "5"};
  const Path one = tune("ppo", base, "one", job + Words{"--batch_size", "2"});
  const std::vector<Json> lines = completions(one);
  EXPECT_NE(lines[0]["completion_ids"].size(), lines[1]["completion_ids"].size());
  for (const std::string gathers : {"true", "false"}) {
    const Path two = tune("ppo", base, "two",
                          job + Words{"--batch_size", "1", "--num_processes", "2", "--zero_stage", "3",
                                      "--ds3_gather_for_generation", gathers});
    EXPECT_EQ(completions(two), lines);
    EXPECT_TRUE(same_weights(two, one, 1e-5));
  }
}

TEST_F(Online, AResumeIsBitForBit) {
  const Path critic = model("qwen2");
  const std::vector<std::pair<std::string, Words>> jobs = {
      {"ppo",
       {"--adap_kl_ctrl", "--horizon", "10", "--use_score_scaling", "--use_score_norm", "--num_mini_batches", "2",
        "--bf16"}},
      {"ppo", {"--value_model_name_or_path", critic, "--use_peft"}},
      {"grpo",
       {"--beta", "0.1", "--num_iterations", "2", "--steps_per_generation", "2", "--mask_truncated_completions"}},
      {"rloo", {"--num_iterations", "2"}}};
  const Path base = model("llama3");
  for (const auto& [method, variant] : jobs) {
    const Words options =
        variant + Words{"--optim", "adamw", "--learning_rate", "1e-3", "--max_steps", "6", "--save_steps", "3"};
    const Path whole = tune(method, base, "whole", options);
    const Path resumed =
        tune(method, base, "resumed", options + Words{"--resume_from_checkpoint", whole / "checkpoint-3"});
    EXPECT_TRUE(same_run(resumed, whole)) << method << variant[0];
    const std::vector<Json> samples = completions(whole);
    tune(method, base, "whole", options + Words{"--resume_from_checkpoint", whole / "checkpoint-3"});
    EXPECT_EQ(completions(whole), samples);
  }
}

TEST_F(Online, AResumeLogsTheSamplesThatWereDrawnBeforeTheCheckpoint) {
  const Path base = model("llama3");
  const Words options = {"--num_iterations", "2", "--max_steps", "2", "--save_steps", "1", "--logging_steps", "2"};
  const Path whole = tune("grpo", base, "whole", options);
  const Path resumed =
      tune("grpo", base, "resumed", options + Words{"--resume_from_checkpoint", whole / "checkpoint-1"});
  ASSERT_FALSE(completions(whole).empty());
  EXPECT_EQ(completions(resumed), completions(whole));
}

TEST_F(Online, PpoSavesAPlainModelAndGoesOnFromItsValues) {
  const Path base = model("llama2");
  const Path first = tune("ppo", base, "first");
  EXPECT_EQ(read_weights(first, "model").size(), read_weights(base, "model").size());
  const Weights head = read_weights(first, "value_head");
  EXPECT_GT(head.at("v_head.summary.weight").abs().max().item<double>(), 0);
  const Path second = tune("ppo", first, "second", {"--learning_rate", "0", "--use_peft"});
  EXPECT_TRUE(read_weights(second, "value_head").at("v_head.summary.weight").equal(head.at("v_head.summary.weight")));
  run_ok({"merge", "--model_name_or_path", second, "--output_dir", folder / "merged"});

  const Path apart = tune("ppo", base, "first", {"--value_model_name_or_path", base});
  EXPECT_FALSE(exists(apart / "value_head.safetensors"));
  EXPECT_TRUE(read_weights(apart / "value_model", "model").contains("score.weight"));
  const Words held_out = {"--json", "--value_model_name_or_path", apart / "value_model"};
  EXPECT_GT(run_ok(online("eval ppo", apart) + held_out).lines().at(0)["eval_objective/kl"], 0);
}

TEST_F(Online, PpoCountsItsUpdates) {
  const Path base = model("llama2");
  const auto first = [&](const Words& options) { return logged(tune("ppo", base, "out", options))[0]; };
  EXPECT_EQ(first({"--mini_batch_size", "1", "--gradient_accumulation_steps", "2"})["policy/updates"], 16);
  EXPECT_EQ(first({"--early_stopping", "--target_kl", "100"})["policy/updates"], 4);
  EXPECT_LT(first({"--early_stopping", "--target_kl", "1e-9", "--ppo_epochs", "50", "--learning_rate",
                   "1"})["policy/updates"],
            50);
  const Json plain = first({});
  EXPECT_NEAR(first({"--missing_eos_penalty", "2"})["objective/scores"],
              plain["objective/scores"].get<double>() - 2 * plain["completions/clipped_ratio"].get<double>(), 1e-9);
  EXPECT_EQ(logged(tune("ppo", base, "out", {"--total_episodes", "9"})).back()["step"], 2);
}

TEST_F(Online, AStepWithNothingToLearnFromChangesNothing) {
  const Path base = model("mixtral");
  for (const std::string method : {"grpo", "rloo"}) {
    const Words truncated = {"--mask_truncated_completions", "--min_new_tokens", "12", "--beta", "0.1"};
    for (const Words& layout : {Words{}, Words{"--num_processes", "2", "--zero_stage", "3"}}) {
      for (const Json& line : logged(tune(method, base, "out", truncated + layout))) EXPECT_EQ(line["grad_norm"], 0);
    }
  }
}

TEST_F(Online, AdaptersShareOneBase) {
  const Path base = model("llama2", {{"dtype", "float32"}});
  const Path reward =
      train("reward", base, "reward", {"--use_peft", "--dataset_name", folder.write("pairs.jsonl", random_pairs(4))});
  const Words all = {"--use_peft", "--reward_model_path", reward, "--value_model_name_or_path", reward};
  EXPECT_TRUE(logged(tune("ppo", base, "out", all))[0].contains("rewards/reward/mean"));
  const auto weights_need = [&](const Words& options) {
    const Json plan = run_ok(online("plan ppo", base) + options + Words{"--json"}).lines().at(0);
    return plan["ranks"][0]["parts"]["weights"].get<double>();
  };
  const Path copy = model("llama2", {{"dtype", "float32"}});
  const double base_alone =
      weights_need({"--use_peft", "--ref_model_name_or_path", copy}) - weights_need({"--use_peft"});
  EXPECT_LT(weights_need({"--use_peft", "--reward_model_path", reward}) - weights_need({"--use_peft"}), base_alone / 2);
}

TEST_F(Online, OptionsAreHonouredRefusedOrReported) {
  const Path base = model("llama2");
  const auto refused = [&](const std::string& method, const Words& options, const Words& parts) {
    return failed(run(online(method, base) + options), 2, parts);
  };
  EXPECT_TRUE(refused("grpo", {"--batch_size", "6"}, {"6 completions", "num_generations, 4"}));
  EXPECT_TRUE(refused("grpo", {"--generation_batch_size", "12"}, {"generation_batch_size is 12"}));
  EXPECT_TRUE(refused("grpo", {"--temperature", "0"}, {"temperature", "above 0"}));
  EXPECT_TRUE(refused("grpo", {"--use_adaptive_entropy", "true"}, {"use_adaptive_entropy"}));
  EXPECT_TRUE(refused("rloo", {"--reward_clip_range", "1"}, {"reward_clip_range"}));
  EXPECT_TRUE(refused("ppo", {"--mini_batch_size", "3"}, {"no multiple of mini_batch_size"}));
  EXPECT_TRUE(refused("ppo", {"--per_device_train_batch_size", "3"}, {"both set"}));
  EXPECT_TRUE(refused("ppo", {"--stop_token_id", "53"}, {"stop_token_ids has 53"}));
  EXPECT_TRUE(refused("ppo", {"--ref_model_name_or_path", model("bart")}, {"the reference", "encoder-decoder"}));
  rows = folder.write("long.jsonl", "{\"prompt\": \"abcdef\"}\n{\"prompt\": \"abc\"}\n");
  EXPECT_TRUE(refused("ppo", {"--max_length", "3"}, {"no prompt leaves room", "max_length 3"}));
  const Path out =
      tune("grpo", base, "out",
           {"--max_length", "5", "--ref_model_name_or_path", base, "--sapo_temperature_pos", "2", "--use_vllm"});
  EXPECT_EQ(logged(out)[0]["completions/max_length"], 2);
  for (const char* words : {"Dropped 1 row (line 1)", "beta is 0: ref_model_name_or_path",
                            "does not read it: sapo_temperature_pos", "use_vllm"}) {
    EXPECT_THAT(last.err, HasSubstr(words));
  }
}

TEST_F(Online, AnEncoderDecoderTakesOnlyWhatSuitsIt) {
  const Path bart = model("bart");
  EXPECT_TRUE(failed(run(job("dpo", bart)), 2, {"encoder-decoder", "sft, ppo"}));
  EXPECT_TRUE(failed(run(job("sft", bart) + Words{"--packing"}), 2, {"packing does not go"}));
  EXPECT_TRUE(failed(run(job("sft", bart) + Words{"--use_peft", "--modules_to_save", "shared"}), 2, {"model.shared"}));
  rows = folder.write("one.jsonl", R"({"prompt": "abcde", "completion": "f"})");
  EXPECT_EQ(run_ok(job("inspect sft", bart) + Words{"--json", "--max_length", "3"}).lines().at(0),
            Json({{"input_ids", {2, 11, 2}}, {"loss_mask", {0, 1, 1}}, {"encoder_input_ids", {6, 7, 10}}}));
  rows = folder.write("text.jsonl", R"({"text": "abc"})");
  EXPECT_TRUE(failed(run(job("sft", bart)), 2, {"text.jsonl:1", "encoder-decoder"}));
}

}  // namespace
}  // namespace burnish::testing
