// What DPO and KTO compare the policy with.

#include <numbers>

#include "cli/support/preference_job.h"

namespace burnish::testing {
namespace {

using ::testing::HasSubstr;

struct References : PreferenceJobs {
  const Words cached = {"--precompute_ref_log_probs", "--reference_cache_dir", folder / "cache",
                        "--overwrite_output_dir"};
};

/// Changes a weight only at its end, past what a quick fingerprint reads.
void nudge(const Path& model) {
  Weights weights = read_weights(model, "model");
  weights.at("model.layers.1.mlp.up_proj.weight")[-1] += 1;
  write_weights(model, "model", weights);
}

TEST_F(References, AreThePolicyAsItStartsItsAdapterIncluded) {
  const Path start = adapter("llama2");
  for (const Words& variant : {Words{}, Words{"--load_in_4bit", "--bf16"}, cached}) {
    const std::vector<Json> lines = logged(train("dpo", start, "out", variant + Words{"--overwrite_output_dir"}));
    EXPECT_DOUBLE_EQ(lines[0]["loss"], std::numbers::ln2);
    EXPECT_NE(lines[1]["rewards/chosen"], 0);
  }
  EXPECT_NEAR(logged(train("kto", start, "kto"))[0]["loss"], 0.5, 1e-6);
  const Path against_base = train("dpo", start, "base", {"--ref_model_name_or_path", model("llama2")});
  EXPECT_GT(std::abs(logged(against_base)[0]["loss"].get<double>() - std::numbers::ln2), 1e-3);
}

TEST_F(References, KeepTheirOwnCopyOfAModuleThatThePolicyTrains) {
  const Words options = {"--use_peft", "--lora_modules_to_save", "embed_tokens", "lm_head"};
  EXPECT_TRUE(same_run(train("dpo", model("llama3"), "held", options),
                       train("dpo", model("llama3"), "cached", options + cached)));
}

TEST_F(References, CachedOrNotGiveTheSameNumbers) {
  const Path base = model("mistral");
  const Words options = {"--num_train_epochs", "2", "--val_size", "2", "--eval_steps", "2"};
  for (const std::string method : {"dpo", "kto"}) {
    const Path held = train(method, base, method, options);
    EXPECT_TRUE(same_run(train(method, base, "first", options + cached), held)) << method;
    EXPECT_THAT(last.err, HasSubstr("computed, 0 in the cache"));
    EXPECT_TRUE(same_run(train(method, base, "second", options + cached), held)) << method;
    EXPECT_THAT(last.err, HasSubstr(" 0 rows computed"));
  }
}

TEST_F(References, TheCacheIsNotReusedForAnotherModelTemplateOrLength) {
  std::string chats;
  for (const std::string word : {"a", "bc", "def", "ghij"}) {
    const auto turn = [](const char* role, const std::string& text) {
      return Json::array({{{"role", role}, {"content", text}}});
    };
    chats += Json({{"prompt", turn("user", word)},
                   {"chosen", turn("assistant", word + word)},
                   {"rejected", turn("assistant", "no")}})
                 .dump() +
             "\n";
  }
  rows = folder.write("chats.jsonl", chats);
  const Path base = model("llama2");
  const auto is_computed_anew = [&](const Path& start, const Words& change) {
    const Path out = train("dpo", start, "out", cached + change);
    EXPECT_DOUBLE_EQ(logged(out)[0]["loss"], std::numbers::ln2);
    return last.err.find("4 rows computed") != std::string::npos;
  };
  EXPECT_TRUE(is_computed_anew(base, {}));
  EXPECT_FALSE(is_computed_anew(model("llama2"), {"--beta", "0.5", "--ld_alpha", "0.5"})) << "a copy is the same model";

  const Path turns = folder.write("other.jinja", "{% for m in messages %}{{ m.content }}<|end|>{% endfor %}");
  for (const Words& change : {Words{"--chat_template_path", turns}, Words{"--max_length", "10"}, Words{"--bf16"},
                              Words{"--use_peft", "--load_in_8bit"}}) {
    EXPECT_TRUE(is_computed_anew(base, change)) << change[0];
  }
  EXPECT_TRUE(is_computed_anew(model("llama2", {{"rms_norm_eps", 0.1}}), {}));
  EXPECT_TRUE(is_computed_anew(adapter("llama2"), {}));
  nudge(base);
  EXPECT_TRUE(is_computed_anew(base, {}));

  for (const auto& entry : std::filesystem::directory_iterator(folder / "cache")) {
    std::string bytes = read_file(entry);
    bytes.back() ^= 1;
    write_file(entry, bytes);
  }
  EXPECT_TRUE(is_computed_anew(base, {})) << "a damaged file";
  EXPECT_TRUE(is_computed_anew(base, {"--reference_cache_dir", rows / "below-a-file"}));
  EXPECT_THAT(last.err, HasSubstr("are not cached"));
}

TEST_F(References, StayTheStartingPolicyAcrossAResume) {
  const std::vector<std::tuple<std::string, Path, Words>> jobs = {{"dpo", model("llama3"), {}},
                                                                  {"dpo", adapter("qwen2"), cached},
                                                                  {"kto", adapter("gpt2"), {}},
                                                                  {"reward", model("qwen3"), {}}};
  for (const auto& [method, start, variant] : jobs) {
    // Some of KTO's steps have only one label, and so lack the other's metrics.
    const Words options =
        variant + Words{"--batch_size", "2", "--save_steps", "2", "--logging_steps", "5", "--overwrite_output_dir"};
    const Path whole = train(method, start, "whole", options);
    const Words resume = options + Words{"--resume_from_checkpoint", whole / "checkpoint-2"};
    EXPECT_TRUE(same_run(train(method, start, "resumed", resume), whole)) << method;
    if (method == "reward") continue;
    EXPECT_TRUE(failed(run(job(method, whole / "checkpoint-2") + resume), 2, {"its reference was"})) << method;
  }
}

TEST_F(References, EvaluationTakesTheRecordedOneAndNeverTheModelItself) {
  const Path start = adapter("qwen3");
  for (const std::string method : {"dpo", "kto"}) {
    EXPECT_TRUE(failed(run(job("eval " + method, start)), 2, {"records no reference", "--ref_model_name_or_path"}));
    const Path out = train(method, start, method, {"--eval_dataset_name", rows});
    Json expected = logged(out, "eval_loss").back();
    expected.erase("step");
    expected.erase("epoch");
    EXPECT_EQ(evaluate(method, out), expected);
    EXPECT_EQ(evaluate(method, out, {"--ref_model_name_or_path", start}), expected);
    EXPECT_EQ(evaluate(method, out / (method == "dpo" ? "checkpoint-3" : "checkpoint-5")), expected);
    EXPECT_NEAR(evaluate(method, out, {"--ref_model_name_or_path", out})["eval_rewards/chosen"], 0, 1e-6);
    EXPECT_NEAR(evaluate(method, out, {"--num_processes", "2"})["eval_loss"], expected["eval_loss"], 1e-6);

    run_ok({"merge", "--dtype", "float32", "--model_name_or_path", out, "--output_dir", folder / "merged",
            "--overwrite_output_dir"});
    EXPECT_NEAR(evaluate(method, folder / "merged")["eval_loss"], expected["eval_loss"], 1e-5);
  }
  EXPECT_THAT(run_ok(job("eval dpo", folder / "dpo") + Words{"--load_in_8bit"}).err, HasSubstr("its quantisation was"));
  EXPECT_GT(evaluate("dpo", start, {"--loss_type", "simpo"})["eval_loss"], 0);

  Weights weights = read_weights(start, "adapter_model");
  weights.begin()->second += 1;
  write_weights(start, "adapter_model", weights);
  EXPECT_TRUE(failed(run(job("eval dpo", folder / "dpo")), 2, {"has changed since"}));
  std::filesystem::remove_all(start);
  EXPECT_TRUE(failed(run(job("eval dpo", folder / "dpo")), 2, {"cannot be had", "--ref_model_name_or_path"}));

  train("dpo", model("qwen3"), "dpo", {"--loss_type", "orpo", "--overwrite_output_dir"});
  EXPECT_TRUE(failed(run(job("eval dpo", folder / "dpo")), 2, {"records no reference"})) << "the old record is gone";
}

TEST_F(References, MayBeOfAnotherFamilyButNotOfAnotherVocabulary) {
  const Path other = model("gpt2");
  const Words against = {"--ref_model_name_or_path", other};
  EXPECT_TRUE(same_run(train("dpo", model("llama2"), "held", against),
                       train("dpo", model("llama2"), "cached", against + cached)));
  EXPECT_TRUE(
      failed(run(job("dpo", model("llama2")) + against + Words{"--output_dir", other, "--overwrite_output_dir"}), 2,
             {"reads its model from"}));

  Json tokenizer = read_json_object(other / "tokenizer.json");
  std::swap(tokenizer["model"]["vocab"]["a"], tokenizer["model"]["vocab"]["b"]);
  write_json(other / "tokenizer.json", tokenizer);
  EXPECT_TRUE(
      failed(run(job("dpo", model("llama2")) + against), 2, {"the reference", "\"a\" to the policy", "vocabulary"}));
}

TEST_F(References, CountInThePlanUnlessTheyAreSharedOrPrecomputed) {
  const Path base = model("llama2", {{"dtype", "float32"}});
  const auto weights_need = [&](const Words& options) {
    return run_ok(job("plan dpo", base) + options + Words{"--json"}).lines().at(0)["ranks"][0]["parts"]["weights"];
  };
  const Words none = {"--loss_type", "simpo"};
  EXPECT_NE(weights_need({}), weights_need(none));
  EXPECT_EQ(weights_need(cached), weights_need(none));
  EXPECT_EQ(weights_need({"--use_peft"}), weights_need(none + Words{"--use_peft"}));
}

}  // namespace
}  // namespace burnish::testing
