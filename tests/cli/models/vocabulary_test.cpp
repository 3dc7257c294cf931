// A model learns to stop on control tokens that it lacks, or has never been trained on.

#include "cli/support/online_job.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

struct Vocabularies : OnlineJobs {
  /// Its eight tags take the tokenizer's 49 tokens past the models' 53 rows.
  const Path tagged =
      folder.write("tagged.jinja",
                   "<|a|><|b|><|c|><|d|>{% for m in messages %}<|{{ m.role[0] }}1|>{{ m.content }}<|shut|>{% endfor %}"
                   "{% if add_generation_prompt %}<|a1|>{% endif %}");
  const Path chats = folder.write("chats.jsonl", R"({"instruction": "why", "output": "so"})");

  Path sft(const Path& base, const std::string& name, const Words& options) {
    last = run_ok(Words{"sft", "--model_name_or_path", base, "--dataset_name", chats, "--output_dir", folder / name,
                        "--use_peft", "--lora_target_modules", "all-linear", "--learning_rate", "0.03",
                        "--lora_dropout", "0", "--logging_steps", "1"} +
                  options);
    return folder / name;
  }

  static Json answer(const Path& model) {
    return run_ok({"generate", "--model_name_or_path", model, "--prompt", "why", "--temperature", "0", "--json",
                   "--max_new_tokens", "9"})
        .lines()[0];
  }

  static Json trained_tokens(const Path& adapter) {
    return read_json_object(adapter / "adapter_config.json").value("trainable_token_indices", Json());
  }
};

TEST_F(Vocabularies, GrowByATemplatesTokensAndTheResultStopsOnThem) {
  for (const std::string family : {"llama2", "qwen3"}) {
    const Path out = sft(model(family), family, {"--chat_template_path", tagged, "--max_steps", "60"});
    const Json tokens = {49, 50, 51, 52, 53, 54, 55, 56};
    const Json untied = {{"embed_tokens", tokens}, {"lm_head", tokens}};
    EXPECT_EQ(trained_tokens(out), family == "llama2" ? untied : Json({{"embed_tokens", tokens}}));
    EXPECT_EQ(answer(out)["completion"], "so");
    EXPECT_EQ(answer(out)["completion_ids"].back(), 54);
    EXPECT_THAT(read_file(out / "README.md"), HasSubstr("54])"));

    const Path merged = folder / (family + "-merged");
    run_ok({"merge", "--dtype", "float32", "--model_name_or_path", out, "--output_dir", merged});
    EXPECT_EQ(read_json_object(merged / "config.json").at("vocab_size"), 57);
    EXPECT_EQ(answer(merged), answer(out));
    EXPECT_NEAR(evaluate("sft", merged, {"--dataset_name", chats})["eval_loss"],
                evaluate("sft", out, {"--dataset_name", chats})["eval_loss"], 1e-5);
  }
}

TEST_F(Vocabularies, GrowAlikeOnEveryLayoutAndAcrossAResume) {
  for (const Words& tuning : {Words{}, Words{"--use_peft", "false"}}) {
    const Words job =
        tuning + Words{"--chat_template_path",  tagged, "--max_steps", "3", "--save_steps", "1", "--optim", "sgd",
                       "--overwrite_output_dir"};
    const Path base = model("qwen3");
    const Path whole = sft(base, "whole", job);
    EXPECT_TRUE(same_run(sft(base, "resumed", job + Words{"--resume_from_checkpoint", whole / "checkpoint-2"}), whole));
    for (const Words& layout : {Words{"--num_processes", "2", "--zero_stage", "3"},
                                Words{"--num_processes", "2", "--pipeline_stages", "2"}, Words{"--device", "sim"}})
      EXPECT_TRUE(same_run(sft(base, "other", job + layout), whole, 1e-4));
  }
}

TEST_F(Vocabularies, OfAReferenceGrowWithThePolicys) {
  rows = folder.write("pairs.jsonl", R"({"instruction": "why", "chosen": "so", "rejected": "no"})");
  const Path out =
      train("dpo", model("llama2"), "dpo", {"--use_peft", "--chat_template_path", tagged, "--max_steps", "2"});
  EXPECT_NEAR(logged(out)[0]["loss"], std::log(2), 1e-5);
  EXPECT_LT(evaluate("dpo", out)["eval_loss"], std::log(2));
}

TEST_F(Vocabularies, ARewardAdapterKeepsOnlyTheEmbeddingsRows) {
  const Path tuned = sft(model("llama2"), "sft", {"--chat_template_path", tagged, "--max_steps", "1"});
  rows = folder.write("pairs.jsonl", R"({"instruction": "why", "chosen": "so", "rejected": "no"})");
  EXPECT_EQ(trained_tokens(train("reward", tuned, "reward", {"--max_steps", "1"})),
            Json({{"embed_tokens", trained_tokens(tuned)["embed_tokens"]}}));
}

TEST_F(Vocabularies, RowsThatWereNeverTrainedAreTrainedUnderAnAdapter) {
  const Path base = model("llama2");
  EXPECT_TRUE(trained_tokens(sft(base, "known", {"--max_steps", "1"})).is_null());
  Weights weights = read_weights(base, "model");
  weights.at("model.embed_tokens.weight")[3].zero_();
  weights.at("lm_head.weight")[5].copy_(weights.at("lm_head.weight")[50]);
  write_weights(base, "model", weights);
  const Path out = sft(base, "unknown", {"--max_steps", "60"});
  EXPECT_THAT(last.err, HasSubstr(R"(has not learnt "<|user|>", "<|end|>", so)"));
  EXPECT_EQ(trained_tokens(out)["lm_head"], Json({3, 5}));
  EXPECT_EQ(answer(out)["completion"], "so");
  sft(base, "whole", {"--max_steps", "1", "--lora_modules_to_save", "embed_tokens", "lm_head"});
  EXPECT_THAT(last.err, Not(HasSubstr("has not learnt")));
}

TEST_F(Vocabularies, AnAdapterWithResizedTablesLoadsAndKeepsThem) {
  const Path start = adapter("llama2");
  const Weights base = read_weights(golden_path("models/llama2/model"), "model");
  Weights weights = read_weights(start, "adapter_model");
  for (const std::string table : {"model.embed_tokens.weight", "lm_head.weight"})
    weights["base_model.model." + table] = at::cat({base.at(table), base.at(table).narrow(0, 7, 2)}) * 2;
  write_weights(start, "adapter_model", weights);
  const Path out = sft(start, "out", {"--max_steps", "1"});
  run_ok({"merge", "--model_name_or_path", out, "--output_dir", folder / "merged"});
  EXPECT_TRUE(close(read_weights(folder / "merged", "model").at("lm_head.weight"),
                    weights.at("base_model.model.lm_head.weight").to(at::kFloat)));
}

}  // namespace
}  // namespace burnish::testing
