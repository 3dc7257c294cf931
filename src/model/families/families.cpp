#include "model/families/families.h"

namespace burnish::families {

namespace {

const std::vector<std::string_view> expert_keys = {"num_experts", "num_local_experts"};
const std::vector<std::string_view> gemma4_keys = {"final_logit_softcapping", "num_experts"};

}  // namespace

const std::vector<Family>& all() {
  static const std::vector<Family> known = {
      {{"llama", "LlamaForCausalLM", "LlamaForSequenceClassification"}, llama},
      {{"mistral", "MistralForCausalLM", "MistralForSequenceClassification"}, mistral},
      {{"ministral3", "Ministral3ForCausalLM", "Ministral3ForSequenceClassification"}, ministral3, 11},
      {{"mixtral", "MixtralForCausalLM", "MixtralForSequenceClassification"}, mixtral, {}, expert_keys},
      {{"qwen2", "Qwen2ForCausalLM", "Qwen2ForSequenceClassification"}, qwen2},
      {{"qwen3", "Qwen3ForCausalLM", "Qwen3ForSequenceClassification"}, qwen3},
      {{"qwen3_moe", "Qwen3MoeForCausalLM", "Qwen3MoeForSequenceClassification"}, qwen3_moe, {}, expert_keys},
      {{"qwen2_moe", "Qwen2MoeForCausalLM", "Qwen2MoeForSequenceClassification"}, qwen2_moe, {}, expert_keys},
      {{"qwen3_next", "Qwen3NextForCausalLM", "Qwen3NextForSequenceClassification"}, qwen3_next, {}, expert_keys},
      {{"qwen3_5_text", "Qwen3_5ForCausalLM", "Qwen3_5TextForSequenceClassification"}, qwen3_5},
      {{"qwen3_5_moe_text", "Qwen3_5MoeForCausalLM", "Qwen3_5MoeTextForSequenceClassification", false},
       qwen3_5_moe,
       {},
       expert_keys},
      {{"lfm2", "Lfm2ForCausalLM", "Lfm2ForSequenceClassification", false}, lfm2, 0},
      {{"gemma2", "Gemma2ForCausalLM", "Gemma2ForSequenceClassification"},
       gemma2,
       0,
       {"attn_logit_softcapping", "final_logit_softcapping"}},
      {{"gemma3_text", "Gemma3ForCausalLM", "Gemma3TextForSequenceClassification"},
       gemma3,
       0,
       {"final_logit_softcapping"}},
      {{"gemma4_text", "Gemma4ForCausalLM", "Gemma4TextForSequenceClassification", false}, gemma4, 0, gemma4_keys},
      {{"gpt_oss", "GptOssForCausalLM", "GptOssForSequenceClassification"}, gpt_oss, {}, expert_keys},
      {{"deepseek_v3", "DeepseekV3ForCausalLM", "DeepseekV3ForSequenceClassification"}, deepseek_v3},
      {{"glm4_moe", "Glm4MoeForCausalLM", "Glm4MoeForSequenceClassification", false}, glm4_moe},
      {{"glm4_moe_lite", "Glm4MoeLiteForCausalLM", "Glm4MoeLiteForSequenceClassification", false}, glm4_moe_lite},
      {{"phi3", "Phi3ForCausalLM", "Phi3ForSequenceClassification"}, phi3, 32'000},
      {{"smollm3", "SmolLM3ForCausalLM", "SmolLM3ForSequenceClassification"}, smollm3, 128'004},
      {{"olmo2", "Olmo2ForCausalLM", "Olmo2ForSequenceClassification"}, olmo2, 1},
      {{"olmo3", "Olmo3ForCausalLM", "Olmo3ForSequenceClassification"}, olmo3, 1},
      {{"granite", "GraniteForCausalLM", "GraniteForSequenceClassification", false}, granite},
      {{"gpt2", "GPT2LMHeadModel", "GPT2ForSequenceClassification"}, gpt2},
      {{"bart", "BartForConditionalGeneration"}, bart, {}, {"is_encoder_decoder"}},
  };
  return known;
}

const std::vector<Multimodal>& multimodal() {
  static const std::vector<std::string_view> vision = {"vision_tower", "multi_modal_projector"};
  using Spellings = std::vector<std::pair<std::string, std::string>>;
  static const Spellings llava = {{"model.language_model.", "language_model.model."},
                                  {"lm_head.", "language_model.lm_head."}};
  // transformers can load these checkpoints as language models alone, and then names their tensors so.
  static const Spellings flat = {{"model.language_model.", "model."}};
  static const std::vector<Multimodal> known = {
      {{"gemma3", "Gemma3ForConditionalGeneration", "Gemma3ForSequenceClassification"}, "gemma3_text", vision, llava},
      {{"gemma4", "Gemma4ForConditionalGeneration", "Gemma4ForSequenceClassification", false},
       "gemma4_text",
       {"vision_tower", "audio_tower", "embed_vision", "embed_audio"},
       flat,
       gemma4_keys},
      {{"mistral3", "Mistral3ForConditionalGeneration", "Mistral3ForSequenceClassification", false},
       "mistral",
       vision,
       llava},
      {{"qwen3_5", "Qwen3_5ForConditionalGeneration", "Qwen3_5ForSequenceClassification"},
       "qwen3_5_text",
       {"visual"},
       flat},
      {{"qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration", "Qwen3_5MoeForSequenceClassification", false},
       "qwen3_5_moe_text",
       {"visual"},
       flat,
       expert_keys},
  };
  return known;
}

}  // namespace burnish::families
