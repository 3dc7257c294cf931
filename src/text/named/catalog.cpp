// The texts that models were trained on, and so must stand here to the letter.

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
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
  "empty": {"format_assistant": "{{content}}"}
})";

// Each tool comes as {"type": "function", "function": ...}, and each call as {"name": ..., "arguments": ...}.
constexpr std::array tool_formats = {
    ToolFormat{"default", R"jinja(
{{- "You have access to the following tools:\n" }}
{%- for tool in tools | map(attribute="function") %}
  {{- "> Tool Name: " ~ tool.name ~ "\nTool Description: " ~ tool.description ~ "\nTool Args:\n" }}
  {%- set schema = tool.parameters or {} %}
  {%- for name, argument in schema.properties | items %}
    {{- "  - " ~ name ~ " (" ~ argument.type ~ (", required" if name in (schema.required or []) else "") }}
    {{- "): " ~ argument.description }}
    {%- if argument.enum %}{{ ", should be one of [" ~ argument.enum | join(", ") ~ "]" }}{% endif %}
    {%- if argument.get("items") %}{{ ", where each item should be " ~ argument["items"].type }}{% endif %}
    {{- "\n" }}
  {%- endfor %}
  {{- "\n" }}
{%- endfor %}
{{- "Use the following format if using a tool:\n```\nAction: tool name (one of [" }}
{{- tools | map(attribute="function.name") | join(", ") }}
{{- "])\nAction Input: the input to the tool, in a JSON format representing the kwargs " }}
{{- '(e.g. ```{"input": "hello world", "num_beams": 5}```)\n```\n' }})jinja",
               R"jinja(
{%- for call in calls %}
  {{- ("" if loop.first else "\n") ~ "Action: " ~ call.name ~ "\nAction Input: " ~ call.arguments | tojson }}
{%- endfor %})jinja"},

    ToolFormat{"llama3", R"jinja(
{{- "Cutting Knowledge Date: December 2023\nToday Date: " ~ strftime_now("%d %b %Y") ~ "\n\n" }}
{{- "You have access to the following functions. To call a function, please respond with JSON for a function call. " }}
{{- 'Respond in the format {"name": function name, "parameters": dictionary of argument name and its value}. ' }}
{{- "Do not use variables.\n\n" }}
{%- for tool in tools %}{{ tool | tojson(indent=4) ~ "\n\n" }}{% endfor %})jinja",
               R"jinja(
{%- for call in calls %}
  {{- "" if loop.length == 1 else "[" if loop.first else ", " }}
  {{- {"name": call.name, "parameters": call.arguments} | tojson }}
  {{- "]" if loop.last and loop.length > 1 else "" }}
{%- endfor %})jinja"},

    ToolFormat{"mistral", R"jinja({{- "[AVAILABLE_TOOLS] " ~ tools | tojson ~ "[/AVAILABLE_TOOLS]" }})jinja",
               R"jinja(
{%- for call in calls %}
  {{- ("[" if loop.first else ", ") ~ {"name": call.name, "arguments": call.arguments} | tojson }}
{%- endfor %}
{{- "]" }})jinja"},

    ToolFormat{"qwen", R"jinja(
{{- "\n\n# Tools\n\nYou may call one or more functions to assist with the user query.\n\n" }}
{{- "You are provided with function signatures within <tools></tools> XML tags:\n<tools>" }}
{%- for tool in tools %}{{ "\n" ~ tool | tojson }}{% endfor %}
{{- "\n</tools>\n\nFor each function call, return a json object with function name and arguments within " }}
{{- "<tool_call></tool_call> XML tags:\n<tool_call>\n" }}
{{- '{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call>' }})jinja",
               R"jinja(
{%- for call in calls %}
  {{- ("" if loop.first else "\n") ~ "<tool_call>\n" }}
  {{- {"name": call.name, "arguments": call.arguments} | tojson ~ "\n</tool_call>" }}
{%- endfor %})jinja"}};

}  // namespace

const Json& catalog() {
  static const Json all = with(with({{"llama3", llama3_template()}}, chatml_templates()), Json::parse(other_templates));
  return all;
}

const ToolFormat& ToolFormat::find(std::string_view name) {
  const auto* found = std::ranges::find(tool_formats, name, &ToolFormat::name);
  if (found != tool_formats.end()) return *found;
  throw InputError(fmt::format("tool_format is {}, which Burnish does not have.", in_quotes(name)),
                   "Choose from: default, llama3, mistral, qwen.");
}

}  // namespace burnish::named
