// The texts that models were trained on, and so must stand here to the letter.

#include <algorithm>
#include <array>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"
#include "text/named/slots.h"

namespace burnish::named {
namespace {

constexpr std::string_view calls_as_actions = R"jinja(
{%- for call in calls %}
  {{- ("" if loop.first else "\n") ~ "Action: " ~ call.name ~ "\nAction Input: " ~ call.arguments | tojson }}
{%- endfor %})jinja";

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
               calls_as_actions},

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
{%- endfor %})jinja"},

    ToolFormat{"qwen3_5", R"jinja(
{{- "\n\n# Tools\n\nYou have access to the following functions:\n\n<tools>" }}
{%- for tool in tools %}{{ "\n" ~ tool.function | tojson }}{% endfor %}
{{- "\n</tools>\n\nIf you choose to call a function ONLY reply in the following format with NO suffix:\n\n" }}
{{- "<tool_call>\n<function=example_function_name>\n<parameter=example_parameter_1>\nvalue_1\n</parameter>\n" }}
{{- "<parameter=example_parameter_2>\nThis is the value for the second parameter\nthat can span\nmultiple lines\n" }}
{{- "</parameter>\n</function>\n</tool_call>\n\n<IMPORTANT>\nReminder:\n- Function calls MUST follow the specified " }}
{{- "format: an inner <function=...></function> block must be nested within <tool_call></tool_call> XML tags\n" }}
{{- "- Required parameters MUST be specified\n- You may provide optional reasoning for your function call in " }}
{{- "natural language BEFORE the function call, but NOT after\n- If there is no function call available, answer " }}
{{- "the question like normal with your current knowledge and do not tell the user about function calls\n" }}
{{- "</IMPORTANT>" }})jinja",
               R"jinja(
{%- for call in calls %}
  {{- ("" if loop.first else "\n") ~ "<tool_call>\n<function=" ~ call.name ~ ">" }}
  {%- for name, value in call.arguments | items %}
    {{- "\n<parameter=" ~ name ~ ">\n" ~ (value if value is string else value | tojson) ~ "\n</parameter>" }}
  {%- endfor %}
  {{- "\n</function>\n</tool_call>" }}
{%- endfor %})jinja"},

    ToolFormat{"glm4_moe", R"jinja(
{{- "\n\n# Tools\n\nYou may call one or more functions to assist with the user query.\n\n" }}
{{- "You are provided with function signatures within <tools></tools> XML tags:\n<tools>" }}
{%- for tool in tools %}{{ "\n" ~ tool | tojson }}{% endfor %}
{{- "\n</tools>\n\nFor each function call, output the function name and arguments within the following XML format:" }}
{{- "\n<tool_call>{function-name}\n<arg_key>{arg-key-1}</arg_key>\n<arg_value>{arg-value-1}</arg_value>" }}
{{- "\n<arg_key>{arg-key-2}</arg_key>\n<arg_value>{arg-value-2}</arg_value>\n...\n</tool_call>\n" }})jinja",
               R"jinja(
{%- for call in calls %}
  {{- ("" if loop.first else "\n") ~ "\n<tool_call>" ~ call.name }}
  {%- for name, value in call.arguments | items %}
    {{- "\n<arg_key>" ~ name ~ "</arg_key>\n<arg_value>" }}
    {{- (value if value is string else value | tojson) ~ "</arg_value>" }}
  {%- endfor %}
{%- endfor %})jinja"},

    ToolFormat{"lfm2", R"jinja(
{{- "List of tools: <|tool_list_start|>" ~ tools | map(attribute="function") | list | tojson ~ "<|tool_list_end|>" }})jinja",
               R"jinja(
{%- for call in calls %}
  {{- ("<|tool_call_start|>[" if loop.first else ", ") ~ call.name ~ "(" }}
  {%- for name, value in call.arguments | items %}
    {{- ("" if loop.first else ", ") ~ name ~ "=" ~ ('"' ~ value ~ '"' if value is string else value | tojson) }}
  {%- endfor %}
  {{- ")" }}
{%- endfor %}
{{- "]<|tool_call_end|>" }})jinja"},

    ToolFormat{
        .name = "phi4_mini",
        .tools = R"jinja({{- "<|tool|>" ~ tools | map(attribute="function") | list | tojson ~ "<|/tool|>" }})jinja",
        .calls = calls_as_actions,
        .no_tools = "<|tool|>[]<|/tool|>"},

    ToolFormat{"gemma4", R"jinja(
{%- for tool in tools | map(attribute="function") %}
  {{- ("" if loop.first else "\n") ~ "declaration:" ~ tool.name ~ "{description:" ~ spelt(tool.description or "") }}
  {%- if tool.parameters %}
    {%- set all = namespace(parts=[]) %}
    {%- for name, schema in tool.parameters.properties | items %}
      {%- set all.parts = all.parts + [name ~ ":{" ~ described(schema.description, schema.type) ~ "}"] %}
    {%- endfor %}
    {%- set parts = ["properties:{" ~ all.parts | join(",") ~ "}" if all.parts else "",
                     "required:" ~ spelt(tool.parameters.required) if tool.parameters.required else "",
                     described("", tool.parameters.type)] %}
    {{- ",parameters:{" ~ parts | select | join(",") ~ "}" }}
  {%- endif %}
  {%- if tool.response %}
    {%- set type = "object" if tool.response.type | upper == "OBJECT" else "" %}
    {{- ",response:{" ~ described(tool.response.description, type) ~ "}" }}
  {%- endif %}
  {{- "}" }}
{%- endfor %})jinja",
               R"jinja(
{%- for call in calls %}{{ "<|tool_call>call:" ~ call.name ~ spelt(call.arguments) ~ "<tool_call|>" }}{% endfor %})jinja",
               R"jinja({%- macro spelt(value) %}
{%- if value is string %}{{ '<|"|>' ~ value ~ '<|"|>' }}
{%- elif value is mapping %}
  {{- "{" }}
  {%- for name, item in value | dictsort(true) %}{{ ("" if loop.first else ",") ~ name ~ ":" ~ spelt(item) }}{% endfor %}
  {{- "}" }}
{%- elif value is sequence %}
  {{- "[" }}{% for item in value %}{{ ("" if loop.first else ",") ~ spelt(item) }}{% endfor %}{{ "]" }}
{%- else %}{{ value | tojson }}
{%- endif %}
{%- endmacro %}
{%- macro described(description, type) %}
{{- ["description:" ~ spelt(description ~ "") if description else "", "type:" ~ spelt(type | upper) if type else ""]
    | select | join(",") }}
{%- endmacro %}
)jinja"}};

}  // namespace

std::string ToolFormat::names() {
  return fmt::to_string(fmt::join(tool_formats | std::views::transform(&ToolFormat::name), ", "));
}

const ToolFormat& ToolFormat::find(std::string_view name) {
  const auto* found = std::ranges::find(tool_formats, name, &ToolFormat::name);
  if (found != tool_formats.end()) return *found;
  throw InputError(fmt::format("tool_format is {}, which Burnish does not have.", in_quotes(name)),
                   fmt::format("Choose from: {}.", names()));
}

}  // namespace burnish::named
