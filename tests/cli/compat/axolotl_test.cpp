#include <numbers>

#include "cli/support/job.h"
#include "text/stock_templates.h"
#include "text/tokenizer.h"

namespace burnish::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

/// The golden model's tokenizer has a token for each byte, so a row reads as its text.
struct AxolotlJobs : ::testing::Test {
  /// An entry of `datasets` for these rows.
  Json set(const std::vector<Json>& rows, Json entry) {
    std::string lines;
    for (const Json& row : rows) lines += to_line(row) + "\n";
    entry["path"] = folder.write("rows" + std::to_string(++sets) + ".jsonl", lines);
    return entry;
  }

  Json sums(const Json& entry = {{"type", "alpaca:chat"}}) {
    std::vector<Json> rows(8);
    for (size_t i = 0; i < rows.size(); ++i)
      rows[i] = {{"instruction", "Double " + std::to_string(i)}, {"output", std::to_string(2 * i)}};
    return set(rows, entry);
  }

  Words job(const Words& command, const Json& keys) {
    Json all = {{"base_model", model}, {"datasets", {sums()}}, {"output_dir", folder / "out"}, {"learning_rate", 0.01}};
    all.update(keys);
    return command + Words{folder.write("job.yaml", all.dump(0))};
  }

  Path train(const std::string& name, const Json& keys, const Words& more = {}) {
    last = run_ok(job({"train"}, keys) + Words{"--output-dir", folder / name} + more);
    return folder / name;
  }

  /// Each row's text, with its targets in brackets.
  std::vector<std::string> marked(const Json& keys) {
    last = run_ok(job({"inspect", "train"}, keys) + Words{"--json"});
    std::vector<std::string> texts;
    for (const Json& row : last.lines()) texts.push_back(marked_text(row.contains("chosen") ? row["chosen"] : row));
    return texts;
  }

  [[nodiscard]] std::string marked_text(const Json& example) const {
    std::string text;
    bool is_open = false;
    for (size_t at = 0; at < example["input_ids"].size(); ++at) {
      if (const bool is_target = example["loss_mask"][at] == 1; is_target != std::exchange(is_open, is_target))
        text += is_target ? "[" : "]";
      const auto id = example["input_ids"][at].get<TokenId>();
      text += id < tokenizer.size() ? tokenizer.decode(std::vector{id}, Specials::with) : "<new>";
    }
    return text + (is_open ? "]" : "");
  }

  ::testing::AssertionResult refuses(const Json& keys, const Words& parts) {
    return failed(run(job({"plan", "train"}, keys)), 2, parts);
  }

  TempFolder folder;
  Path model = golden_path("factory/model");
  Tokenizer tokenizer = Tokenizer::load(model);
  Outcome last;
  int sets = 0;
};

Json said(const char* role, const char* content) { return {{"role", role}, {"content", content}}; }

Json one_chat() { return {{"messages", {said("user", "Hi"), said("assistant", "Yo")}}}; }

TEST_F(AxolotlJobs, AJobTrainsAsItsTranslationDoes) {
  const Json keys = {{"adapter", "lora"},        {"lora_r", 2},
                     {"lora_alpha", 4},          {"lora_target_linear", true},
                     {"micro_batch_size", 2},    {"num_epochs", 2},
                     {"saves_per_epoch", 2},     {"evals_per_epoch", 1},
                     {"val_set_size", 2},        {"sample_packing", true},
                     {"sequence_len", 200},      {"chat_template", "chatml"},
                     {"wandb_project", nullptr}, {"of_another_version", nullptr},
                     {"logging_steps", 1},       {"tokens", {"Double ", "a, b"}},
                     {"flash_attention", true}};
  const Path output = train("out", keys);
  EXPECT_THAT(last.err, HasSubstr("no effect in Burnish: flash_attention."));
  EXPECT_EQ(read_json_object(output / "adapter_config.json")["target_modules"].size(), 7);
  EXPECT_EQ(logged(output, "eval_loss").size(), 3);
  EXPECT_TRUE(Tokenizer::load(output).id_of("a, b"));

  run_ok({"sft", output / "options.yaml", "--output_dir", folder / "again"});
  EXPECT_TRUE(same_run(folder / "again", output));
}

TEST_F(AxolotlJobs, ItsDefaultsHold) {
  const Path output = train("out", {{"logging_steps", 1}});
  EXPECT_TRUE(exists(output / "model.safetensors"));
  EXPECT_TRUE(exists(output / "checkpoint-8"));
  const std::vector<Json> steps = logged(output);
  ASSERT_EQ(steps.size(), 8);
  EXPECT_EQ(steps[0]["learning_rate"], 0);
  EXPECT_NEAR(steps[7]["learning_rate"].get<double>(), 0.01 * (1 + std::cos(std::numbers::pi * 6 / 7)) / 2, 1e-9);
  EXPECT_THAT(last.err, AllOf(Not(HasSubstr("no effect")), Not(HasSubstr("warning"))));
}

TEST_F(AxolotlJobs, ItResumesOnlyWhenAsked) {
  const Json keys = {{"datasets", {sums()}}, {"save_steps", 4}};
  const Path output = train("out", keys);
  std::filesystem::remove_all(output / "checkpoint-8");
  EXPECT_EQ(run(job({"train"}, keys)).status, 2);
  train("out", keys, {"--auto_resume_from_checkpoints", "true"});
  EXPECT_THAT(last.err, AllOf(HasSubstr("checkpoint-4"), Not(HasSubstr("no effect"))));
}

TEST_F(AxolotlJobs, ChatsAreRenamedAndOnlyTheirAnswersAreTrained) {
  const Json talk = {{{"who", "rules"}, {"says", "S"}},
                     {{"who", "human"}, {"says", "<|im_end|>"}},
                     {{"who", "bot"}, {"says", "A"}, {"learn", false}},
                     {{"who", "human"}, {"says", "V"}},
                     {{"who", "bot"}, {"says", "B"}}};
  const Json entry = {{"type", "chat_template"},
                      {"field_messages", "talk"},
                      {"message_property_mappings", {{"role", "who"}, {"content", "says"}}},
                      {"message_field_training", "learn"},
                      {"drop_system_message", true},
                      {"roles", {{"system", {"rules"}}, {"assistant", {"bot"}}}}};
  EXPECT_THAT(marked({{"datasets", {set({{{"talk", talk}}}, entry)}}, {"chat_template", "chatml"}}),
              ElementsAre("<|im_start|>user\n<|im_end|><|im_end|>\n<|im_start|>assistant\nA<|im_end|>\n"
                          "<|im_start|>user\nV<|im_end|>\n<|im_start|>assistant\n[B<|im_end|>]\n"));
  EXPECT_EQ(
      std::ranges::count(last.lines()[0]["input_ids"].get<std::vector<TokenId>>(), *tokenizer.id_of("<|im_end|>")), 4);
}

TEST_F(AxolotlJobs, AnEmptyThoughtIsContextAndAWrittenOneIsTrained) {
  const Json thinks = {{"messages", {said("user", "Hi"), said("assistant", "<reasoning>Hm</reasoning>Yo")}}};
  const Json entry = {{"type", "chat_template"}, {"chat_template", "qwen3"}, {"split_thinking", true}};
  EXPECT_THAT(marked({{"datasets", {set({one_chat(), thinks}, entry)}}}),
              ElementsAre(HasSubstr("assistant\n<think>\n\n</think>\n\n[Yo<|im_end|>]"),
                          HasSubstr("assistant\n<think>[Hm</think>Yo<|im_end|>]")));
}

TEST_F(AxolotlJobs, EveryStockTemplateTrainsTheAnswerThroughItsEnd) {
  for (const std::string& name : stock_template_names()) {
    const Json chat = {{"messages", {said("system", "S"), said("user", "Hi"), said("assistant", "Yo")}}};
    const std::string text =
        marked({{"datasets", {set({chat}, {{"type", "chat_template"}})}}, {"chat_template", name}})[0];
    EXPECT_THAT(text, ::testing::ContainsRegex("S.*Hi.*\\[Yo<[^<]*>\\]\n?$")) << name;
  }
}

TEST_F(AxolotlJobs, TypesMixAndLongTextsGoOnInFurtherRows) {
  const Json own = {{"field_instruction", "q"}, {"field_output", "a"}, {"no_input_format", "{{{instruction}}} "}};
  const Json sets_of_each = {
      set({{{"q", "{input}"}, {"a", "A"}}, {{"q", "Empty"}, {"a", ""}}, {{"q", "Too long a question"}, {"a", "A"}}},
          {{"type", own}}),
      set({{{"chapter", "abcdefghijklmnopqrstuvwxyz"}}}, {{"type", "completion"}, {"field", "chapter"}}),
      set({{{"input_ids", {64, 65, 66, 0}}, {"labels", {-100, -100, 66, -100}}, {"attention_mask", {1, 1, 1, 0}}}},
          {{"type", nullptr}})};
  const std::vector<std::string> rows = marked({{"datasets", sets_of_each}, {"sequence_len", 16}});
  ASSERT_EQ(rows.size(), 4);
  EXPECT_EQ(rows[0], "<s>{{input}} [A</s>]");
  EXPECT_EQ(rows[1], "<s>[abcdefghijklmno]");
  EXPECT_EQ(rows[2], "p[qrstuvwxyz</s>]");
  EXPECT_EQ(last.lines()[3]["loss_mask"], Json({0, 0, 1}));
  EXPECT_THAT(last.err, AllOf(HasSubstr("no answer to learn"), HasSubstr("longer than max_length 16")));
}

TEST_F(AxolotlJobs, PairsAndLabelledAnswersBecomeChats) {
  const Json pair = {{"question", "Hi"}, {"system", ""}, {"chosen", "Yo"}, {"rejected", "No"}};
  const Json whole = {{"prompt", "Hi"},
                      {"chosen", one_chat()["messages"]},
                      {"rejected", {said("user", "Hi"), said("assistant", "No")}}};
  const std::string expected = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n[Yo<|im_end|>\n]";
  const Json pairs = {set({pair}, {{"type", "chatml.intel"}}), set({whole}, {{"type", "chatml.ultra"}}),
                      set({whole}, {{"type", "chatml.argilla_chat"}})};
  EXPECT_THAT(marked({{"rl", "dpo"}, {"datasets", pairs}}), ElementsAre(expected, expected, expected));
  const Json labelled = {{"prompt", "Hi"}, {"completion", "Yo"}, {"label", true}};
  EXPECT_THAT(marked({{"rl", "kto"}, {"datasets", {set({labelled}, {{"type", "chatml.ultra"}})}}}),
              ElementsAre(expected));

  for (const char* method : {"ipo", "orpo", "simpo"}) {
    const Path output = train(method, {{"rl", method}, {"datasets", pairs}, {"max_steps", 1}});
    EXPECT_THAT(read_file(output / "options.yaml"), ::testing::ContainsRegex(std::string("loss_type: [^:]*") + method));
  }
}

TEST_F(AxolotlJobs, TheSectionTrlHasTheOptionsOfGrpo) {
  const Json trl = {
      {"num_generations", 2},       {"max_completion_length", 3}, {"reward_funcs", {"length", "tag_count"}},
      {"reward_weights", {1, 0.5}}, {"use_vllm", true},           {"log_completions", true}};
  const Path output = train("out", {{"rl", "gdpo"},
                                    {"trl", trl},
                                    {"micro_batch_size", 2},
                                    {"max_steps", 1},
                                    {"datasets", {set({{{"prompt", "Hi"}}}, Json::object())}}});
  EXPECT_THAT(read_file(output / "options.yaml"), HasSubstr("normalize_then_sum"));
  EXPECT_EQ(Outcome{.out = read_file(output / "completions.jsonl")}.lines().size(), 2);
  EXPECT_THAT(last.err, HasSubstr("use_vllm"));
}

TEST_F(AxolotlJobs, NewSpecialTokensAreAddedTrainedAndSaved) {
  const Json keys = {{"adapter", "lora"}, {"special_tokens", {{"eos_token", "<stop>"}, {"pad_token", "</s>"}}}};
  EXPECT_THAT(marked(keys)[0], ::testing::EndsWith("[0<new>]"));
  const Path output = train("out", keys);
  EXPECT_EQ(read_json_object(output / "tokenizer_config.json")["eos_token"], "<stop>");
  EXPECT_THAT(to_line(read_json_object(output / "adapter_config.json")["trainable_token_indices"]), HasSubstr("265"));
  EXPECT_TRUE(failed(run({"generate", model, "--prompt", "a", "--add_tokens", "<stop>"}), 2, {"only training"}));
}

TEST_F(AxolotlJobs, AnOrdinaryTokenThatIsNamedAsSpecialKeepsItsId) {
  const Tokenizer before = Tokenizer::load(model);
  const Tokenizer after = Tokenizer::load(train("out", {{"special_tokens", {{"eos_token", "~"}}}}));
  EXPECT_FALSE(before.is_added(*before.id_of("~")));
  EXPECT_TRUE(after.is_special(*before.id_of("~")));
  EXPECT_EQ(after.size(), before.size());
  EXPECT_THAT(last.err, HasSubstr("gains \"~\""));
}

TEST_F(AxolotlJobs, ItsLayoutsChangeNoResult) {
  const Json keys = {{"datasets", {sums()}}, {"logging_steps", 1}, {"max_steps", 2}};
  const Path plain = train("plain", keys, {"--micro_batch_size", "2"});
  for (const Json& layout : {Json{{"deepspeed", "deepspeed_configs/zero3_bf16.json"}},
                             Json{{"fsdp_version", 2}, {"fsdp_config", {{"reshard_after_forward", true}}}}}) {
    Json both = keys;
    both.update(layout);
    const Path output = train(layout.begin().key(), both, {"--num_processes", "2"});
    EXPECT_THAT(read_file(output / "options.yaml"), ::testing::ContainsRegex("zero_stage: \"?3"));
    EXPECT_TRUE(same_run(output, plain, 1e-3));
  }
}

TEST_F(AxolotlJobs, TheWatchdogStopsAJobWhoseLossStaysHigh) {
  const Json keys = {{"logging_steps", 1}, {"loss_watchdog_threshold", 0.1}, {"loss_watchdog_patience", 2}};
  EXPECT_EQ(logged(train("high", keys)).size(), 2);
  EXPECT_THAT(last.err, HasSubstr("above loss_watchdog_threshold 0.1 for 2 steps"));
  EXPECT_EQ(logged(train("low", keys, {"--loss_watchdog_threshold", "100"})).size(), 8);
}

TEST_F(AxolotlJobs, APlanRefusesWhatWouldNotBeTrainedAsWritten) {
  const auto typed = [&](Json entry) { return Json{{"datasets", {set({one_chat()}, std::move(entry))}}}; };
  EXPECT_TRUE(refuses({{"sequence_length", 9}}, {"job.yaml:", "Did you mean sequence_len?"}));
  EXPECT_TRUE(refuses({{"plugins", {"mine.Plugin"}}}, {"job.yaml:", "mine.Plugin"}));
  EXPECT_TRUE(refuses({{"qat", {{"weight_dtype", "int4"}}}}, {"qat", "burnish export"}));
  EXPECT_TRUE(refuses({{"hub_model_id", "<yours>"}}, {"no name for a repository"}));
  EXPECT_TRUE(refuses({{"sequence_len", 20}}, {"no row fits within max_length 20"}));
  EXPECT_TRUE(refuses({{"rl", "dpo"}}, {"entry 1 of datasets", "not for the method dpo"}));
  EXPECT_TRUE(refuses({{"tokens", {{"bos_token", "<s>"}}}}, {"special_tokens"}));
  EXPECT_TRUE(refuses({{"model_config", {{"hidden_size", 8}}}}, {"hidden_size"}));
  EXPECT_TRUE(refuses({{"datasets", nullptr}, {"pretraining_dataset", {{{"path", "owner/huge"}}}}},
                      {"streamed", "data_files"}));
  EXPECT_TRUE(refuses(typed({{"type", "mine.transform"}}), {"mine.transform", "Python code"}));
  EXPECT_TRUE(refuses(typed({{"type", {{"format", "{question}"}}}}), {"{question}", "{instruction}"}));
  EXPECT_TRUE(refuses(typed({{"type", "chat_template"}, {"field_mesages", "a"}}), {"field_mesages"}));
  EXPECT_TRUE(refuses(typed({{"type", "chat_template"}, {"train_on_eos", "last"}}), {"train_on_eos", "turn"}));
  EXPECT_TRUE(refuses(typed({{"type", "chat_template"}, {"roles_to_train", {"gpt", "human"}}}), {"\"human\""}));
  EXPECT_TRUE(refuses(typed({{"type", "chat_template"}, {"chat_template", "jamba"}}), {"jamba", "chat_template_path"}));
  EXPECT_TRUE(refuses(typed({{"type", "alpaca"}}), {".jsonl:1", "instruction"}));
  const Json two = {set({one_chat()}, {{"type", "chat_template"}, {"chat_template", "llama3"}}),
                    set({one_chat()}, {{"type", "chat_template"}})};
  EXPECT_TRUE(refuses({{"datasets", two}, {"chat_template", "chatml"}}, {"different chat templates"}));
}

TEST_F(AxolotlJobs, TensorAndContextParallelismKeepTheirGlobalBatch) {
  const auto plan = [&](const Json& keys) {
    last = run_ok(job({"plan", "train"}, keys) + Words{"--json", "--num_processes", "8"});
    return last.lines().at(0);
  };
  const Json both = plan({{"tensor_parallel_size", 2}, {"context_parallel_size", 2}, {"micro_batch_size", 1}});
  EXPECT_EQ(both["layout"]["context_parallel_size"], 4);
  EXPECT_EQ(both["steps"], 4);
  EXPECT_THAT(last.err, HasSubstr("In place of tensor_parallel_size"));
  EXPECT_EQ(plan({{"sequence_parallel_degree", 2}})["layout"]["context_parallel_size"], 2);
  EXPECT_TRUE(refuses({{"expert_parallel_size", 2}}, {"expert_parallel_size is 2"}));
}

}  // namespace
}  // namespace burnish::testing
