#include "text/reply/formats.h"

namespace burnish::reply {
namespace {

const std::string thought_opening = R"((?:<think>|\[THINK\]|<\|channel>thought\n))";

/// A call whose opening has its name, and whose content is its arguments.
Json named_call(const char* opening, const char* closing, const char* kind = "json", const Json& arguments = {}) {
  return {{"open_pattern", std::string(R"(\s*)") + opening},
          {"close_pattern", closing + std::string(R"(\s*)")},
          {"repeats", true},
          {"content", kind},
          {"content_args", arguments},
          {"transform", {{"function", {{"name", "{name}"}, {"arguments", "{content}"}}}}}};
}

/// One whose content has both, or is a list of such calls.
Json whole_call(const char* opening, const char* closing, bool is_list = false, const char* kind = "json",
                const Json& arguments = {}) {
  Json call = named_call(opening, closing, kind, arguments);
  if (is_list) {
    call["transform_each"] = true;
    call["transform"]["function"]["arguments"] = "{arguments}";
  } else {
    call["transform"]["function"] = "{content}";
  }
  return call;
}

Json beside_thought(const Json& call) {
  return {{"reasoning_content",
           {{"open_pattern", R"(\A\s*)" + thought_opening},
            {"close_pattern", R"((?:</think>|\[/THINK\]|<channel\|>)\s*)"}}},
          {"tool_calls", call},
          {"content", {{"repeats", true}, {"join", ""}, {"content_args", {{"strip", false}}}}}};
}

/// gpt-oss names a call's recipient before or after the channel.
Json channels() {
  const auto channel = [](const std::string& name) -> Json {
    return {{"open_pattern", R"(<\|channel\|>)" + name + R"(<\|message\|>)"},
            {"close", "<|end|>"},
            {"repeats", true},
            {"join", "\n"}};
  };
  return {{"reasoning_content", channel("analysis")},
          {"content", channel("(?:final|commentary)")},
          {"tool_calls", named_call(R"(to=functions\.(?P<name>[^\s<]+).*?<\|message\|>)", R"(<\|(?:call|end)\|>)")}};
}

std::vector<Format> make_formats() {
  const auto tags = [](const char* pattern) { return Json{{"tag_pattern", pattern}}; };
  const Json gemma_strings = {{"unquoted_keys", true},
                              {"string_delims", Json::array({Json::array({R"(<|"|>)", R"(<|"|>)"})})}};
  return {
      // Qwen2.5, Qwen3, SmolLM3 and Granite 4.
      {beside_thought(whole_call("<tool_call>", "</tool_call>")), "<tool_call>"},
      // Qwen3.5 and Qwen3-Coder.
      {beside_thought(named_call(R"(<tool_call>\s*(?:<function=(?P<name>[^>\n]+)>)?)", "</tool_call>", "xml-inline",
                                 tags(R"(<parameter=(?P<key>[^>\n]+)>\n?(?P<value>.*?)\n?</parameter>)")))},
      // GLM.
      {beside_thought(named_call(R"(<tool_call>(?P<name>[^<\s]+)?)", "</tool_call>", "xml-inline",
                                 tags(R"(<arg_key>(?P<key>.*?)</arg_key>\s*<arg_value>(?P<value>.*?)</arg_value>)"))),
       "", "<|observation|>"},
      // Gemma 4.
      {beside_thought(named_call(R"(<\|tool_call>call:(?P<name>[^{\s]+))", R"(<tool_call\|>)", "json", gemma_strings)),
       "<|tool_call>", "<|tool_response>"},
      {channels(), "<|channel|>", "<|call|>"},
      // DeepSeek-V3, and V3.1 with its shorter form.
      {beside_thought(named_call("(?:<｜tool▁calls▁begin｜>)?<｜tool▁call▁begin｜>(?:function<｜tool▁sep｜>)?"
                                 R"((?P<name>[^<\s]+)(?:<｜tool▁sep｜>|\s*```json))",
                                 R"((?:```)?<｜tool▁call▁end｜>\s*(?:<｜tool▁calls▁end｜>)?)")),
       "<｜tool▁call▁begin｜>"},
      // Llama 3, whose call is its whole reply.
      {beside_thought(
           whole_call(R"((?<!\S)(?:<\|python_tag\|>)?(?=\[?\{\s*(?:"type": "function", )?"name"))", R"(\z)")),
       "<|python_tag|>", "<|eom_id|>"},
      // Mistral, with its later and its earlier tokenizers.
      {beside_thought(
           named_call(R"(\[TOOL_CALLS\](?P<name>[^\[\s]+)(?:\[CALL_ID\]\w*)?\[ARGS\])", R"((?=\[TOOL_CALLS\]))")),
       "[ARGS]"},
      {beside_thought(whole_call(R"((?:\[TOOL_CALLS\]\s*|(?<!\S)(?=\[\{"name")))", R"(\z)", true)), "[TOOL_CALLS]"},
      // Granite 3 and Phi-4-mini.
      {beside_thought(whole_call(R"(<\|tool_call\|>)", R"(<\|/tool_call\|>)", true)), "<|tool_call|>"},
      // LFM2.
      {beside_thought(whole_call(R"(<\|tool_call_start\|>)", R"(<\|tool_call_end\|>)", true, "python-call-list")),
       "<|tool_call_start|>"},
      // OLMo 3.
      {beside_thought(
           whole_call("<function_calls>", "</function_calls>", true, "python-call-list", {{"brackets", false}})),
       "<function_calls>"},
      // LLaMA-Factory's default.
      {beside_thought(named_call(R"(Action: *(?P<name>\S+)\s*Action Input:)", R"((?=\nAction:))"))}};
}

}  // namespace

Json Format::response_template() const {
  // A prompt has begun the message only if it ends by opening a thought.
  return {{"start_anchor_pattern", R"(\A.*?(?=(?:)" + thought_opening + R"(\s*)?\z))"}, {"fields", fields}};
}

const std::vector<Format>& known_formats() {
  static const std::vector<Format> formats = make_formats();
  return formats;
}

}  // namespace burnish::reply
