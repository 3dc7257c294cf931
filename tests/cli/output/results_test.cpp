// A result holds what was learnt, and is used as it was trained.

#include <fmt/format.h>

#include "cli/support/online_job.h"

namespace burnish::testing {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

struct Results : OnlineJobs {
  Path sft(const Path& base, const std::string& name, const Words& options) {
    last = run_ok(Words{"sft", "--model_name_or_path", base, "--dataset_name", golden_path("models/rows.jsonl"),
                        "--output_dir", folder / name, "--max_steps", "2", "--overwrite_output_dir"} +
                  options);
    return folder / name;
  }

  static Json continued(const Path& model, const Words& options) {
    return run_ok(Words{"generate", "--model_name_or_path", model, "--json", "--max_new_tokens", "30",
                        "--min_new_tokens", "30"} +
                  options)
        .lines()[0]["completion_ids"];
  }

  const Path chats = folder.write("chats.jsonl", R"({"instruction": "why", "output": "because"})");
};

TEST_F(Results, SmallUpdatesSurviveSixteenBitTraining) {
  const Path base = model("llama2");
  Weights rounded = read_weights(base, "model");
  for (auto& [name, value] : rounded) value = value.to(at::kBFloat16);
  write_weights(base, "model", rounded);
  const std::string name = "model.layers.0.mlp.up_proj.weight";
  const auto unchanged = [&](const Path& out) {
    return read_weights(out, "model")
        .at(name)
        .to(at::kFloat)
        .eq(rounded.at(name).to(at::kFloat))
        .to(at::kDouble)
        .mean()
        .item<double>();
  };
  const Words tiny_steps = {"--learning_rate", "1e-6"};
  const Path out = sft(base, "flag", tiny_steps + Words{"--bf16"});
  EXPECT_LT(unchanged(out), 0.05);
  EXPECT_EQ(read_json_object(out / "config.json").at("dtype"), "float32");
  EXPECT_GT(unchanged(sft(base, "named", tiny_steps + Words{"--dtype", "bfloat16"})), 0.9);
  for (const auto& [key, value] :
       read_weights(sft(base, "adapter", {"--use_peft", "--dtype", "bfloat16"}), "adapter_model"))
    EXPECT_EQ(value.dtype(), at::kFloat) << key;
}

TEST_F(Results, AnotherBaseIsRefused) {
  const Path base = model("llama2");
  const Path adapted = sft(base, "adapter", {"--use_peft"});
  const Path full = sft(base, "full", {"--save_steps", "1"});
  const Words resume = {"sft",
                        "--dataset_name",
                        golden_path("models/rows.jsonl"),
                        "--output_dir",
                        full,
                        "--max_steps",
                        "2",
                        "--resume_from_checkpoint",
                        full / "checkpoint-1",
                        "--model_name_or_path"};
  run_ok(resume + Words{full / "checkpoint-1"});
  run_ok({"merge", "--model_name_or_path", model("llama2"), "--adapter_name_or_path", adapted, "--output_dir",
          folder / "moved"});

  Weights weights = read_weights(base, "model");
  weights.at("model.norm.weight") += 1;
  write_weights(base, "model", weights);
  EXPECT_TRUE(failed(run(resume + Words{base}), 2, {"is of a different job", "base model"}));
  for (const Words& command : {Words{"merge", "--output_dir", folder / "merged"},
                               Words{"generate", "--prompt", "a", "--max_new_tokens", "1"}}) {
    EXPECT_TRUE(
        failed(run(command + Words{"--model_name_or_path", adapted}), 2, {"are not those on which the adapter"}));
    run_ok(command + Words{"--model_name_or_path", adapted, "--allow_other_base"});
  }
}

TEST_F(Results, OtherEvaluationRowsStartTheBestValueAnew) {
  const Path base = model("llama2");
  const auto best_step = [&](const Words& options) {
    sft(base, "out",
        Words{"--load_best_model_at_end", "--eval_strategy", "steps", "--eval_steps", "1", "--learning_rate", "0"} +
            options);
    return read_json_object(folder / "out/trainer_state.json").at("best_global_step");
  };
  // With no learning, no later evaluation of the same rows is better. These rows' losses differ, in one direction.
  for (const char* greater : {"true", "false"}) {
    const Words first = {"--eval_dataset_name", golden_path("models/rows.jsonl"), "--greater_is_better", greater};
    EXPECT_EQ(best_step(first), 1);
    EXPECT_EQ(best_step(first + Words{"--resume_from_checkpoint", "true", "--max_steps", "3"}), 1);
    EXPECT_EQ(
        best_step(first + Words{"--resume_from_checkpoint", "true", "--max_steps", "4", "--eval_dataset_name", chats}),
        4);
  }
}

TEST_F(Results, ArePromptedAsTheyWereTrained) {
  const Path base = model("llama2");
  const Words plain = {"--dataset_name", folder.write("plain.jsonl", R"({"text": "why"})")};
  const Words asked = {"--prompt", "why"};
  const Path on_text = sft(base, "text", {});
  EXPECT_EQ(continued(on_text, asked), continued(on_text, plain));
  EXPECT_NE(continued(on_text, asked + Words{"--use_chat_template", "true"}), continued(on_text, plain));

  const Path on_chats =
      sft(base, "chats", {"--dataset_name", chats, "--default_system", "be brief", "--use_peft", "--load_in_4bit"});
  const Json as_trained = continued(on_chats, asked);
  EXPECT_NE(as_trained, continued(on_chats, plain));
  EXPECT_NE(as_trained, continued(on_chats, asked + Words{"--load_in_4bit", "false"}));
  const Words rows_of_chats = {"--dataset_name", chats};
  const Json loss = evaluate("sft", on_chats, rows_of_chats)["eval_loss"];
  EXPECT_EQ(loss, evaluate("sft", on_chats, rows_of_chats + Words{"--load_in_4bit"})["eval_loss"]);
  sft(on_chats, "second stage", rows_of_chats);
  EXPECT_THAT(last.err, HasSubstr("was trained with load_in_4bit"));
  std::filesystem::remove(on_chats / "burnish_model.json");
  EXPECT_NE(as_trained, continued(on_chats, asked + Words{"--load_in_4bit"}));
  EXPECT_EQ(as_trained, continued(on_chats, asked + Words{"--load_in_4bit", "--default_system", "be brief"}));
}

TEST_F(Results, ARunWithoutASignalSaysSoEarlyAndLast) {
  const Path base = model("llama2");
  tune("grpo", base, "flat", {"--min_new_tokens", "12", "--max_steps", "4"});
  const size_t warning = last.err.find("the last 3 steps had no learning signal");
  EXPECT_LT(warning, last.err.find("step 4/4"));
  EXPECT_THAT(last.err, HasSubstr("reward -1.0000  length 12  100% cut off"));
  EXPECT_THAT(
      last.err,
      EndsWith("No step had a learning signal. All completions of a prompt got the same reward, -1 on average, and all "
               "were cut off. Raise max_completion_length, or check that the model can stop.\n"));
  tune("grpo", base, "learning");
  EXPECT_THAT(last.err, Not(HasSubstr("learning signal")));
  rows = folder.write("alike.jsonl", R"({"prompt": "a", "chosen": "b", "rejected": "b"})");
  tune(
      "grpo", base, "masked",
      {"--reward_funcs",
       folder.write("r.py", "def r(completion_ids, **_):\n    return [c[0] for c in completion_ids]\n").string() + ":r",
       "--min_new_tokens", "12", "--mask_truncated_completions", "--dataset_name", chats});
  EXPECT_THAT(last.err, HasSubstr("The gradient was 0, and all completions were cut off"));
  train("dpo", base, "alike", {"--max_steps", "3"});
  EXPECT_THAT(last.err, HasSubstr("No step had a learning signal. Chosen and rejected"));
}

TEST_F(Results, TheProgressLineHasTheLoggedLoss) {
  const Path out =
      sft(model("llama2"), "out", {"--logging_steps", "3", "--max_steps", "3", "--per_device_train_batch_size", "1"});
  EXPECT_THAT(last.err, HasSubstr(fmt::format("step 3/3  loss {:.4f}", logged(out)[0]["loss"].get<double>())));
}

TEST_F(Results, LongRowsAndForeignAttentionAreNotPassedOver) {
  sft(model("llama2", {{"max_position_embeddings", 64}}), "out", {});
  EXPECT_THAT(last.err, HasSubstr("is made for 256 positions, which is too few for 1 row (line 3)"))
      << "RoPE is scaled by 4";
  EXPECT_TRUE(failed(run(job("sft", model("llama2", {{"is_causal", false}}))), 2, {"causal attention"}));
}

}  // namespace
}  // namespace burnish::testing
