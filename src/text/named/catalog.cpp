// The texts that models were trained on, and so must stand here to the letter.

#include <fmt/format.h>

#include "text/named/slots.h"

namespace burnish::named {
namespace {

Json with(Json definition, const Json& changes) {
  definition.update(changes);
  return definition;
}

Json chatml_templates() {
  const auto turn = [](const char* role, std::string_view content = placeholder) {
    return fmt::format("<|im_start|>{}\n{}<|im_end|>\n", role, content);
  };
  const std::string cue = "<|im_start|>assistant\n";
  const Json chatml = {{"format_system", turn("system")},
                       {"format_user", turn("user") + cue},
                       {"format_assistant", "{{content}}<|im_end|>\n"},
                       {"format_observation", turn("tool") + cue},
                       {"stop_words", {"<|im_end|>", "<|im_start|>"}},
                       {"replace_eos", true}};
  const Json qwen =
      with(chatml, {{"format_observation", turn("user", "<tool_response>\n{{content}}\n</tool_response>") + cue},
                    {"stop_words", "<|im_end|>"},
                    {"tool_format", "qwen"}});
  return {{"chatml", chatml},
          {"qwen",
           with(qwen, {{"default_system", "You are Qwen, created by Alibaba Cloud. You are a helpful assistant."}})},
          {"qwen3", with(qwen, {{"reasoning", true}})},
          {"qwen3_nothink", qwen}};
}

Json llama3_template() {
  const auto header = [](const char* role) { return fmt::format("<|start_header_id|>{}<|end_header_id|>\n\n", role); };
  const std::string body = "{{content}}<|eot_id|>";
  return {{"format_prefix", bos_piece},
          {"format_system", header("system") + body},
          {"format_user", header("user") + body + header("assistant")},
          {"format_assistant", body},
          {"format_observation", header("ipython") + body + header("assistant")},
          {"tool_format", "llama3"},
          {"stop_words", {"<|eot_id|>", "<|eom_id|>"}},
          {"replace_eos", true}};
}

constexpr std::string_view other_templates = R"({
  "llama2": {
    "format_system": "<<SYS>>\n{{content}}\n<</SYS>>\n\n",
    "format_user": ["{{bos_token}}", "[INST] {{content}} [/INST]"],
    "system_in_first_turn": true},
  "mistral": {
    "format_prefix": "{{bos_token}}",
    "format_system": "{{content}}\n\n",
    "format_user": "[INST] {{content}}[/INST]",
    "format_assistant": [" {{content}}", "{{eos_token}}"],
    "format_function": ["[TOOL_CALLS] {{content}}", "{{eos_token}}"],
    "format_observation": "[TOOL_RESULTS] {\"content\": {{content}}}[/TOOL_RESULTS]",
    "tool_format": "mistral",
    "system_in_first_turn": true},
  "alpaca": {
    "format_user": "### Instruction:\n{{content}}\n\n### Response:\n",
    "format_assistant": ["{{content}}", "{{eos_token}}", "\n\n"],
    "default_system":
      "Below is an instruction that describes a task. Write a response that appropriately completes the request.\n\n"},
  "default": {
    "format_system": ["System: {{content}}", "{{eos_token}}", "\n"],
    "format_user": ["Human: {{content}}", "{{eos_token}}", "\nAssistant:"],
    "format_assistant": ["{{content}}", "{{eos_token}}", "\n"]},
  "empty": {"format_assistant": "{{content}}"},
  "deepseek": {
    "format_prefix": "{{bos_token}}",
    "format_system": "{{content}}\n\n",
    "format_user": "User: {{content}}\n\nAssistant:"},
  "deepseek3": {"format_prefix": "{{bos_token}}", "format_user": "<｜User｜>{{content}}<｜Assistant｜>"},
  "moonlight": {
    "format_system": "<|im_system|>system<|im_middle|>{{content}}<|im_end|>",
    "format_user": "<|im_user|>user<|im_middle|>{{content}}<|im_end|><|im_assistant|>assistant<|im_middle|>",
    "format_assistant": "{{content}}<|im_end|>",
    "default_system": "You are a helpful assistant provided by Moonshot-AI.",
    "stop_words": "<|im_end|>", "replace_eos": true},
  "glm4_moe": {
    "format_prefix": "[gMASK]<sop>",
    "format_system": "<|system|>\n{{content}}",
    "format_user": "<|user|>\n{{content}}<|assistant|>",
    "format_assistant": "\n{{content}}",
    "format_function": "{{content}}",
    "format_observation": "<|observation|>\n{{content}}<|assistant|>",
    "tool_format": "glm4_moe",
    "stop_words": ["<|user|>", "<|observation|>"], "efficient_eos": true, "reasoning": true},
  "gpt_oss": {
    "format_system": "<|start|>system<|message|>{{content}}<|end|>",
    "format_user": "<|start|>user<|message|>{{content}}<|end|><|start|>assistant",
    "default_system": "You are ChatGPT, a large language model trained by OpenAI.",
    "efficient_eos": true, "reasoning": true,
    "thought_words": ["<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"]},
  "granite3": {
    "format_system": "<|start_of_role|>system<|end_of_role|>{{content}}<|end_of_text|>\n",
    "format_user":
      "<|start_of_role|>user<|end_of_role|>{{content}}<|end_of_text|>\n<|start_of_role|>assistant<|end_of_role|>",
    "format_assistant": "{{content}}<|end_of_text|>\n"},
  "olmo": {"format_prefix": "{{eos_token}}", "format_user": "<|user|>\n{{content}}<|assistant|>\n"},
  "phi": {
    "format_system": "<|system|>\n{{content}}<|end|>\n",
    "format_user": "<|user|>\n{{content}}<|end|>\n<|assistant|>\n",
    "format_assistant": "{{content}}<|end|>\n",
    "stop_words": "<|end|>", "replace_eos": true},
  "phi4": {
    "format_system": "<|im_start|>system<|im_sep|>{{content}}<|im_end|>",
    "format_user": "<|im_start|>user<|im_sep|>{{content}}<|im_end|><|im_start|>assistant<|im_sep|>",
    "format_assistant": "{{content}}<|im_end|>",
    "stop_words": "<|im_end|>", "replace_eos": true},
  "phi4_mini": {
    "format_system": "<|system|>{{content}}<|end|>",
    "format_user": "<|user|>{{content}}<|end|><|assistant|>",
    "format_assistant": "{{content}}<|end|>",
    "tool_format": "phi4_mini",
    "stop_words": "<|end|>", "replace_eos": true},
  "zephyr": {
    "format_system": ["<|system|>\n{{content}}", "{{eos_token}}"],
    "format_user": ["<|user|>\n{{content}}", "{{eos_token}}", "<|assistant|>\n"],
    "default_system": "You are Zephyr, a helpful assistant."}
})";

Json gemma_templates() {
  const auto turn = [](const char* role) {
    return fmt::format("<start_of_turn>{}\n{}<end_of_turn>\n<start_of_turn>model\n", role, placeholder);
  };
  const Json gemma = {{"format_prefix", bos_piece},
                      {"format_system", "{{content}}\n\n"},
                      {"format_user", turn("user")},
                      {"format_assistant", "{{content}}<end_of_turn>\n"},
                      {"format_observation", turn("tool")},
                      {"stop_words", "<end_of_turn>"},
                      {"replace_eos", true},
                      {"system_in_first_turn", true}};
  const Json fourth = Json::parse(R"({
    "format_prefix": "{{bos_token}}",
    "format_system": "<|turn>system\n<|think|>{{content}}<turn|>\n",
    "format_user": "<|turn>user\n{{content}}<turn|>\n<|turn>model\n",
    "format_assistant": "{{content}}<turn|>\n",
    "format_function": "<|tool>{{content}}<tool|>",
    "format_observation": "<|turn>tool\n{{content}}<turn|>\n<|turn>model\n",
    "tool_format": "gemma4",
    "default_system": "You are a helpful assistant.",
    "stop_words": "<turn|>", "replace_eos": true,
    "reasoning": true, "thought_words": ["<|channel>thought\n", "<channel|>"]})");
  const Json second = {{"stop_words", {"<eos>", "<end_of_turn>"}}, {"replace_eos", false}, {"efficient_eos", true}};
  return {
      {"gemma", gemma}, {"gemma2", with(gemma, second)}, {"gemma3", gemma}, {"gemma4", fourth}, {"gemma4n", fourth}};
}

/// Those that differ from another in a few keys.
constexpr std::string_view variations = R"({
  "ministral": ["mistral", {
    "format_user": "[INST]{{content}}[/INST]",
    "format_assistant": null,
    "format_function": ["[TOOL_CALLS]{{content}}", "{{eos_token}}"],
    "format_observation": "[TOOL_RESULTS]{\"content\": {{content}}}[/TOOL_RESULTS]"}],
  "ministral3": ["ministral", {}],
  "mistral_small": ["ministral", {
    "format_system": "[SYSTEM_PROMPT]{{content}}[/SYSTEM_PROMPT]", "system_in_first_turn": false}],
  "deepseekr1": ["deepseek3", {"reasoning": true}],
  "glm4_7": ["glm4_moe", {"thought_words": ["<think>", "</think>"], "empty_thought": "</think>"}],
  "qwen3_vl": ["qwen3", {}],
  "qwen3_vl_nothink": ["qwen3_nothink", {}],
  "qwen3_5": ["qwen3", {"tool_format": "qwen3_5"}],
  "qwen3_5_nothink": ["qwen3_nothink", {"tool_format": "qwen3_5"}],
  "qwen3_6": ["qwen3_5", {}],
  "smollm": ["chatml", {"format_observation": null, "stop_words": "<|im_end|>", "replace_eos": false}],
  "smollm2": ["smollm", {"default_system": "You are a helpful AI assistant named SmolLM, trained by Hugging Face."}],
  "yi": ["smollm", {}],
  "lfm2": ["chatml", {
    "format_observation":
      "<|im_start|>tool\n<|tool_response_start|>{{content}}<|tool_response_end|><|im_end|>\n<|im_start|>assistant\n",
    "tool_format": "lfm2", "default_system": "You are a helpful AI assistant.", "stop_words": "<|im_end|>"}]
})";

Json all_templates() {
  Json all = with(with({{"llama3", llama3_template()}}, chatml_templates()), gemma_templates());
  all.update(Json::parse(other_templates));
  const Json changed = Json::parse(variations);
  for (const auto& [name, variation] : changed.items()) {
    Json own = with(all.at(variation[0].get<std::string>()), variation[1]);
    all[name] = std::move(own);
  }
  return all;
}

}  // namespace

const Json& catalog() {
  static const Json all = all_templates();
  return all;
}

}  // namespace burnish::named
