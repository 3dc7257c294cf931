#include "text/named_template.h"

#include <algorithm>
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
    definition["format_function"] = named::usual_answer(is_set(definition, "efficient_eos"));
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

std::string without_thoughts(std::string text, const Slots& slots) {
  for (size_t begin = 0; (begin = text.find(slots.thought_opening, begin)) != std::string::npos;) {
    const size_t end = text.find(slots.thought_closing, begin + slots.thought_opening.size());
    if (end == std::string::npos) break;
    text.erase(begin, end + slots.thought_closing.size() - begin);
  }
  return text.erase(0, text.find_first_not_of('\n'));
}

bool has_thought(const std::string& text, const Slots& slots) {
  return text.find(trimmed(slots.thought_opening)) != std::string::npos ||
         text.find(trimmed(slots.thought_closing)) != std::string::npos;
}

/// For a template whose model has other words for a thought than the row does.
std::string in_own_words(std::string text, const Slots& slots) {
  const size_t end = text.find(named::usual_closing);
  if (!text.starts_with(named::usual_opening) || end == std::string::npos || has_thought(text, slots)) return text;
  text.replace(end, named::usual_closing.size(), slots.thought_closing);
  return text.replace(0, std::min(end, named::usual_opening.size()), slots.thought_opening);
}

bool is_result(const Json& message) {
  return message["role"] == "tool" || message["role"] == "ipython" || message["role"] == "function";
}

/// A tool's result may be data.
std::string content_of(const Json& message) {
  if (!has(message, "content")) return "";
  return message["content"].is_string() ? message["content"].get<std::string>() : to_line(message["content"]);
}

void check_role(const Json& message, size_t index, bool is_answer) {
  const Json& role = message["role"];
  if (is_answer ? role == "assistant" : role == "user" || is_result(message)) return;
  throw InputError(fmt::format("message {} has the role {}, but a named template needs {} there.", index + 1,
                               describe(role), is_answer ? "assistant" : "user or tool"));
}

/// The same, with the first byte of each of those spellings in its strings overwritten.
Json without_spellings(const Json& value, const std::vector<std::string>& spellings) {
  if (value.is_string()) {
    std::string text = value;
    for (const std::string& spelling : spellings) {
      for (size_t at = 0; (at = text.find(spelling, at)) != std::string::npos; ++at) text[at] = '_';
    }
    return text;
  }
  if (!value.is_structured()) return value;
  Json changed = value.is_array() ? Json::array() : Json::object();
  for (const auto& [key, item] : value.items()) {
    (value.is_array() ? changed.emplace_back() : changed[without_spellings(key, spellings).get<std::string>()]) =
        without_spellings(item, spellings);
  }
  return changed;
}

/// What fills a slot. Its control tokens stay text, except in the template's own stretches, which are in order.
struct Content {
  std::string text;
  std::vector<ByteSpan> own = {};

  static Content all_own(std::string_view text) { return {std::string(text), {{0, text.size()}}}; }

  Content& operator+=(const Content& more) {
    for (const auto [begin, end] : more.own) own.push_back({text.size() + begin, text.size() + end});
    text += more.text;
    return *this;
  }

  /// As `filled`.
  [[nodiscard]] Content within(const std::string& piece) const {
    const size_t at = piece.find(placeholder);
    if (at == std::string::npos) return all_own(piece);
    Content whole = all_own(piece.substr(0, at));
    return (whole += *this) += all_own(piece.substr(at + placeholder.size()));
  }

  /// Adds all but those stretches, for a text in which it starts at `start`.
  void add_spans_of_text(size_t start, std::vector<ByteSpan>& spans) const {
    size_t from = 0;
    for (const auto [begin, end] : own) {
      if (begin > from) spans.push_back({start + from, start + begin});
      from = std::max(from, end);
    }
    if (from < text.size()) spans.push_back({start + from, start + text.size()});
  }
};

class Writer {
 public:
  Writer(const Tokenizer& tokenizer, const SpecialTokens& special_tokens, std::span<const TokenId> turn_tokens)
      : tokenizer_(tokenizer), special_tokens_(special_tokens), turn_tokens_(turn_tokens) {}

  void write(const Slot& slot, const Content& content, bool is_target) {
    for (const std::string& piece : slot) {
      if (const auto token = named::token_of(piece, special_tokens_)) {
        if (const auto id = token->empty() ? std::nullopt : tokenizer_.id_of(*token)) example.tokens.push_back(*id);
      } else if (const std::string text = filled(piece, content.text); !text.empty()) {
        std::vector<ByteSpan> others_text;
        if (const size_t at = piece.find(placeholder); !is_target && at != std::string::npos)
          content.add_spans_of_text(at, others_text);
        const std::vector<TokenId> ids = encode(text, std::move(others_text));
        example.tokens.insert(example.tokens.end(), ids.begin(), ids.end());
      }
    }
    example.is_target.resize(example.tokens.size(), is_target ? 1 : 0);
  }

  Example example;

 private:
  [[nodiscard]] std::vector<TokenId> plainly(std::string_view text, std::span<const ByteSpan> as_text = {}) const {
    return tokenizer_.encode(text, Specials::without, {turn_tokens_, as_text});
  }

  /// Older SentencePiece pipelines put a space before any text, even one that has it.
  [[nodiscard]] bool doubles_spaces() const {
    const std::vector<TokenId> letter = plainly("a");
    return !letter.empty() && tokenizer_.token(letter[0]).starts_with("▁") && plainly(" a") != letter;
  }

  /// As in transformers, a space at the start or after an added token gets no second one.
  [[nodiscard]] std::vector<TokenId> encode(std::string_view text, std::vector<ByteSpan> as_text) const {
    if (!doubles_spaces()) return plainly(text, as_text);
    const Encoding whole = tokenizer_.encode_with_spans(text, Specials::without, {turn_tokens_, as_text});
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
      for (ByteSpan& span : as_text)
        span = {span.begin - (begin < span.begin ? 1 : 0), span.end - (begin < span.end ? 1 : 0)};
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

  /// Its own control tokens are those that stand there too when the tools spell none.
  [[nodiscard]] Content list_of_tools(const Chat& chat, const std::vector<std::string>& spellings) const {
    Content list{tools.render(chat, {0, false, false}).text};
    const Json plain = without_spellings(chat.tools, spellings);
    const std::string wording = plain == chat.tools
                                    ? list.text
                                    : tools.render({.messages = chat.messages, .tools = plain}, {0, false, false}).text;
    for (const std::string& spelling : spellings) {
      for (size_t at = 0; (at = list.text.find(spelling, at)) < wording.size(); at += spelling.size()) {
        if (wording.compare(at, spelling.size(), spelling) == 0) list.own.push_back({at, at + spelling.size()});
      }
    }
    std::ranges::sort(list.own, {}, &ByteSpan::begin);
    return list;
  }

  /// None when the chat has no system turn.
  [[nodiscard]] std::optional<Content> system_content(const Chat& chat, const Tokenizer& tokenizer,
                                                      std::span<const TokenId> turn_tokens) const {
    Content system{chat.messages[0]["role"] == "system" ? content_of(chat.messages[0]) : ""};
    if (system.text.empty()) system.text = slots.default_system;
    if (!chat.tools.empty()) {
      std::vector<std::string> spellings;
      for (const TokenId id : turn_tokens) spellings.push_back(tokenizer.token(id));
      system += list_of_tools(chat, spellings);
    } else if (is_set(chat.variables, lists_tools)) {
      system += Content::all_own(named::ToolFormat::find(slots.tool_format).no_tools);
    }
    return system.text.empty() && !is_set(chat.variables, lists_tools) ? std::nullopt : std::optional(system);
  }

  [[nodiscard]] Thinking thinking_in(const Chat& chat) const {
    if (has(chat.variables, "enable_thinking"))
      return is_set(chat.variables, "enable_thinking") ? Thinking::on : Thinking::off;
    return changes.thinking == Thinking::usual ? Thinking::on : changes.thinking;
  }

  void write_answer(const Json& message, Thinking thinking, bool is_context, Writer& out) const {
    std::string content = content_of(message);
    if (slots.reasoning) {
      content = in_own_words(std::move(content), slots);
      if (is_context ? !changes.preserve_thinking : thinking == Thinking::off)
        content = without_thoughts(content, slots);
      if (!is_context && !has_thought(content, slots)) out.write({slots.empty_thought}, {}, thinking == Thinking::on);
    }
    const bool calls_tools = is_set(message, "tool_calls");
    if (calls_tools) content += calls.render({.messages = Json::array({message})}, {1, false, false}).text;
    out.write(calls_tools ? slots.function : slots.assistant, {content}, true);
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
  out.write(slots.prefix, {}, false);
  // What is waiting to be written as a user's turn, or as one of results.
  Content said;
  if (const std::optional<Content> system = parts_->system_content(chat, tokenizer, turn_tokens)) {
    if (slots.system_in_first_turn) {
      said = system->within(slots.system[0]);
    } else {
      out.write(slots.system, *system, false);
    }
  }

  const Thinking thinking = parts_->thinking_in(chat);
  const size_t first = messages[0]["role"] == "system" ? 1 : 0;
  std::vector<size_t> ends(first, out.example.tokens.size());
  for (size_t i = first; i < messages.size(); ++i) {
    const Json& message = messages[i];
    const bool is_last = i + 1 == messages.size();
    const bool continues_results = i > first && is_result(message) && is_result(messages[i - 1]);
    const bool is_answer = i > first && !continues_results && messages[i - 1]["role"] != "assistant";
    check_role(message, i, is_answer);
    if (is_answer) {
      parts_->write_answer(message, thinking, answers == Answers::last && !is_last, out);
      if (slots.efficient_eos && is_last) out.write({std::string(named::eos_piece)}, {}, true);
    } else {
      if (continues_results) said += Content::all_own(slots.results_joint);
      said += {content_of(message)};
      // The results of one turn's calls are a single turn.
      if (is_last || !is_result(message) || !is_result(messages[i + 1])) {
        const size_t begin = out.example.tokens.size();
        out.write(is_result(message) ? slots.observation : slots.user, std::exchange(said, {}), false);
        // Where the next turn's header is what stops an answer, the answer must learn it.
        if (slots.efficient_eos && i > first && begin < out.example.tokens.size() &&
            std::ranges::count(slots.stop_words, tokenizer.token(out.example.tokens[begin])) > 0) {
          out.example.is_target[begin] = 1;
          std::ranges::replace(ends, begin, begin + 1);
        }
      }
    }
    ends.push_back(out.example.tokens.size());
  }
  if (chat.add_generation_prompt && slots.reasoning && thinking != Thinking::on)
    out.write({slots.empty_thought}, {}, false);
  return {std::move(out.example), std::move(ends)};
}

std::string NamedTemplate::as_jinja(const SpecialTokens& special_tokens) const {
  return named::write_jinja(parts_->slots, parts_->changes, special_tokens);
}

std::string NamedTemplate::fingerprint() const {
  return to_line({parts_->definition, parts_->changes.thinking, parts_->changes.preserve_thinking});
}

}  // namespace burnish
