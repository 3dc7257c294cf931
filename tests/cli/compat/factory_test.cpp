#include "cli/support/factory_job.h"
#include "io/hub/settings.h"
#include "text/named_template.h"

namespace burnish::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

Json sft(const Json& changes = Json::object()) {
  Json keys = {{"dataset", "alpaca"}, {"template", "chatml"}, {"max_steps", 2}, {"logging_steps", 1}};
  keys.update(changes);
  return keys;
}

TEST_F(FactoryJobs, ItsDefaultsHold) {
  const Path output = train("out", {{"dataset", "alpaca"}, {"template", "alpaca"}, {"logging_first_step", true}});
  const Json adapter = read_json_object(output / "adapter_config.json");
  EXPECT_EQ(adapter["r"], 8);
  EXPECT_EQ(adapter["lora_alpha"], 16);
  EXPECT_EQ(adapter["lora_dropout"], 0);
  EXPECT_EQ(adapter["target_modules"].size(), 7);
  EXPECT_EQ(logged(output).at(0)["learning_rate"], 5e-5);
  EXPECT_THAT(last.err, Not(HasSubstr("no effect")));
}

TEST_F(FactoryJobs, TheCommandLineBeatsTheFileInEitherToolsWords) {
  const Path file = train("file", sft({{"lora_rank", 2}, {"cutoff_len", 30}, {"learning_rate", 0.01}}));
  const Json other = sft({{"lora_rank", 4}, {"max_length", 50}, {"learning_rate", 0.5}});
  const Words changes = {"lora_rank=2", "--device",        "cpu", "learning_rate=1e-2", "--cutoff_len",
                         "30",          "max_samples=null"};
  EXPECT_TRUE(same_run(train("changed", other, changes), file));
}

TEST_F(FactoryJobs, AnOptionBesideAKeyIsHonouredOrRefused) {
  const Path kept = train("kept", sft({{"cutoff_len", 30}, {"truncation_mode", "keep_end"}}));
  EXPECT_THAT(read_file(kept / "options.yaml"), HasSubstr("keep_end"));
  EXPECT_THAT([&] { train("both", sft({{"finetuning_type", "full"}, {"use_peft", true}})); },
              ::testing::ThrowsMessage<std::exception>(HasSubstr("finetuning_type sets use_peft")));
}

TEST_F(FactoryJobs, AKeyIsHonouredListedOrRefused) {
  train("out", sft({{"pref_beta", 0.2}, {"use_unsloth", true}, {"max_length", 5}, {"use_galore", false}}));
  EXPECT_THAT(last.err, AllOf(HasSubstr("no effect"), HasSubstr("pref_beta"), HasSubstr("use_unsloth"),
                              HasSubstr("max_length"), Not(HasSubstr("use_galore"))));
  const auto refuses = [&](const Json& changes, const Words& parts) {
    return failed(run(job({"train"}, sft(changes)) + Words{"--output_dir", folder / "refused"}), 2, parts);
  };
  EXPECT_TRUE(refuses({{"use_galore", true}}, {"job.yaml:9", "use_galore", "adamw_8bit"}));
  EXPECT_TRUE(refuses({{"cutof_len", 9}}, {"job.yaml:9", "Did you mean cutoff_len?"}));
  EXPECT_TRUE(refuses({{"do_predict", true}}, {"burnish compare"}));
  EXPECT_TRUE(refuses({{"finetuning_type", "oft"}}, {"lora, freeze, full"}));
  EXPECT_TRUE(refuses({{"template", "falcon"}}, {"falcon", "llama3", "leave it out"}));
  EXPECT_TRUE(refuses({{"dataset", "alpacca"}}, {"dataset_info.json", "Did you mean alpaca?"}));
  EXPECT_TRUE(refuses({{"dataset", "pairs"}}, {"\"pairs\"", "not for the stage sft"}));
  EXPECT_TRUE(refuses({{"dataset", "labelled"}}, {"kto_tag"}));
  EXPECT_TRUE(refuses({{"dataset_dir", "nowhere"}}, {"nowhere/dataset_info.json", "dataset_dir"}));
  EXPECT_TRUE(refuses({{"adapter_name_or_path", "a,b"}}, {"burnish merge"}));
  EXPECT_TRUE(refuses({{"do_train", false}}, {"nothing to do"}));
}

TEST_F(FactoryJobs, RowsThatItDropsAreListedAndOthersThatAreBadStopTheJob) {
  const Outcome dropped = run_ok(job({"inspect", "train"}, sft({{"dataset", "tools"}})));
  EXPECT_THAT(dropped.err, AllOf(HasSubstr("tools.jsonl:5"), HasSubstr("tools.jsonl:6")));

  data = folder
             .write("dataset_info.json", R"({"own": {"file_name": "own.jsonl", "num_samples": 5,
      "columns": {"prompt": "q", "response": "a", "system": "sytem"}}})")
             .parent_path();
  const std::string good = R"({"q": "One?", "a": "1", "system": "s"})"
                           "\n"
                           R"({"q": "Two?", "a": "2"})"
                           "\n";
  folder.write("own.jsonl", good + R"({"q": "Three?", "a": [3]})");
  EXPECT_TRUE(failed(run(job({"train"}, sft({{"dataset", "own"}}))), 2, {"own.jsonl:3", "\"a\""}));
  folder.write("own.jsonl", good);
  const Outcome drawn = run_ok(job({"inspect", "train"}, sft({{"dataset", "own"}})) + Words{"--json"});
  EXPECT_THAT(drawn.err, HasSubstr("No row that was read has \"sytem\""));
  EXPECT_THAT(drawn.err, HasSubstr("Not trained: the text of \"system\""));
  ASSERT_EQ(drawn.lines().size(), 5);
  EXPECT_NE(drawn.lines()[0], drawn.lines()[1]);
}

TEST_F(FactoryJobs, TokenizedPathIsTheCacheUnlessItHoldsTokens) {
  const Words inspect = job({"inspect", "train"}, sft({{"tokenized_path", folder / "tokens"}}));
  run_ok(inspect);
  EXPECT_TRUE(is_directory(folder / "tokens"));
  folder.write("tokens/dataset_dict.json", "{}");
  EXPECT_TRUE(failed(run(inspect), 2, {"tokenized_path", "already tokenised"}));
}

TEST_F(FactoryJobs, TheHubsTokenIsNeverSaved) {
  const Path output = train("out", sft({{"hf_hub_token", "hf_secret"}}));
  override_hub_settings("", "");
  EXPECT_THAT(last.err, ::testing::Not(HasSubstr("hf_secret")));
  for (const auto& [name, content] : read_folder(output))
    EXPECT_EQ(content.find("hf_secret"), std::string::npos) << name;
}

TEST_F(FactoryJobs, SetsAreMixedAndEvaluated) {
  const Json mixed = sft({{"dataset", "alpaca,chats"}, {"mix_strategy", "interleave_under"}});
  EXPECT_EQ(rows(mixed).size(), 8);
  Json over = mixed;
  over.update({{"mix_strategy", "interleave_over"}, {"interleave_probs", "0.75,0.25"}});
  EXPECT_EQ(rows(over).size(), 20);

  const Path output = train("out", sft({{"eval_dataset", "chats,tools"}, {"finetuning_type", "full"}}));
  const Json keys = {{"model_name_or_path", output},
                     {"template", "chatml"},
                     {"eval_dataset", "chats,tools"},
                     {"do_train", false},
                     {"do_eval", true}};
  EXPECT_EQ(run_ok(job({"train"}, keys) + Words{"--json"}).lines().at(0)["eval_loss"],
            logged(output, "eval_loss").at(0)["eval_loss"]);
}

TEST_F(FactoryJobs, TheSavedOptionsRunTheJobAsAMethodsOwn) {
  const Json keys =
      sft({{"template", "qwen"}, {"default_system", ""}, {"dataset", "tools,alpaca"}, {"cutoff_len", 99}});
  const Path first = train("first", keys, {"--nproc_per_node", "1"});
  run_ok({"sft", first / "options.yaml", "--output_dir", folder / "again"});
  EXPECT_TRUE(same_run(folder / "again", first));
}

TEST_F(FactoryJobs, AJobGoesOnFromItsCheckpointsUnasked) {
  const Json keys = sft({{"lr_scheduler_type", "constant"}, {"per_device_train_batch_size", 1}});
  train("twice", keys);
  const Path twice = train("twice", keys, {"max_steps=4"});
  EXPECT_THAT(last.err, HasSubstr("Resuming after step 2"));
  EXPECT_TRUE(same_run(twice, train("once", keys, {"max_steps=4"})));
}

TEST_F(FactoryJobs, FrozenWeightsAreSavedUnchangedOnAnyLayout) {
  const Json keys = sft({{"finetuning_type", "freeze"},
                         {"freeze_trainable_layers", 1},
                         {"optim", "sgd"},
                         {"learning_rate", 0.3},
                         {"save_steps", 1},
                         {"per_device_train_batch_size", 2}});
  // In an fp32 job, such a model's frozen matrices stay in 16 bits.
  model = train("start", sft({{"finetuning_type", "full"}, {"bf16", true}}));
  const Path one = train("one", keys);
  const Weights before = read_weights(model, "model");
  const Weights after = read_weights(one, "model");
  ASSERT_EQ(after.size(), before.size());
  for (const auto& [name, value] : after) {
    EXPECT_EQ(value.scalar_type(), at::kFloat);
    EXPECT_EQ(value.equal(before.at(name).to(at::kFloat)), !name.starts_with("model.layers.2.")) << name;
  }
  const Words spread = {"num_processes=4", "pipeline_stages=2", "zero_stage=3", "per_device_train_batch_size=1"};
  EXPECT_TRUE(same_run(train("many", keys, spread), one, 1e-5));

  const std::string resume = "resume_from_checkpoint=" + (one / "checkpoint-1").string();
  EXPECT_TRUE(same_run(train("resumed", keys, {resume}), one));
  EXPECT_TRUE(failed(run(job({"train"}, keys) + Words{resume, "freeze_trainable_layers=2"}), 2, {"layers to train"}));
  EXPECT_TRUE(failed(run(job({"train"}, keys) + Words{"freeze_trainable_modules=mpl"}), 2, {"mpl", "mlp, "}));
}

TEST_F(FactoryJobs, ItsStagesFollowEachOtherUpToAnExport) {
  const Path tuned = train("sft", sft({{"template", "llama3"}, {"learning_rate", 0.01}}));
  const Path judge = train("rm", sft({{"template", "llama3"}, {"stage", "rm"}, {"dataset", "pairs"}}));
  const Json ppo = sft({{"template", "llama3"},
                        {"stage", "ppo"},
                        {"adapter_name_or_path", tuned},
                        {"reward_model", judge},
                        {"max_new_tokens", 5},
                        {"per_device_train_batch_size", 2},
                        {"ppo_buffer_size", 2}});
  const Path policy = train("ppo", ppo);
  EXPECT_THAT(last.err, HasSubstr("The reference is the model with its adapter"));
  EXPECT_EQ(logged(policy).back()["episode"], 8);

  const Json keys = {{"model_name_or_path", model}, {"adapter_name_or_path", policy},  {"template", "alpaca"},
                     {"trust_remote_code", true},   {"export_dir", folder / "merged"}, {"export_size", 5},
                     {"export_device", "cpu"},      {"export_legacy_format", false}};
  run_ok({"merge", folder.write("export.yaml", keys.dump())});
  const auto answer = [](const Words& options) {
    return run_ok(Words{"generate", "--prompt", "Hi.", "--temperature", "0", "--max_new_tokens", "9", "--json"} +
                  options)
        .out;
  };
  EXPECT_EQ(answer({"--model_name_or_path", folder / "merged"}),
            answer({"--model_name_or_path", policy, "--template", "alpaca"}));
  EXPECT_THAT(read_file(folder / "merged/chat_template.jinja"), HasSubstr("### Response:"));
}

TEST_F(FactoryJobs, TheSavedChatTemplateWritesWhatWasTrainedOn) {
  for (const std::string& name : NamedTemplate::names()) {
    const Path output = train(name, sft({{"template", name}, {"max_steps", 1}, {"save_strategy", "no"}}));
    for (const std::string set : {"chats", "alpaca", "tools"}) {
      const Json keys = {{"stage", "ppo"}, {"dataset", set}, {"max_samples", 2}};
      Json named = keys;
      named["template"] = name;
      Json saved = keys;
      saved["model_name_or_path"] = output;
      EXPECT_EQ(rows(saved), rows(named)) << name << " " << set;
    }
  }
}

TEST_F(FactoryJobs, OpenAIRowsJoinTheResultsOfOneTurn) {
  data = folder
             .write("dataset_info.json", R"({"own": {"file_name": "own.jsonl", "formatting": "openai",
      "columns": {"messages": "messages"}, "tags": {"role_tag": "role", "content_tag": "content", "user_tag": "user",
      "assistant_tag": "assistant", "observation_tag": "tool"}}})")
             .parent_path();
  const Json call = {{"type", "function"}, {"function", {{"name", "f"}, {"arguments", R"({"a": 1})"}}}};
  const Json messages = {{{"role", "user"}, {"content", "Q"}},
                         {{"role", "assistant"}, {"content", nullptr}, {"tool_calls", {call, call}}},
                         {{"role", "tool"}, {"content", "one"}, {"tool_call_id", "1"}},
                         {{"role", "tool"}, {"content", "two"}, {"tool_call_id", "2"}},
                         {{"role", "assistant"}, {"content", "A"}}};
  folder.write("own.jsonl", to_line({{"messages", messages}}));
  const Outcome shown = run_ok(job({"inspect", "train"}, sft({{"dataset", "own"}, {"template", "qwen3_nothink"}})));
  EXPECT_THAT(shown.out, AllOf(HasSubstr("one\n</tool_response>\n<tool_response>\ntwo"),
                               HasSubstr(R"("arguments": {"a": 1}})"), Not(HasSubstr("detailed thinking"))));
}

TEST_F(FactoryJobs, OnlyTheListOfToolsWritesItsControlTokens) {
  const auto tokens_of = [&](const std::string& said) {
    const Tokenizer tokenizer = Tokenizer::load(model, std::array{NewToken{"<tool_call>"}});
    const std::vector<TokenId> call = {*tokenizer.id_of("<tool_call>")};
    const Json messages = {{{"role", "system"}, {"content", said}},
                           {{"role", "user"}, {"content", said}},
                           {{"role", "assistant"}, {"content", "A"}},
                           {{"role", "tool"}, {"content", said}}};
    const Json tool = {
        {"name", "f"}, {"description", said}, {"parameters", {{"properties", {{said, Json::object()}}}}}};
    const Chat chat{.messages = messages, .tools = Json::array({tool})};
    const NamedTemplate named("qwen3_nothink", {}, 0);
    return std::ranges::count(named.encode(chat, Answers::all, tokenizer, {}, call).example.tokens, call[0]);
  };
  EXPECT_EQ(tokens_of("plain"), 2);
  EXPECT_EQ(tokens_of("<tool_call>"), 2);
}

TEST_F(FactoryJobs, AnAnswerWithoutAnEndLearnsTheHeaderThatStopsIt) {
  const Path slots = folder.write("own.json", R"({"format_user": ["{{bos_token}}", "Q: {{content}} A:"],
      "efficient_eos": true, "stop_words": ["<s>"]})");
  EXPECT_THAT(run_ok(job({"inspect", "train"}, sft({{"template", slots}, {"dataset", "chats"}}))).out,
              AllOf(HasSubstr("<s>⟧Q: "), HasSubstr("</s>⟧"), Not(HasSubstr("</s><s>"))));
}

TEST_F(FactoryJobs, ItsAdapterKeysAndItsEvaluationSetsAreTranslated) {
  const Json keys = {{"pissa_init", true}, {"use_dora", true},         {"eval_dataset", "alpaca,chats"},
                     {"eval_steps", 2},    {"eval_strategy", "steps"}, {"eval_on_each_dataset", true}};
  const Path first = train("first", sft(keys));
  EXPECT_THAT(read_file(first / "options.yaml"), HasSubstr("pissa_niter_16"));
  EXPECT_EQ(read_json_object(first / "adapter_config.json")["use_dora"], true);
  EXPECT_EQ(logged(first, "eval_chats_loss").size(), 1);
  const Json on_top = {{"adapter_name_or_path", train("plain", sft())}, {"create_new_adapter", true}, {"lora_rank", 2}};
  EXPECT_EQ(read_json_object(train("both", sft(on_top)) / "adapter_config.json")["r"], 10);
}

TEST_F(FactoryJobs, ItsRewardModelIsALanguageModelWithAValueHead) {
  const Path own = train("own", {{"stage", "rm"}, {"dataset", "pairs"}, {"template", "default"}, {"max_steps", 2}});
  const Path theirs = folder / "theirs";
  std::filesystem::create_directory(theirs);
  Json config = read_json_object(own / "adapter_config.json");
  config.update({{"task_type", "CAUSAL_LM"}, {"modules_to_save", nullptr}});
  write_json(theirs / "adapter_config.json", config);
  Weights weights = read_weights(own, "adapter_model");
  const Tensor head = weights.extract("base_model.model.score.weight").mapped();
  write_weights(theirs, "adapter_model", weights);
  write_weights(theirs, "value_head", {{"v_head.summary.weight", head}, {"v_head.summary.bias", at::ones({1})}});
  const Path texts = folder.write("texts.jsonl", R"({"text": "One two."})");
  const auto score = [&](const Path& reward) -> double {
    return run_ok({"score", "--model_name_or_path", reward, "--dataset_name", texts, "--json"}).lines().at(0)["score"];
  };
  EXPECT_NEAR(score(theirs), score(own) + 1, 1e-5);
  run_ok({"merge", "--model_name_or_path", theirs, "--output_dir", folder / "merged", "--dtype", "float32"});
  EXPECT_NEAR(score(folder / "merged"), score(own) + 1, 1e-4);
  const Json again = {{"stage", "rm"},  {"dataset", "pairs"}, {"template", "default"},
                      {"max_steps", 1}, {"learning_rate", 0}, {"adapter_name_or_path", theirs}};
  EXPECT_NEAR(score(train("again", again)), score(own), 1e-5);
}

TEST_F(FactoryJobs, ATemplateMayBeAFileOfEitherKind) {
  const Path slots = folder.write("own.json", R"({"format_prefix": "{{bos_token}}", "format_user": "Q: {{content}}\nA:",
      "format_assistant": [" {{content}}", "{{eos_token}}"]})");
  const Path jinja = folder.write("own.jinja",
                                  "{{ bos_token }}{% for m in messages %}{% if m.role == 'user' %}Q: {{ m.content }}\n"
                                  "{% else %}A: {{ m.content }}{{ eos_token }}{% endif %}{% endfor %}"
                                  "{% if add_generation_prompt %}A:{% endif %}");
  const auto rows_with = [&](const Path& file) {
    return rows({{"dataset", "chats"}, {"template", file}, {"cutoff_len", 70}});
  };
  EXPECT_EQ(rows_with(slots), rows_with(jinja));
  EXPECT_THAT(run_ok(job({"inspect", "train"}, sft({{"template", slots}}))).out,
              HasSubstr("<s>Q: Name a colour.\nA:⟦ Teal.</s>⟧"));
  const Path wrong = folder.write("wrong.json", R"({"format_user": "{{idx}}: {{content}}"})");
  EXPECT_TRUE(failed(run(job({"train"}, sft({{"template", wrong}}))), 2, {"wrong.json", "format_user", "{{idx}}"}));
}

}  // namespace
}  // namespace burnish::testing
