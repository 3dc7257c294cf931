#include "text/named_template.h"

#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"
#include "text/chat/renderer.h"
#include "text/named/jinja.h"

namespace burnish {
namespace {

using named::placeholder;
using named::Slot;
using named::Slots;
using named::thought_closing;
using named::thought_opening;

Json definition_of(const std::string& name, const NamedTemplate::Changes& changes) {
  if (!NamedTemplate::is_named_by(name)) {
    throw InputError(
        fmt::format("template is {}, which is neither a name that Burnish has nor a file.", in_quotes(name)),
        fmt::format("Choose from: {}. Or leave it out to use the model's own chat template.",
                    fmt::join(NamedTemplate::names(), ", ")));
  }
  Json definition = named::catalog().contains(name) ? named::catalog()[name] : read_json_object(name);
  if (changes.default_system) definition["default_system"] = *changes.default_system;
  if (!changes.tool_format.empty()) {
    definition["tool_format"] = changes.tool_format;
    definition["format_function"] = Json::array({placeholder, named::eos_piece});
  }
  return definition;
}

Slots slots_of(const Json& definition, const std::string& name) {
  try {
    return Slots(definition);
  } catch (const InputError& error) {
    throw error.at("the template " + name);
  }
}

std::string filled(std::string piece, std::string_view content) {
  const size_t at = piece.find(placeholder);
  return at == std::string::npos ? piece : piece.replace(at, placeholder.size(), content);
}

std::string without_thoughts(std::string text) {
  for (size_t begin = 0; (begin = text.find(thought_opening, begin)) != std::string::npos;) {
    const size_t end = text.find(thought_closing, begin + thought_opening.size());
    if (end == std::string::npos) break;
    text.erase(begin, end + thought_closing.size() - begin);
  }
  return text.erase(0, text.find_first_not_of('\n'));
}

bool has_thought(const std::string& text) {
  return text.find("<think>") != std::string::npos || text.find("</think>") != std::string::npos;
}

/// A tool's result may be data.
std::string content_of(const Json& message) {
  if (!has(message, "content")) return "";
  return message["content"].is_string() ? message["content"].get<std::string>() : to_line(message["content"]);
}

void check_role(const Json& message, size_t index, bool is_answer) {
  const Json& role = message["role"];
  if (is_answer ? role == "assistant" : role == "user" || role == "tool" || role == "ipython" || role == "function")
    return;
  throw InputError(fmt::format("message {} has the role {}, but a named template needs {} there.", index + 1,
                               describe(role), is_answer ? "assistant" : "user or tool"));
}

class Writer {
 public:
  Writer(const Tokenizer& tokenizer, const SpecialTokens& special_tokens, std::span<const TokenId> turn_tokens)
      : tokenizer_(tokenizer), special_tokens_(special_tokens), turn_tokens_(turn_tokens) {}

  void write(const Slot& slot, std::string_view content, bool is_target) {
    for (const std::string& piece : slot) {
      if (const auto token = named::token_of(piece, special_tokens_)) {
        if (const auto id = token->empty() ? std::nullopt : tokenizer_.id_of(*token)) example.tokens.push_back(*id);
      } else if (const std::string text = filled(piece, content); !text.empty()) {
        const size_t at = piece.find(placeholder);
        const bool holds_others_text = !is_target && at != std::string::npos;
        const std::vector<TokenId> ids =
            encode(text, holds_others_text ? ByteSpan{at, at + content.size()} : ByteSpan());
        example.tokens.insert(example.tokens.end(), ids.begin(), ids.end());
      }
    }
    example.is_target.resize(example.tokens.size(), is_target ? 1 : 0);
  }

  void write_empty_thought(bool is_target) {
    write({fmt::format("{}{}", thought_opening, thought_closing)}, "", is_target);
  }

  Example example;

 private:
  [[nodiscard]] std::vector<TokenId> plainly(std::string_view text, ByteSpan as_text = {}) const {
    return tokenizer_.encode(text, Specials::without, {turn_tokens_, {&as_text, 1}});
  }

  /// Older SentencePiece pipelines put a space before any text, even one that has it.
  [[nodiscard]] bool doubles_spaces() const {
    const std::vector<TokenId> letter = plainly("a");
    return !letter.empty() && tokenizer_.token(letter[0]).starts_with("▁") && plainly(" a") != letter;
  }

  /// As in transformers, a space at the start or after an added token gets no second one.
  [[nodiscard]] std::vector<TokenId> encode(std::string_view text, ByteSpan as_text) const {
    if (!doubles_spaces()) return plainly(text, as_text);
    const Encoding whole = tokenizer_.encode_with_spans(text, Specials::without, {turn_tokens_, {&as_text, 1}});
    std::vector<ByteSpan> stretches = {{0, text.size()}};
    for (size_t i = 0; i < whole.ids.size(); ++i) {
      if (!tokenizer_.is_added(whole.ids[i])) continue;
      stretches.back().end = whole.spans[i].begin;
      stretches.push_back({whole.spans[i].end, text.size()});
    }
    std::string kept(text);
    for (size_t i = stretches.size(); i-- > 0;) {
      const auto [begin, end] = stretches[i];
      if (end <= begin + 1 || text[begin] != ' ') continue;
      kept.erase(begin, 1);
      as_text = {as_text.begin - (begin < as_text.begin ? 1 : 0), as_text.end - (begin < as_text.end ? 1 : 0)};
    }
    return kept == text ? whole.ids : plainly(kept, as_text);
  }

  const Tokenizer& tokenizer_;
  const SpecialTokens& special_tokens_;
  std::span<const TokenId> turn_tokens_;
};

}  // namespace

struct NamedTemplate::Parts {
  Parts(const std::string& name, Changes user_changes, std::time_t now)
      : changes(std::move(user_changes)),
        definition(definition_of(name, changes)),
        slots(slots_of(definition, name)),
        tools(named::tool_macros(slots) + "{{- tool_text() }}", "tool_format", {}, now),
        calls(named::tool_macros(slots) + "{{- call_text(messages[0]) }}", "tool_format", {}, now) {}

  /// None when the chat has no system turn.
  [[nodiscard]] std::optional<std::string> system_text(const Chat& chat) const {
    std::string text = chat.messages[0]["role"] == "system" ? content_of(chat.messages[0]) : "";
    if (text.empty()) text = slots.default_system;
    if (!chat.tools.empty()) text += tools.render(chat, {0, false, false}).text;
    return text.empty() && !is_set(chat.variables, lists_tools) ? std::nullopt : std::optional(text);
  }

  [[nodiscard]] Thinking thinking_in(const Chat& chat) const {
    if (has(chat.variables, "enable_thinking"))
      return is_set(chat.variables, "enable_thinking") ? Thinking::on : Thinking::off;
    return changes.thinking == Thinking::usual ? Thinking::on : changes.thinking;
  }

  void write_answer(const Json& message, Thinking thinking, bool is_context, Writer& out) const {
    std::string content = content_of(message);
    if (slots.reasoning) {
      if (is_context ? !changes.preserve_thinking : thinking == Thinking::off) content = without_thoughts(content);
      if (!is_context && !has_thought(content)) out.write_empty_thought(thinking == Thinking::on);
    }
    const bool calls_tools = is_set(message, "tool_calls");
    if (calls_tools) content += calls.render({.messages = Json::array({message})}, {1, false, false}).text;
    out.write(calls_tools ? slots.function : slots.assistant, content, true);
  }

  Changes changes;
  Json definition;
  Slots slots;
  chat::Renderer tools;
  chat::Renderer calls;
};

std::vector<std::string> NamedTemplate::names() {
  std::vector<std::string> all;
  for (const auto& [name, definition] : named::catalog().items()) all.push_back(name);
  return all;
}

bool NamedTemplate::is_named_by(const std::string& name) {
  return named::catalog().contains(name) || lower_case(name).ends_with(".json");
}

NamedTemplate::NamedTemplate(const std::string& name, const Changes& changes, std::time_t now)
    : parts_(std::make_shared<const Parts>(name, changes, now)) {}

const std::vector<std::string>& NamedTemplate::stop_words() const { return parts_->slots.stop_words; }

bool NamedTemplate::replaces_eos() const { return parts_->slots.replace_eos; }

bool NamedTemplate::reasons() const { return parts_->slots.reasoning; }

NamedTemplate::Encoded NamedTemplate::encode(const Chat& chat, Answers answers, const Tokenizer& tokenizer,
                                             const SpecialTokens& special_tokens,
                                             std::span<const TokenId> turn_tokens) const {
  const Slots& slots = parts_->slots;
  const Json& messages = chat.messages;
  if (messages.empty()) throw InputError("the chat has no messages.", "Give it at least one.");
  Writer out(tokenizer, special_tokens, turn_tokens);
  out.write(slots.prefix, "", false);
  std::string opening;
  if (const std::optional<std::string> system = parts_->system_text(chat)) {
    if (slots.system_in_first_turn) {
      opening = filled(slots.system[0], *system);
    } else {
      out.write(slots.system, *system, false);
    }
  }

  const Thinking thinking = parts_->thinking_in(chat);
  const size_t first = messages[0]["role"] == "system" ? 1 : 0;
  std::vector<size_t> ends(first, out.example.tokens.size());
  for (size_t i = first; i < messages.size(); ++i) {
    const Json& message = messages[i];
    const bool is_answer = (i - first) % 2 == 1;
    check_role(message, i, is_answer);
    if (is_answer) {
      parts_->write_answer(message, thinking, answers == Answers::last && i + 1 < messages.size(), out);
    } else {
      out.write(message["role"] == "user" ? slots.user : slots.observation,
                std::exchange(opening, {}) + content_of(message), false);
    }
    ends.push_back(out.example.tokens.size());
  }
  if (chat.add_generation_prompt && slots.reasoning && thinking != Thinking::on) out.write_empty_thought(false);
  return {std::move(out.example), std::move(ends)};
}

std::string NamedTemplate::as_jinja(const SpecialTokens& special_tokens) const {
  return named::write_jinja(parts_->slots, parts_->changes, special_tokens);
}

std::string NamedTemplate::fingerprint() const {
  return to_line({parts_->definition, parts_->changes.thinking, parts_->changes.preserve_thinking});
}

}  // namespace burnish
