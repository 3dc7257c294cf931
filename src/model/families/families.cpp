#include "model/families/families.h"

namespace burnish::families {

const std::vector<Family>& all() {
  static const std::vector<std::string_view> experts = {"num_experts", "num_local_experts"};
  static const std::vector<Family> known = {
      {{"llama", "LlamaForCausalLM", "LlamaForSequenceClassification"}, llama},
      {{"mistral", "MistralForCausalLM", "MistralForSequenceClassification"}, mistral},
      {{"ministral3", "Ministral3ForCausalLM", "Ministral3ForSequenceClassification"}, ministral3, 11},
      {{"mixtral", "MixtralForCausalLM", "MixtralForSequenceClassification"}, mixtral, {}, experts},
      {{"qwen2", "Qwen2ForCausalLM", "Qwen2ForSequenceClassification"}, qwen2},
      {{"qwen3", "Qwen3ForCausalLM", "Qwen3ForSequenceClassification"}, qwen3},
      {{"qwen3_moe", "Qwen3MoeForCausalLM", "Qwen3MoeForSequenceClassification"}, qwen3_moe, {}, experts},
      {{"gemma2", "Gemma2ForCausalLM", "Gemma2ForSequenceClassification"},
       gemma2,
       0,
       {"attn_logit_softcapping", "final_logit_softcapping"}},
      {{"gemma3_text", "Gemma3ForCausalLM", "Gemma3TextForSequenceClassification"},
       gemma3,
       0,
       {"final_logit_softcapping"}},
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
  static const std::vector<Multimodal> known = {
      {{"gemma3", "Gemma3ForConditionalGeneration", "Gemma3ForSequenceClassification"}, "gemma3_text", vision},
      {{"mistral3", "Mistral3ForConditionalGeneration", "Mistral3ForSequenceClassification", false}, "mistral", vision},
  };
  return known;
}

}  // namespace burnish::families
