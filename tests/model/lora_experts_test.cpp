#include "model/adapters/lora_experts.h"

#include "io/formats/tensor_files.h"
#include "model/layers/decoder.h"
#include "support/files.h"

namespace burnish {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using testing::refuses;

struct Adapted {
  Adapted(const std::string& family, const LoraOptions& options)
      : config(read_config(testing::golden_path("models") / family / "model")),
        lora(options, config.names.usual_lora_targets, linear_modules(config), false),
        model(build_decoder(config, {.trains = true, .lora = lora, .check_names = true})) {}

  /// The modules whose "lora_A" is saved.
  [[nodiscard]] std::vector<std::string> modules() const {
    const size_t start = std::strlen("base_model.model.model.layers.");
    std::vector<std::string> names;
    for (const Parameter& parameter : model.parameters) {
      const std::string& name = parameter.weight.spec().name;
      if (name.ends_with(".lora_A.weight")) names.push_back(name.substr(start, name.find(".lora_A") - start));
    }
    return names;
  }

  DecoderConfig config;
  LoraConfig lora;
  Model model;
};

TEST(LoraOnExperts, AllLinearHasTheTensorsAndPatternsThatPeftGivesIt) {
  for (const std::string family : {"mixtral", "qwen3_moe"}) {
    const Adapted ours(family, {.rank = 3, .alpha = 5, .targets = {"all-linear"}});
    const Path theirs = testing::golden_path("models") / family / "adapter";
    const Json config = read_json_object(theirs / adapter_config_name);
    for (const char* key : {"target_modules", "rank_pattern", "alpha_pattern"}) {
      EXPECT_EQ(ours.lora.json()[key], config[key]) << key;
    }

    std::map<std::string, std::vector<int64_t>> shapes;
    std::map<std::string, std::vector<int64_t>> wanted;
    for (const Parameter& parameter : ours.model.parameters) {
      if (parameter.weight.trained()) shapes[parameter.weight.spec().name] = parameter.weight.spec().shape;
    }
    const TensorFiles files(theirs, adapter_stem);
    for (const auto& [name, stored] : files.tensors()) wanted[name] = stored.info.shape;
    EXPECT_EQ(shapes, wanted);
  }
}

TEST(LoraOnExperts, TargetsMayBeModulesAPatternOrParameters) {
  EXPECT_THAT(Adapted("mixtral", {.targets = {"w1", "w3"}}).modules(), ElementsAre("0.mlp.experts", "1.mlp.experts"));
  EXPECT_THAT(Adapted("qwen3_moe", {.targets = {"down_proj"}}).modules(),
              ElementsAre("0.mlp.experts", "1.mlp.down_proj", "2.mlp.experts"));
  EXPECT_THAT(Adapted("qwen3_moe", {.targets = {"mlp.up_proj"}}).modules(), ElementsAre("1.mlp.up_proj"));
  EXPECT_THAT(Adapted("mixtral", {.targets = {R"(.*layers\.1\..*(q_proj|gate|w\d))"}}).modules(),
              ElementsAre("1.self_attn.q_proj", "1.mlp.gate", "1.mlp.experts.base_layer", "1.mlp.experts"));

  const Adapted by_parameter("mixtral", {.rank = 7, .parameters = {"0.mlp.experts.gate_up_proj"}});
  EXPECT_THAT(by_parameter.modules(), ElementsAre("0.mlp.experts"));
  EXPECT_EQ(by_parameter.lora.shape_for_parameter("model.layers.0.mlp.experts.gate_up_proj")->rank, 7);
}

TEST(LoraOnExperts, ARouterToSaveTakesItsBiasAlong) {
  const Adapted adapted("deepseek_v3", {.targets = {"o_proj"}, .modules_to_save = {"gate"}});
  const auto bias =
      std::ranges::find(adapted.model.tensors, "model.layers.1.mlp.gate.e_score_correction_bias", &ModelTensor::name);
  ASSERT_NE(bias, adapted.model.tensors.end());
  EXPECT_EQ(bias->weight.spec().name, LoraConfig::tensor_prefix + bias->name);
  EXPECT_FALSE(bias->weight.trained());
}

TEST(LoraOnExperts, ABlockLeasesASharedAdapterOnce) {
  // Two norms, attention, the router, five experts, and one pair of matrices.
  EXPECT_EQ(Adapted("mixtral", {.targets = {"w1", "w3"}}).model.blocks[1]->weights.size(), 2 + 4 + 1 + 2 + 2);
}

TEST(LoraOnExperts, WhatPeftCannotLoadIsRefused) {
  const auto adapt = [](const char* family, const LoraOptions& options) { return [=] { Adapted(family, options); }; };
  EXPECT_THAT(adapt("mixtral", {.targets = {"w1", "w2"}}), refuses("w1 and w3", "Name both"));
  EXPECT_THAT(adapt("mixtral", {.targets = {"experts.2.w2"}}), refuses("only 1 of the 5 experts"));
  EXPECT_THAT(adapt("mixtral", {.targets = {"q_proj", "up_proj"}}), refuses("\"up_proj\"", "w3"));
  EXPECT_THAT(adapt("mixtral", {.targets = {".*fc1"}}), refuses("matches no module"));
  EXPECT_THAT(adapt("mixtral", {.parameters = {"experts.w1"}}), refuses("\"experts.w1\"", "gate_up_proj"));
  EXPECT_THAT(adapt("llama2", {.parameters = {"q_proj.weight"}}), refuses("no experts"));
  EXPECT_THAT(adapt("mixtral", {.modules_to_save = {"experts"}}), refuses("whole experts"));
}

TEST(LoraOnExperts, OnlyDropoutThatPeftWouldRefuseIsNoted) {
  EXPECT_THAT(Adapted("mixtral", {.targets = {"w2"}}).model.notes, ElementsAre(::testing::HasSubstr("saved as 0")));
  EXPECT_THAT(Adapted("mixtral", {.dropout = 0, .targets = {"w2"}}).model.notes, IsEmpty());
  EXPECT_THAT(Adapted("mixtral", {.targets = {"q_proj"}}).model.notes, IsEmpty());
}

}  // namespace
}  // namespace burnish
