// Checkpoints and adapters as other programs save them, and as they arrive damaged.

#include "cli/support/job.h"

namespace burnish::testing {
namespace {

struct Loading : ::testing::Test {
  /// Generates from a golden model whose tensors were edited, and written as shards.
  Outcome with_tensors(const std::string& family, const std::function<void(Weights&)>& edit) {
    const Path model = changed_model(family, Json::object(), folder / std::to_string(++copies));
    Weights weights = read_weights(model, "model");
    edit(weights);
    write_weights(model, "model", weights);
    return generate(tiny_at(model));
  }

  static Outcome generate(const Words& model) {
    return run(Words{"generate", "--max_new_tokens", "8", "--json"} + model);
  }

  TempFolder folder;
  int copies = 0;
};

TEST_F(Loading, PickledWeightsReadAsSafetensorsDo) {
  const Path model = changed_model("gpt2", Json::object(), folder / "pickled");
  std::filesystem::remove(model / "model.safetensors");
  std::filesystem::copy(golden_path("pickles/gpt2.bin"), model / "pytorch_model.bin");
  const Outcome outcome = generate(tiny_at(model));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, generate(tiny("gpt2")).out);
}

TEST_F(Loading, ShardsBareNamesBuffersAndTiedCopiesAllReadAlike) {
  const std::string expected = generate(tiny("gpt2")).out;
  ASSERT_FALSE(expected.empty());
  EXPECT_EQ(with_tensors("gpt2",
                         [](Weights& weights) {
                           Weights bare = {{"h.0.attn.bias", at::ones({1, 1, 4, 4})}};
                           for (const auto& [name, value] : weights)
                             bare[name.substr(std::strlen("transformer."))] = value;
                           weights = bare;
                         })
                .out,
            expected);
  EXPECT_EQ(
      with_tensors("gpt2", [](Weights& weights) { weights["lm_head.weight"] = weights["transformer.wte.weight"]; }).out,
      expected);
  EXPECT_EQ(with_tensors("gpt2",
                         [](Weights& weights) {
                           weights["lm_head.weight"] = weights.extract("transformer.wte.weight").mapped();
                         })
                .out,
            expected);
}

TEST_F(Loading, AMissingUnusedOrMisshapenTensorIsAnError) {
  EXPECT_TRUE(failed(with_tensors("qwen2", [](Weights& weights) { weights.erase("lm_head.weight"); }), 2,
                     {"\"lm_head.weight\" is missing"}));
  EXPECT_TRUE(failed(with_tensors("qwen2", [](Weights& weights) { weights["v_head.weight"] = at::ones({1}); }), 2,
                     {"\"v_head.weight\" matches nothing"}));
  EXPECT_TRUE(failed(with_tensors("qwen2", [](Weights& weights) { weights["model.norm.weight"] = at::ones({5}); }), 2,
                     {"\"model.norm.weight\" has shape [5], but must have [24]"}));
  EXPECT_TRUE(failed(with_tensors("qwen3", [](Weights& weights) { weights["lm_head.weight"] = at::ones({53, 24}); }), 2,
                     {"tie_word_embeddings"}));
}

TEST_F(Loading, AnAdapterWhoseKeysMatchNothingIsAnError) {
  const Path adapter = folder / "adapter";
  std::filesystem::copy(golden_path("models/qwen3/adapter"), adapter);
  const Words model = tiny("qwen3") + Words{"--adapter_name_or_path", adapter};
  Weights renamed;
  for (const auto& [name, value] : read_weights(adapter, "adapter_model")) renamed["base_model.model." + name] = value;
  write_weights(adapter, "adapter_model", renamed);
  EXPECT_TRUE(failed(generate(model), 2, {"adapter_model", "lora_A.weight\" is missing"}));
  EXPECT_TRUE(failed(generate(tiny("gpt2") + Words{"--adapter_name_or_path", golden_path("models/qwen3/adapter")}), 2,
                     {"matches nothing"}));
}

TEST_F(Loading, AnAdapterWithoutABaseSaysHowToNameOne) {
  EXPECT_TRUE(
      failed(generate(tiny_at(golden_path("models/qwen3/adapter"))), 2, {"base model", "--adapter_name_or_path"}));
}

TEST_F(Loading, MergingUntiesEmbeddingsOnlyWhenTheAdapterMakesThemDiffer) {
  for (const auto& [family, stays_tied] : {std::pair{"qwen3", true}, std::pair{"llama3", false}}) {
    Words model = tiny_adapter(family);
    model.erase(model.begin() + 4, model.begin() + 6);
    run_ok(Words{"merge", "--output_dir", folder / family, "--dtype", "bfloat16"} + model);
    EXPECT_EQ(read_json_object(folder / family / "config.json")["tie_word_embeddings"], stays_tied);
    const Weights weights = read_weights(folder / family, "model");
    EXPECT_EQ(weights.contains("lm_head.weight"), !stays_tied);
    EXPECT_EQ(weights.begin()->second.scalar_type(), at::kBFloat16);
  }
}

}  // namespace
}  // namespace burnish::testing
