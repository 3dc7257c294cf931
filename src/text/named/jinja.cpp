#include "text/named/jinja.h"

#include <map>

#include <fmt/format.h>

#include "core/strings.h"

namespace burnish::named {
namespace {

/// JSON's escapes are Jinja's too.
std::string literal(std::string_view text) { return to_line(text); }

std::string expression(const Slot& slot, const SpecialTokens& special_tokens) {
  std::string text;
  for (const std::string& piece : slot) text += token_of(piece, special_tokens).value_or(piece);
  const size_t at = text.find(placeholder);
  if (at == std::string::npos) return literal(text);
  return fmt::format("{} ~ content ~ {}", literal(text.substr(0, at)), literal(text.substr(at + placeholder.size())));
}

/// Puts each value in the place of its "@name@". A value is never searched for names.
std::string fill(std::string_view form, const std::map<std::string_view, std::string>& values) {
  std::string text;
  for (size_t begin = 0; (begin = form.find('@')) != std::string_view::npos;) {
    const size_t end = form.find('@', begin + 1);
    text.append(form.substr(0, begin)).append(values.at(form.substr(begin + 1, end - begin - 1)));
    form.remove_prefix(end + 1);
  }
  return text.append(form);
}

constexpr std::string_view macros_form = R"jinja(@macros@{%- macro tool_text() %}
{%- set all = namespace(tools=[]) %}
{%- for tool in tools %}
  {%- set all.tools = all.tools + [tool if tool.type == "function" else {"type": "function", "function": tool}] %}
{%- endfor %}
{%- set tools = all.tools %}@tools@
{%- endmacro %}
{%- macro call_text(message) %}
{%- set all = namespace(calls=[]) %}
{%- for call in message.tool_calls %}{% set all.calls = all.calls + [call.function or call] %}{% endfor %}
{%- set calls = all.calls %}@calls@
{%- endmacro %}
)jinja";

constexpr std::string_view own_words_form = R"jinja(
    {%- if content.startswith("<think>\n") and "\n</think>\n\n" in content %}
      {%- set content = content.replace("\n</think>\n\n", @closing@, 1).replace("<think>\n", @opening@, 1) %}
    {%- endif %})jinja";

constexpr std::string_view reasoning_form = R"jinja(
    {%- if @closing@ in content and (@drops_last@ if loop.last else @drops_earlier@) %}
      {%- set content = content.split(@closing@)[-1].lstrip("\n") %}
    {%- endif %}
    {%- if loop.last and @opening@ not in content and @closing@ not in content %}{{ @no_thought@ }}{% endif %})jinja";

constexpr std::string_view chat_form = R"jinja(
{%- set content = (messages[0].content if messages[0].role == "system" else "") or @default_system@ %}
{%- set content = content ~ (tool_text() if tools else "") %}
{%- set opening = @system@ if content else "" %}
{%- set run = namespace(results=[]) %}
{{- @prefix@ }}
{%- for message in messages if message.role != "system" %}
  {%- set content = message.content or "" %}
  {%- if loop.first %}@opening@{% endif %}
  {%- if message.role == "user" %}
    {{- @user@ }}
  {%- elif message.role != "assistant" %}
    {%- set run.results = run.results + [content ~ ""] %}
    {%- if loop.last or loop.nextitem.role in ["user", "assistant"] %}
      {%- set content = run.results | join(@joint@) %}
      {%- set run.results = [] %}
      {{- @observation@ }}
    {%- endif %}
  {%- else %}@reasoning@
    {%- if message.tool_calls %}
      {%- set content = content ~ call_text(message) %}
      {{- @function@ }}
    {%- else %}
      {{- @assistant@ }}
    {%- endif %}@ending@
  {%- endif %}
{%- endfor %}@cue@
)jinja";

}  // namespace

std::optional<std::string> token_of(std::string_view piece, const SpecialTokens& special_tokens) {
  if (piece != bos_piece && piece != eos_piece) return std::nullopt;
  const auto found = special_tokens.find(piece == bos_piece ? "bos_token" : "eos_token");
  return found == special_tokens.end() ? "" : found->second;
}

std::string tool_macros(const Slots& slots) {
  const ToolFormat& format = ToolFormat::find(slots.tool_format);
  return fill(macros_form, {{"macros", std::string(format.macros)},
                            {"tools", std::string(format.tools)},
                            {"calls", std::string(format.calls)}});
}

std::string write_jinja(const Slots& slots, const NamedTemplate::Changes& changes,
                        const SpecialTokens& special_tokens) {
  const auto of = [&](const Slot& slot) { return expression(slot, special_tokens); };
  const std::string no_thought = literal(slots.empty_thought);
  const std::string reasoning = fill(reasoning_form, {{"drops_last", fmt::to_string(changes.thinking == Thinking::off)},
                                                      {"drops_earlier", fmt::to_string(!changes.preserve_thinking)},
                                                      {"opening", literal(trimmed(slots.thought_opening))},
                                                      {"closing", literal(trimmed(slots.thought_closing))},
                                                      {"no_thought", no_thought}});
  const std::string own_words = trimmed(slots.thought_opening) == "<think>"
                                    ? ""
                                    : fill(own_words_form, {{"opening", literal(slots.thought_opening)},
                                                            {"closing", literal(slots.thought_closing)}});
  const bool thinks = changes.thinking == Thinking::usual || changes.thinking == Thinking::on;
  const std::string cue =
      fill("\n{%- if add_generation_prompt and not enable_thinking | default(@thinks@) %}{{ @none@ }}{% endif %}",
           {{"thinks", fmt::to_string(thinks)}, {"none", no_thought}});
  const std::string ending = "{% if loop.last %}{{ " + of({std::string(eos_piece)}) + " }}{% endif %}";
  return tool_macros(slots) +
         fill(chat_form,
              {{"default_system", literal(slots.default_system)},
               {"system", "(" + of(slots.system) + ")"},
               {"prefix", of(slots.prefix)},
               {"opening", slots.system_in_first_turn ? "{% set content = opening ~ content %}" : "{{ opening }}"},
               {"user", of(slots.user)},
               {"observation", of(slots.observation)},
               {"joint", literal(slots.results_joint)},
               {"ending", slots.efficient_eos ? ending : ""},
               {"function", of(slots.function)},
               {"assistant", of(slots.assistant)},
               {"reasoning", slots.reasoning ? own_words + reasoning : ""},
               {"cue", slots.reasoning ? cue : ""}});
}

}  // namespace burnish::named
