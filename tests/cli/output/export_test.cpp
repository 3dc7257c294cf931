#include <gmock/gmock.h>

#include "cli/support/job.h"
#include "io/formats/gguf.h"
#include "model/loading/files.h"

namespace burnish::testing {
namespace {

using ::testing::HasSubstr;

/// The golden tokenizer has a token for each character, which llama.cpp has no kind for.
struct Shipping : ::testing::Test {
  Shipping() { write_tokenizer({{"type", "ByteLevel"}, {"add_prefix_space", false}}); }

  void write_tokenizer(const Json& pre_tokenizer) const {
    const Path golden = golden_path("models/tokenizer");
    write_folder(folder / "tokenizer", read_folder(golden));
    Json definition = read_json_object(golden / "tokenizer.json");
    Json& vocabulary = definition["model"]["vocab"];
    for (const auto& [character, spelling] : {std::pair{" ", "Ġ"}, std::pair{"\n", "Ċ"}}) {
      const int id = vocabulary[character];
      vocabulary.erase(character);
      vocabulary[spelling] = id;
    }
    vocabulary["Ġa"] = 49;
    definition["model"]["merges"] = Json::array({"Ġ a"});
    definition["pre_tokenizer"] = pre_tokenizer;
    definition["decoder"] = {{"type", "ByteLevel"}};
    write_json(folder / "tokenizer/tokenizer.json", definition);
  }

  [[nodiscard]] Words source(const Path& model, const Path& adapter = {}) const {
    const Words words = {"--model_name_or_path", model, "--tokenizer_name_or_path", folder / "tokenizer", "--json"};
    return adapter.empty() ? words : words + Words{"--adapter_name_or_path", adapter};
  }

  [[nodiscard]] Words tuned(const std::string& family) const {
    return source(golden_path("models/" + family + "/model"), golden_path("models/" + family + "/adapter"));
  }

  /// Qwen3's golden adapter, with its update times `factor`.
  [[nodiscard]] Words faintly_tuned(double factor) const {
    write_folder(folder / "faint", read_folder(golden_path("models/qwen3/adapter")));
    Json config = read_json_object(folder / "faint" / adapter_config_name);
    config["lora_alpha"] = config["lora_alpha"].get<double>() * factor;
    write_json(folder / "faint" / adapter_config_name, config);
    return source(golden_path("models/qwen3/model"), folder / "faint");
  }

  [[nodiscard]] Outcome exported(const Words& options) const {
    return run(Words{"export", "--output", file} + options);
  }

  TempFolder folder;
  Path file = folder / "out/model.gguf";
};

TEST_F(Shipping, EachKindOfLayerReadsBackAsItWasTrained) {
  for (const char* family :
       {"llama2", "llama3", "qwen3", "phi3", "granite", "olmo2", "mixtral", "qwen2_moe", "glm4_moe", "gemma4_moe"}) {
    const Outcome outcome = exported(tuned(family) + Words{"--quantization", "f16", "--overwrite"});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    const Json check = outcome.lines().at(0)["check"];
    EXPECT_GT(check["error"], 0) << family;
    EXPECT_LT(check["error"], 0.005) << family;
    EXPECT_NEAR(check["kept"], 1, 0.01) << family;
  }
}

TEST_F(Shipping, AFileHasTheTokenizerTheTemplateAndTheStops) {
  ASSERT_EQ(exported(tuned("qwen3")).status, 0);
  const gguf::Reader written(file);
  const gguf::Metadata& keys = written.metadata();
  EXPECT_EQ(std::get<std::string>(keys.at("general.architecture")), "qwen3");
  EXPECT_EQ(std::get<std::string>(keys.at("tokenizer.ggml.pre")), "gpt-2");
  EXPECT_EQ(std::get<std::string>(keys.at("tokenizer.chat_template")),
            read_file(folder / "tokenizer/chat_template.jinja"));
  EXPECT_EQ(std::get<std::vector<std::string>>(keys.at("tokenizer.ggml.tokens")).size(), 53U);
  EXPECT_EQ(std::get<uint32_t>(keys.at("tokenizer.ggml.eos_token_id")), 2U);
  EXPECT_EQ(std::get<uint32_t>(keys.at("tokenizer.ggml.eot_token_id")), 5U);
  EXPECT_FALSE(written.tensors().contains("output.weight"));
  // Only the rows of attention's output are whole blocks.
  EXPECT_EQ(written.tensors().at("blk.0.attn_output.weight").type, gguf::Type::q8_0);
  EXPECT_EQ(written.tensors().at("blk.0.attn_q.weight").type, gguf::Type::f16);
  EXPECT_EQ(written.tensors().at("blk.0.attn_norm.weight").type, gguf::Type::f32);
  EXPECT_THAT(
      read_file(folder / "out/model.Modelfile"),
      ::testing::AllOf(HasSubstr("FROM \"./model.gguf\""), HasSubstr("<|system|>{{ .System }}<|end|>\n<|user|>"),
                       HasSubstr("PARAMETER stop \"<|end|>\"")));
}

TEST_F(Shipping, AnAdapterAloneIsItsLowRankMatrices) {
  const Outcome outcome = exported(tuned("llama2") + Words{"--adapter_only"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_NEAR(outcome.lines().at(0)["check"]["kept"], 1, 0.002);
  EXPECT_THAT(gguf::Reader(file).tensors().at("blk.1.ffn_down.weight.lora_a").shape, ::testing::ElementsAre(2, 35));
  EXPECT_FALSE(exists(folder / "out/model.Modelfile"));
  EXPECT_TRUE(failed(exported(tuned("llama3") + Words{"--adapter_only", "--overwrite"}), 2, {"replaces"}));
}

TEST_F(Shipping, WhatLlamaCppWouldRunDifferentlyIsRefusedByName) {
  for (const auto& [family, cause] : {std::pair{"bart", "\"bart\""}, std::pair{"gemma2", "scale of attention"},
                                      std::pair{"lfm2", "conv.bias"}, std::pair{"qwen3_moe", "dense layers"}})
    EXPECT_TRUE(failed(exported(tuned(family)), 2, {cause}));
  write_tokenizer({{"type", "ByteLevel"}, {"add_prefix_space", true}});
  EXPECT_TRUE(failed(exported(tuned("qwen3")), 2, {"tokenizer.json", "split text differently", "add_prefix_space"}));
  EXPECT_FALSE(exists(folder / "out"));
}

TEST_F(Shipping, NoFileIsReplacedUnaskedOrLeftHalfWritten) {
  folder.write("out/model.gguf", "mine");
  EXPECT_TRUE(failed(exported(tuned("qwen3")), 2, {"exists already", "--overwrite"}));
  EXPECT_TRUE(failed(exported(faintly_tuned(1e9) + Words{"--overwrite"}), 2, {"f16 cannot hold"}));
  EXPECT_EQ(read_folder(folder / "out"), (FolderContent{{"model.gguf", "mine"}}));
  const Words onto_input = {"export", "--overwrite", "--output", folder / "faint/adapter_model.safetensors"};
  EXPECT_TRUE(failed(run(onto_input + faintly_tuned(1)), 2, {"is a file of a model"}));
}

TEST_F(Shipping, AGgufFileIsRefusedAsAModel) {
  folder.write("out/model.gguf", "GGUF");
  EXPECT_TRUE(failed(run({"generate", file, "--prompt", "a"}), 2, {"GGUF file", "does not load"}));
}

TEST_F(Shipping, TheCheckNoticesATuneThatRoundingErased) {
  const Words rows = {"--dataset_name", golden_path("models/rows.jsonl"), "--quantization", "bf16"};
  const Outcome outcome = exported(faintly_tuned(1e-4) + rows);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_LT(outcome.lines().at(0)["check"]["kept"], 0.2);
  EXPECT_THAT(outcome.err, HasSubstr("warning: rounding"));
}

TEST_F(Shipping, MergingKeepsTheBasesTypeUnlessThatLosesTheTune) {
  const Json strong = run_ok(Words{"merge", "--output_dir", folder / "strong"} + tuned("qwen3")).lines().at(0);
  EXPECT_EQ(strong["dtype"], "bfloat16");
  EXPECT_NEAR(strong["check"]["kept"], 1, 0.02);
  EXPECT_THAT(read_file(folder / "strong/README.md"), HasSubstr("with the adapter `adapter` folded in"));

  const Json faint = run_ok(Words{"merge", "--output_dir", folder / "wide"} + faintly_tuned(0.01)).lines().at(0);
  EXPECT_EQ(faint["dtype"], "float32");
  EXPECT_LT(faint["check"]["error"], 1e-5);

  const Words whole = {"merge", "--output_dir", folder / "narrow", "--dtype", "bfloat16"};
  const Json narrowed = run_ok(whole + source(folder / "wide")).lines().at(0);
  EXPECT_GT(narrowed["check"]["error"], 1e-4);
  EXPECT_FALSE(narrowed["check"].contains("kept"));
  EXPECT_EQ(read_weights(folder / "narrow", "model").begin()->second.scalar_type(), at::kBFloat16);
}

TEST_F(Shipping, AMergeOverAJobsResultLeavesNoneOfItsLogs) {
  const Path out = folder / "job";
  run_ok(Words{"sft", "--output_dir", out, "--dataset_name", golden_path("models/rows.jsonl"), "--max_steps", "1"} +
         tuned("qwen3"));
  ASSERT_TRUE(exists(out / "metrics.jsonl"));
  run_ok(Words{"merge", golden_path("models/llama2/model"), "--tokenizer_name_or_path", folder / "tokenizer",
               "--output_dir", out, "--overwrite_output_dir"});
  for (const char* name : {"metrics.jsonl", "options.yaml", "run.json"}) EXPECT_FALSE(exists(out / name)) << name;
  EXPECT_TRUE(exists(out / "model.safetensors"));
}

}  // namespace
}  // namespace burnish::testing
