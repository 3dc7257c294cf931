#include "model/config.h"

#include "model/layers/decoder.h"
#include "model/layers/encoder_decoder.h"
#include "support/files.h"

namespace burnish {
namespace {

using testing::refuses;

Json config_of(const std::string& family, const Json& changes = Json::object()) {
  Json json = read_json_object(testing::golden_path("models") / family / "model/config.json");
  json.update(changes);
  return json;
}

int64_t weight_count(const DecoderConfig& config) {
  int64_t count = 0;
  for (const Parameter& parameter : (config.encoder ? build_encoder_decoder : build_decoder)(config, {}).parameters) {
    count += c10::multiply_integers(parameter.weight.spec().shape);
  }
  return count;
}

TEST(Config, WhatIsNotSupportedIsRefusedByName) {
  const std::vector<std::tuple<std::string, Json, std::string>> cases = {
      {"llama2", {{"model_type", "falcon"}, {"architectures", {"FalconForCausalLM"}}}, "FalconForCausalLM"},
      {"llama2", {{"architectures", {"LlamaForTokenClassification"}}}, "LlamaForTokenClassification"},
      {"llama2", {{"architectures", {"LlamaForSequenceClassification"}}, {"num_labels", 3}}, "3 labels"},
      {"llama2", {{"hidden_act", "gelu"}}, "hidden_act"},
      {"llama2", {{"rope_scaling", {{"type", "dynamic"}, {"factor", 2}}}}, "dynamic"},
      {"llama2", {{"rope_scaling", {{"rope_type", "longrope"}, {"long_factor", {1, 2}}}}}, "longrope"},
      {"llama2", {{"rope_parameters", {{"full_attention", {{"rope_theta", 5}}}}}}, "rope_parameters"},
      {"llama2", {{"partial_rotary_factor", 0.5}}, "partial_rotary_factor"},
      {"llama2", {{"quantization_config", {{"quant_method", "hqq"}}}}, "\"hqq\""},
      {"llama2", {{"quantization_config", {{"quant_method", "awq"}, {"version", "gemv"}}}}, "gemv"},
      {"llama2", {{"quantization_config", {{"quant_method", "gptq"}, {"bits", 8}}}}, "\"bits\": 8"},
      {"llama2", {{"quantization_config", {{"quant_method", "gptq"}, {"desc_act", true}}}}, "desc_act"},
      {"llama2", {{"quantization_config", {{"quant_method", "fp8"}, {"fmt", "e5m2"}}}}, "e5m2"},
      {"llama2", {{"quantization_config", {{"quant_method", "modelopt"}, {"quant_algo", "W4A8_AWQ"}}}}, "W4A8_AWQ"},
      {"llama2",
       {{"quantization_config", {{"quant_method", "compressed-tensors"}, {"format", "int-quantized"}}}},
       "int-quantized"},
      {"llama2", {{"auto_map", {{"AutoModelForCausalLM", "custom.Model"}}}}, "auto_map"},
      {"llama2", {{"num_key_value_heads", 3}}, "num_key_value_heads"},
      {"llama2", {{"hidden_size", -4}}, "hidden_size"},
      {"llama2", {{"num_hidden_layers", "two"}}, "num_hidden_layers"},
      {"qwen2", {{"layer_types", {"full_attention", "linear_attention"}}}, "layer_types"},
      {"llama2", {{"num_local_experts", 8}}, "num_local_experts"},
      {"mixtral", {{"num_experts_per_tok", 6}}, "num_experts_per_tok"},
      {"mixtral", {{"num_local_experts", 0}}, "num_local_experts"},
      {"mixtral", {{"router_jitter_noise", -0.1}}, "router_jitter_noise"},
      {"qwen3_moe", {{"num_experts", 4}}, "num_local_experts"},
      {"qwen3_moe", {{"mlp_only_layers", 1}}, "mlp_only_layers"},
      {"llama2", {{"final_logit_softcapping", 30}}, "final_logit_softcapping"},
      {"gemma2", {{"attn_logit_softcapping", -1}}, "attn_logit_softcapping"},
      {"gemma2", {{"hidden_activation", "relu"}}, "hidden_activation"},
      {"gemma3", {{"attn_logit_softcapping", 50}}, "attn_logit_softcapping"},
      {"gemma3", {{"layer_types", {"full_attention"}}}, "layer_types"},
      {"gemma3", {{"rope_parameters", {{"rope_theta", 5}}}}, "rope_parameters"},
      {"gemma3_vision", {{"text_config", nullptr}}, "text_config"},
      {"phi3", {{"auto_map", {{"AutoModelForCausalLM", "modeling_phi4mm.Phi4MMForCausalLM"}}}}, "auto_map"},
      {"smollm3", {{"no_rope_layers", {1}}}, "no_rope_layers"},
      {"gpt2", {{"add_cross_attention", true}}, "add_cross_attention"},
      {"gpt2", {{"activation_function", "relu"}}, "activation_function"},
      {"gpt2", {{"attn_pdrop", 1}}, "attn_pdrop"},
  };
  for (const auto& [family, changes, name] : cases) {
    EXPECT_THAT([&] { parse_config(config_of(family, changes)); }, refuses(name));
  }
}

TEST(Config, BothFormsOfRopeAndDtypeAreReadAndWritten) {
  for (const char* family : {"llama2", "llama3", "qwen2", "qwen3", "gemma3", "phi3", "phi4", "ministral3"}) {
    const DecoderConfig original = parse_config(config_of(family));
    const Json saved = config_to_save(original, "bfloat16");
    EXPECT_EQ(saved["dtype"], "bfloat16");
    EXPECT_EQ(saved["torch_dtype"], "bfloat16");

    Json old_form = saved;
    old_form.erase("rope_parameters");
    Json new_form = config_to_save(parse_config(old_form), "float32");
    new_form.erase("rope_theta");
    new_form.erase("rope_scaling");
    new_form.erase("rope_local_base_freq");
    for (const Json& form : {old_form, new_form}) {
      const DecoderConfig read = parse_config(form);
      for (size_t i = 0; i < read.layers.size(); ++i) {
        const Rope& rope = *read.layers[i].attention().rope;
        const Rope& wanted = *original.layers[i].attention().rope;
        EXPECT_TRUE(rope.frequencies_J.equal(wanted.frequencies_J)) << form;
        EXPECT_EQ(rope.amplitude, wanted.amplitude);
        EXPECT_EQ(rope.query_growth, wanted.query_growth);
      }
    }
  }
}

TEST(Config, AMissingWindowIsTheFamilysDefaultAndANullOneIsNone) {
  Json json = config_of("mistral", {{"sliding_window", nullptr}});
  EXPECT_EQ(parse_config(json).layers[0].attention().visibility.window, Visibility().window);
  json.erase("sliding_window");
  EXPECT_EQ(parse_config(json).layers[0].attention().visibility.window, 4096);
}

TEST(Config, AMixtureIsSavedWithWhatOtherReadersWouldGuessWrong) {
  Json json = config_of("mixtral");
  json.erase("rope_parameters");
  EXPECT_EQ(config_to_save(parse_config(json), "float32")["rope_theta"], 1e6);
  // Version 5 of transformers writes only "num_local_experts", which version 4 does not read for this family.
  const DecoderConfig qwen = parse_config(config_of("qwen3_moe"));
  const Json saved = config_to_save(qwen, "float32");
  EXPECT_EQ(saved["num_experts"], 5);
  EXPECT_EQ(canonical_text(parse_config(saved)), canonical_text(qwen));
}

TEST(Config, WhatIsSavedIsTheSameModelToAResume) {
  for (const char* family : {"gemma2", "gemma3", "gemma3_vision", "phi3", "phi4", "smollm3", "olmo3", "ministral3"}) {
    const DecoderConfig config = parse_config(config_of(family));
    EXPECT_EQ(canonical_text(parse_config(config_to_save(config, "float32"))), canonical_text(config)) << family;
  }
}

TEST(Config, OnlySomeLayersOfAQwenMayHaveExperts) {
  const DecoderConfig config = parse_config(
      config_of("qwen3_moe", {{"num_hidden_layers", 7}, {"decoder_sparse_step", 2}, {"mlp_only_layers", {0, 3}}}));
  std::string layers;
  for (const LayerConfig& layer : config.layers) layers += layer.mixture() != nullptr ? 'E' : '-';
  EXPECT_EQ(layers, "-E---E-");
}

TEST(Config, SequencesMustFitTheVocabularyAndLearnedPositions) {
  const DecoderConfig gpt2 = parse_config(config_of("gpt2"));
  EXPECT_NO_THROW(gpt2.check_fits({.tokens = std::vector<TokenId>(320, 52)}));
  EXPECT_THAT([&] { gpt2.check_fits({.tokens = std::vector<TokenId>(321, 1)}); }, refuses("--max_length 320"));
  EXPECT_THAT([&] { gpt2.check_fits({.tokens = {53}}); }, refuses("token id 53", "vocab_size"));
}

TEST(Config, PublishedModelsHaveTheirPublishedSizes) {
  const auto samples = testing::samples_folder();
  if (!samples) GTEST_SKIP() << "no sample files";
  const std::map<std::string, int64_t> sizes = {{"Llama-2-7B", 6'738'415'616},
                                                {"Llama-3.1-8B", 8'030'261'248},
                                                {"Mistral-7B-Instruct-v0.3", 7'248'023'552},
                                                {"Mixtral-8x7B", 46'702'792'704},
                                                {"Qwen3-30B-A3B", 30'532'122'624},
                                                {"Qwen2.5-0.5B-Instruct", 494'032'768},
                                                {"Qwen3-0.6B", 596'049'920},
                                                {"Qwen3-8B", 8'190'735'360},
                                                {"SmolLM2-135M", 134'515'008},
                                                {"bart-base", 139'420'416},
                                                {"gemma-2-2b-it", 2'614'341'888},
                                                {"gemma-3-1b-it", 999'885'952},
                                                {"gemma-3-4b-it", 3'880'263'168},
                                                {"Phi-3-mini-128k-instruct", 3'821'079'552}};
  for (const auto& [name, size] : sizes)
    EXPECT_EQ(weight_count(read_config(*samples / "configs" / name)), size) << name;
}

}  // namespace
}  // namespace burnish
