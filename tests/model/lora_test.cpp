#include "model/adapters/lora.h"

#include "model/layers/decoder.h"
#include "support/files.h"

namespace burnish {
namespace {

using ::testing::ElementsAre;
using testing::refuses;

const DecoderConfig& llama() {
  static const DecoderConfig config = read_config(testing::golden_path("models/llama3/model"));
  return config;
}

/// The modules that have a trained weight, in the model's order.
std::vector<std::string> trained_modules(const LoraConfig& lora, bool is_new) {
  std::vector<std::string> names;
  for (const ModelTensor& tensor :
       build_decoder(llama(), {.trains = true, .lora = lora, .check_names = is_new}).tensors) {
    if (tensor.adapter || tensor.weight.trained()) names.push_back(tensor.name.substr(0, tensor.name.rfind('.')));
  }
  return names;
}

LoraConfig fresh(const LoraOptions& options) {
  return {options, llama().names.usual_lora_targets, linear_modules(llama()), false};
}

LoraConfig saved(const Json& json) {
  const testing::TempFolder folder;
  write_json(folder / adapter_config_name, json);
  return LoraConfig::read(folder.path(), linear_modules(llama()));
}

TEST(Lora, TargetsAreEndingsAPatternOrAllLinear) {
  EXPECT_THAT(trained_modules(fresh({}), true),
              ElementsAre("model.layers.0.self_attn.q_proj", "model.layers.0.self_attn.v_proj",
                          "model.layers.1.self_attn.q_proj", "model.layers.1.self_attn.v_proj"));
  EXPECT_THAT(trained_modules(fresh({.targets = {R"(.*\.1\.mlp\.(up|down)_proj)"}}), true),
              ElementsAre("model.layers.1.mlp.up_proj", "model.layers.1.mlp.down_proj"));
  const auto all = trained_modules(fresh({.targets = {"all-linear"}}), true);
  EXPECT_EQ(all.size(), 14);
  EXPECT_THAT(all, ::testing::Not(::testing::Contains("lm_head")));
}

TEST(Lora, ModulesToSaveAreTrainedWholeAndNotAdapted) {
  const LoraConfig lora = fresh({.targets = {"up_proj"}, .modules_to_save = {"layers.0.mlp", "norm"}});
  EXPECT_THAT(trained_modules(lora, true),
              ElementsAre("model.layers.0.mlp.gate_proj", "model.layers.0.mlp.up_proj", "model.layers.0.mlp.down_proj",
                          "model.layers.1.mlp.up_proj", "model.norm"));
  EXPECT_FALSE(lora.shape_for("model.layers.0.mlp.up_proj"));
}

TEST(Lora, ANameThatMatchesNothingIsAnError) {
  EXPECT_THAT([] { trained_modules(fresh({.targets = {"q_proj", "proj"}}), true); }, refuses("\"proj\"", "o_proj"));
  EXPECT_THAT([] { trained_modules(fresh({.modules_to_save = {"score"}}), true); }, refuses("lora_modules_to_save"));
  EXPECT_THAT([] { trained_modules(fresh({.targets = {"q_(proj"}}), true); }, refuses("regular expression"));
}

TEST(Lora, ScaleIsAlphaOverTheRankOrItsRoot) {
  const std::string module = "model.layers.0.self_attn.q_proj";
  EXPECT_EQ(fresh({.rank = 16, .alpha = 8}).shape_for(module)->scale, 0.5);
  EXPECT_EQ(fresh({.rank = 16, .alpha = 8, .rank_stabilised = true}).shape_for(module)->scale, 2);
  EXPECT_EQ(saved({{"target_modules", "all-linear"}, {"alpha_pattern", {{"q_proj", 24}}}}).shape_for(module)->scale, 3);
}

TEST(Lora, ASavedConfigMayChooseLayersAndExcludeModules) {
  const LoraConfig lora = saved({{"target_modules", {"q_proj", "k_proj", "c_attn"}},
                                 {"layers_to_transform", 1},
                                 {"exclude_modules", {"k_proj"}}});
  EXPECT_THAT(trained_modules(lora, false), ElementsAre("model.layers.1.self_attn.q_proj"));
}

TEST(Lora, AnExpertsNumberIsNotThatOfALayer) {
  const LoraConfig lora = saved({{"target_modules", {"w1"}}, {"layers_to_transform", {1}}});
  EXPECT_TRUE(lora.shape_for("model.layers.1.block_sparse_moe.experts.0.w1").has_value());
  EXPECT_FALSE(lora.shape_for("model.layers.0.block_sparse_moe.experts.1.w1").has_value());
  EXPECT_FALSE(lora.shape_for("model.layers.11.block_sparse_moe.experts.0.w1").has_value());
}

TEST(Lora, OtherKindsOfAdapterAreRefusedByName) {
  const Json features = {{"lora_bias", true},
                         {"bias", "all"},
                         {"peft_type", "IA3"},
                         {"task_type", "TOKEN_CLS"},
                         {"init_lora_weights", "pissa"},
                         {"a_future_variant", {{"on", 1}}}};
  for (const auto& [key, value] : features.items()) {
    EXPECT_THAT([&] { saved({{"target_modules", {"q_proj"}}, {key, value}}); }, refuses("adapter_config.json", key));
  }
}

}  // namespace
}  // namespace burnish
