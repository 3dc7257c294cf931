#include <numbers>

#include "cli/support/preference_job.h"

namespace burnish::testing {
namespace {

using ::testing::HasSubstr;
using Preferences = PreferenceJobs;

TEST_F(Preferences, EachOutputStartsTheNextStage) {
  const Words texts = {"--dataset_name", folder.write("texts.jsonl", random_completions(8))};
  for (const std::string adapts : {"true", "false"}) {
    const Words tuning = {"--use_peft", adapts};
    const Path sft =
        train("sft", model("llama3"), "sft-" + adapts, texts + tuning + Words{"--eval_dataset_name", texts[1]});
    EXPECT_EQ(evaluate("sft", sft, texts)["eval_loss"], logged(sft, "eval_loss").back()["eval_loss"]);

    // A stage starts where the one before ended, and takes that for its reference.
    const Path dpo = train("dpo", sft, "dpo-" + adapts, {"--eval_on_start", "--eval_dataset_name", rows});
    const Json at_the_start = logged(dpo, "eval_loss")[0];
    EXPECT_DOUBLE_EQ(at_the_start["eval_loss"], std::numbers::ln2);
    EXPECT_EQ(at_the_start["eval_logps/chosen"], evaluate("dpo", sft, {"--ref_model", dpo})["eval_logps/chosen"]);
    const Path kto = train("kto", dpo, "kto-" + adapts, texts + Words{"--use_peft"});
    EXPECT_NEAR(logged(kto)[0]["loss"], 0.5, 1e-6);
    EXPECT_FALSE(exists(train("reward", kto, "reward-" + adapts) / "burnish_reference.json"));
  }
}

TEST_F(Preferences, AStepThatOverflowsFp16IsRunAgainAtALowerScale) {
  const Path base = model("llama2");
  const Words steep = {"--beta", "50", "--max_steps", "1"};
  const Path half = train("dpo", base, "half", steep + Words{"--fp16", "--kernels", "gpu"});
  const Json state = read_json_object(half / "checkpoint-1/burnish_state.json");
  EXPECT_LT(state["loss_scale"], 65536);
  EXPECT_EQ(state["updates"], 1);
  const double wanted = logged(train("dpo", base, "full", steep))[0]["grad_norm"];
  EXPECT_NEAR(logged(half)[0]["grad_norm"], wanted, 0.01 * wanted);
}

TEST_F(Preferences, TheyLearn) {
  const Words long_run = {"--optim",
                          "adamw",
                          "--learning_rate",
                          "3e-3",
                          "--num_train_epochs",
                          "10",
                          "--eval_dataset_name",
                          rows,
                          "--save_strategy",
                          "no",
                          "--overwrite_output_dir"};
  const auto after = [&](const std::string& method, const Words& options) {
    return logged(train(method, model("qwen3"), "out", long_run + options), "eval_loss").back();
  };
  EXPECT_EQ(after("reward", {})["eval_accuracy"], 1);
  for (const std::string loss : {"sigmoid", "orpo", "simpo"}) {
    EXPECT_EQ(after("dpo", {"--loss_type", loss})["eval_rewards/accuracies"], 1) << loss;
  }
  EXPECT_GT(after("kto", {})["eval_rewards/margins"], 0.5);
}

TEST_F(Preferences, ATermKeepsItsWeightUnderAccumulationAndRanks) {
  const Path base = model("llama2");
  const Words batch = {"--batch_size",    "1", "--gradient_accumulation_steps", "2",
                       "--num_processes", "2", "--micro_batch_tokens",          "1"};
  const Path added = train("dpo", base, "added", {"--rpo_alpha", "0.5"});
  EXPECT_TRUE(
      same_run(train("dpo", base, "listed", {"--loss_type", "sigmoid,sft", "--loss_weights", "[1, 0.5]"}), added));
  EXPECT_TRUE(same_run(train("dpo", base, "cut", batch + Words{"--rpo_alpha", "0.5"}), added, 1e-4));
  const double sft = logged(train("dpo", base, "sft", {"--loss_type", "sft"}))[0]["loss"];
  EXPECT_DOUBLE_EQ(logged(added)[0]["loss"], std::numbers::ln2 + 0.5 * sft);
}

TEST_F(Preferences, AMetricThatSomeStepsLackIsAMeanOverTheOthers) {
  std::string sorted;
  for (const int i : {0, 1, 2, 3})
    sorted += Json({{"prompt", "a"}, {"completion", std::string(i + 1, 'b')}, {"label", i < 2}}).dump() + "\n";
  rows = folder.write("sorted.jsonl", sorted);
  const Words options = {"--batch_size", "2", "--train_sampling_strategy", "sequential"};
  const std::vector<Json> each = logged(train("kto", model("llama2"), "each", options));
  const Json both = logged(train("kto", model("llama2"), "both", options + Words{"--logging_steps", "2"})).at(0);
  EXPECT_FALSE(each[0].contains("logps/rejected"));
  EXPECT_EQ(both["logps/chosen"], each[0]["logps/chosen"]);
  EXPECT_EQ(both["logps/rejected"], each[1]["logps/rejected"]);
}

TEST_F(Preferences, OptionsAreHonouredRefusedOrReported) {
  const Path base = model("llama2");
  const auto refused = [&](const std::string& method, const Words& options, const Words& parts) {
    return failed(run(job(method, base) + options), 2, parts);
  };
  EXPECT_TRUE(refused("dpo", {"--loss_type", "sigmod"}, {"Did you mean sigmoid?"}));
  EXPECT_TRUE(refused("dpo", {"--loss_weights", "1", "2"}, {"2 weights", "1 name"}));
  EXPECT_TRUE(refused("dpo", {"--loss_weights", "heavy"}, {"loss_weights", "a list of numbers"}));
  EXPECT_TRUE(refused("dpo", {"--loss_type", "exo_pair"}, {"label_smoothing"}));
  EXPECT_TRUE(refused("dpo", {"--loss_type", "aot", "--f_divergence_type", "js_divergence"}, {"f_divergence_type"}));
  EXPECT_TRUE(refused("dpo", {"--loss_type", "simpo", "--ld_alpha", "0.5"}, {"no form for ld_alpha"}));
  EXPECT_TRUE(refused("dpo", {"--loss_weights=-1"}, {"loss_weights", "at least 0"}));
  EXPECT_TRUE(refused("dpo", {"--sync_ref_model", "--precompute_ref_log_probs"}, {"sync_ref_model"}));
  EXPECT_TRUE(refused("kto", {"--batch_size", "1"}, {"a step has 1 row"}));
  EXPECT_TRUE(refused("reward", {"--beta", "0.1"}, {"beta"}));
  EXPECT_TRUE(failed(run({"eval", "--json"}), 2, {"needs the name of a method", "eval dpo"}));

  train("dpo", base, "hinge", {"--loss_type", "hinge", "--label_smoothing", "0.1", "--simpo_gamma", "1"});
  EXPECT_THAT(last.err, HasSubstr("no loss of loss_type reads it: label_smoothing, simpo_gamma."));
  train("dpo", base, "orpo", {"--loss_type", "orpo", "--ref_model_name_or_path", base});
  EXPECT_THAT(last.err, HasSubstr("needs no reference: ref_model_name_or_path."));
  train("dpo", base, "dropout", {"--use_peft", "--lora_dropout", "0.1"});
  EXPECT_THAT(last.err, HasSubstr("disable_dropout is on: lora_dropout."));
  train("kto", base, "kto", {"--dataset_name", folder.write("kto.jsonl", random_completions(9))});
  EXPECT_THAT(last.err, HasSubstr("6 of the rows are desirable and 3 are not. A desirable_weight from 0.5 to 0.667"));
}

TEST_F(Preferences, InspectShowsBothSidesAndTheLabel) {
  rows = folder.write("one.jsonl", R"({"prompt": "ab", "chosen": "c", "rejected": "de", "margin": 2})");
  const auto shown = [&](const std::string& method, const Words& options = {}) {
    return run_ok(job("inspect " + method, golden_path("models/tokenizer")) + options);
  };
  const Json pair = shown("dpo", {"--json"}).lines().at(0);
  EXPECT_EQ(pair["chosen"]["loss_mask"], Json({0, 0, 1, 1}));
  EXPECT_EQ(pair["rejected"]["loss_mask"], Json({0, 0, 1, 1, 1}));
  const Json scored = shown("reward", {"--json"}).lines().at(0);
  EXPECT_EQ(scored["chosen"]["loss_mask"], Json({0, 0, 0, 1}));
  EXPECT_EQ(scored["margin"], 2);
  EXPECT_EQ(shown("kto", {"--json"}).lines().at(1)["label"], false);
  EXPECT_THAT(shown("dpo").out, ::testing::ContainsRegex("line 1, rejected.*\nab⟦de</s>⟧"));
}

}  // namespace
}  // namespace burnish::testing
