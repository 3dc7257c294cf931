#include "cli/support/online_job.h"

namespace burnish::testing {
namespace {

using ::testing::HasSubstr;

struct Distill : OnlineJobs {
  Words teacher = {"--teacher_model_name_or_path", model("mistral")};
  Path student = model("qwen3");

  [[nodiscard]] Outcome attempt(const Words& options) const {
    return run(online("distill", student) + Words{"--output_dir", folder / "refused"} + options);
  }
};

TEST_F(Distill, EachDivergenceFallsOnHeldOutPrompts) {
  rows = folder.write("prompts.jsonl", random_completions(200));
  for (const std::string beta : {"0", "0.5", "1"}) {
    const Words options = {"--beta",      beta, "--optim",    "adamw", "--learning_rate", "1e-2",
                           "--max_steps", "40", "--val_size", "30",    "--eval_on_start"};
    const std::vector<Json> lines = logged(tune("distill", student, "out", teacher + options), "eval_loss");
    EXPECT_LT(lines.back()["eval_loss"], 0.8 * lines.front()["eval_loss"].get<double>()) << beta;
  }
}

TEST_F(Distill, AModelHasNothingToLearnFromItself) {
  const Path tuned = adapter("qwen3");
  const Words options = {"--teacher_model_name_or_path", tuned, "--temperature", "0.7", "--max_steps", "1"};
  const Json line = logged(tune("distill", tuned, "out", options))[0];
  EXPECT_NEAR(line.at("loss"), 0, 1e-6);
  EXPECT_THAT(last.err, HasSubstr("Check that they are two models"));
  EXPECT_NEAR(line.at("grad_norm"), 0, 1e-5);
}

TEST_F(Distill, LmbdaIsTheShareOfRowsThatAreSampled) {
  rows = folder.write("prompts.jsonl", random_completions(200));
  const auto sampled = [&](const std::string& lmbda) {
    const Words options = {"--lmbda", lmbda, "--batch_size", "200", "--max_steps", "1", "--log_completions"};
    const Path out = tune("distill", student, lmbda, teacher + options + Words{"--ignore_fields", "label"});
    return exists(out / "completions.jsonl") ? completions(out).size() : 0;
  };
  EXPECT_EQ(sampled("0"), 0);
  EXPECT_NEAR(sampled("0.25"), 50, 20);
  EXPECT_EQ(sampled("1"), 200);
}

TEST_F(Distill, AnAnswerIsAChatsLastTurnWithinTheLimits) {
  const auto turn = [](const char* role, const char* content) { return Json{{"role", role}, {"content", content}}; };
  const Json chat = {turn("user", "ab"), turn("assistant", "cd"), turn("user", "ef"), turn("assistant", "ghijkl")};
  const Path file = folder.write("chat.jsonl", to_line(Json{{"messages", chat}}) + "\n");
  const Outcome shown = run_ok({"inspect", "distillation", "--model_name_or_path", student, "--dataset_name", file,
                                "--lmbda", "0", "--max_completion_length", "3", "--max_prompt_length", "5", "--json"});
  EXPECT_THAT(shown.err, HasSubstr("Cut the end off the answer of 1 row"));
  const Json line = shown.lines().at(0);
  EXPECT_EQ(line["loss_mask"], Json({0, 0, 0, 0, 0, 1, 1, 1}));
  const auto tokens = line["input_ids"].get<std::vector<int>>();
  const Outcome prompt = run_ok({"inspect", "distill", "--model_name_or_path", student, "--dataset_name", file,
                                 "--max_prompt_length", "5", "--json"});
  EXPECT_EQ(prompt.lines().at(0)["input_ids"], Json(std::vector(tokens.begin(), tokens.begin() + 5)));
}

TEST_F(Distill, ARowHasTheSamePromptAtAnyLmbda) {
  for (const std::string row :
       {R"({"prompt": "ab", "messages": [{"role": "user", "content": "ab"}, {"role": "assistant", "content": "c"}]})",
        R"({"question": "ab", "system": "de", "completion": "c"})", R"({"text": "ab ", "completion": "c"})"}) {
    const Words inspect = {"inspect", "distill",        "--model_name_or_path",
                           student,   "--dataset_name", folder.write("row.jsonl", row),
                           "--json"};
    const auto prompt = run_ok(inspect).lines().at(0)["input_ids"].get<std::vector<int>>();
    const Json answered = run_ok(inspect + Words{"--lmbda", "0"}).lines().at(0);
    auto tokens = answered["input_ids"].get<std::vector<int>>();
    const auto mask = answered["loss_mask"].get<std::vector<int>>();
    tokens.resize(std::ranges::find(mask, 1) - mask.begin());
    EXPECT_EQ(tokens, prompt) << row;
  }
}

TEST_F(Distill, ATeacherThatShortensCompletionsIsNamed) {
  tune("distill", student, "out", {"--teacher_model_name_or_path", model("gpt2"), "--max_new_tokens", "400"});
  EXPECT_THAT(last.err, HasSubstr("the teacher has 320 positions"));
  EXPECT_THAT(read_file(folder / "out/README.md"), HasSubstr("Its teacher was"));
}

TEST_F(Distill, AResumeNeedsTheSameTeacherAndLoss) {
  tune("distill", student, "out", teacher + Words{"--save_steps", "1", "--max_steps", "1"});
  const Words resume =
      online("distill", student) + Words{"--output_dir", folder / "out", "--resume_from_checkpoint", "true"};
  EXPECT_TRUE(failed(run(resume + Words{"--teacher_model_name_or_path", student}), 2, {"teacher"}));
  EXPECT_TRUE(failed(run(resume + teacher + Words{"--temperature", "2"}), 2, {"temperature"}));
  run_ok(resume + teacher);
}

TEST_F(Distill, WhatItCannotUseIsRefused) {
  EXPECT_TRUE(failed(attempt({}), 2, {"there is no teacher", "--teacher_model_name_or_path"}));
  EXPECT_TRUE(failed(attempt({"--teacher_model_name_or_path", R"({"a": "b"})"}), 2, {"only one teacher"}));
  EXPECT_TRUE(failed(attempt(teacher + Words{"--beta", "1.5"}), 2, {"beta"}));
  EXPECT_TRUE(failed(attempt(teacher + Words{"--reward_funcs", "length"}), 2, {"reward_funcs"}));

  const Path wider = model("llama2", {{"vocab_size", 64}});
  Weights weights = read_weights(wider, "model");
  for (const char* name : {"lm_head.weight", "model.embed_tokens.weight"})
    weights.at(name) = at::constant_pad_nd(weights.at(name), {0, 0, 0, 64 - weights.at(name).size(0)});
  write_weights(wider, "model", weights);
  EXPECT_TRUE(failed(attempt({"--teacher_model_name_or_path", wider}), 2, {"logits for 64 tokens", "vocab_size"}));

  rows = folder.write("bare.jsonl", R"({"prompt": "ab"})");
  EXPECT_TRUE(failed(attempt(teacher + Words{"--lmbda", "0.5"}), 2, {"bare.jsonl", "has no answer"}));
  rows = folder.write("context.jsonl", R"({"prompt": "ab", "context": "cd"})");
  EXPECT_TRUE(failed(attempt(teacher), 2, {"context", "would be lost"}));
}

}  // namespace
}  // namespace burnish::testing
