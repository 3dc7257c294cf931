#include "data/examples/chat_encoder.h"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "data/examples/control_tokens.h"
#include "data/examples/targets.h"
#include "data/forms/message_parts.h"

namespace burnish {
namespace {

/// Sets the mask for each token that shares a byte with the span. The tokens are in the order of the text.
void set_within(ByteSpan span, std::span<const ByteSpan> tokens, std::vector<uint8_t>& mask, uint8_t value) {
  if (span.begin == span.end) return;
  const auto first = std::ranges::partition_point(tokens, [&](ByteSpan token) { return token.end <= span.begin; });
  for (size_t i = first - tokens.begin(); i < tokens.size() && tokens[i].begin < span.end; ++i) mask[i] = value;
}

/// Phi's control tokens take the white space beside them along. That must not make the header of an answer that starts
/// with a space a part of the answer.
void trim_control_tokens(Encoding& encoding, std::string_view text, const Tokenizer& tokenizer) {
  for (size_t i = 0; i < encoding.ids.size(); ++i) {
    if (!tokenizer.is_added(encoding.ids[i])) continue;
    ByteSpan& span = encoding.spans[i];
    const std::string token = tokenizer.token(encoding.ids[i]);
    if (const size_t at = text.substr(span.begin, span.end - span.begin).find(token); at != npos)
      span = {span.begin + at, span.begin + at + token.size()};
  }
}

std::vector<ByteSpan> text_of_others(const Conversation& chat, const RenderedChat& rendered) {
  std::vector<ByteSpan> spans;
  for (const auto& [message, span] : rendered.copied) {
    if (!chat.messages[message].is_assistant()) spans.push_back(span);
  }
  return spans;
}

/// All that stands for a message: an answer's whole turn, unless it shares that with another, and else its own text.
std::vector<ByteSpan> spans_of(size_t index, const Conversation& chat, const RenderedChat& rendered) {
  const Messages& messages = chat.messages;
  const auto answers_before = [&](size_t end) {
    return static_cast<size_t>(std::ranges::count_if(std::span(messages).first(end), &Message::is_assistant));
  };
  if (messages[index].is_assistant() && rendered.assistant_spans.size() == answers_before(messages.size()))
    return {rendered.assistant_spans[answers_before(index)]};

  std::vector<ByteSpan> spans;
  for (const auto& [message, span] : rendered.copied) {
    if (message == index) spans.push_back(span);
  }
  for (const ByteSpan turn : rendered.assistant_spans) {
    bool has_own = false;
    bool has_other = false;
    for (const auto& [message, span] : rendered.copied) {
      if (span.begin < turn.end && turn.begin < span.end) (message == index ? has_own : has_other) = true;
    }
    if (has_own && !has_other) spans.push_back(turn);
  }
  return spans;
}

/// One past the last answer before the user next speaks. Templates keep the thoughts within such a run of calls.
size_t end_of_turn(const Messages& messages, size_t answer) {
  size_t end = answer + 1;
  for (size_t i = end; i < messages.size() && messages[i].role != "user"; ++i) {
    if (messages[i].is_assistant()) end = i + 1;
  }
  return end;
}

}  // namespace

ChatEncoder::ChatEncoder(const ChatTemplate& chat_template, std::optional<NamedTemplate> named,
                         NamedTemplate::Changes changes, Tokenizer tokenizer, SpecialTokens special_tokens)
    : named_(std::move(named)),
      changes_(std::move(changes)),
      tokenizer_(std::move(tokenizer)),
      special_tokens_(std::move(special_tokens)),
      name_(chat_template.origin()),
      has_think_tokens_(tokenizer_.id_of(end_think_tag).has_value()),
      writer_(chat_template, has_think_tokens_),
      turn_tokens_(find_turn_tokens(chat_template, tokenizer_, special_tokens_)) {}

Conversation ChatEncoder::changed(Conversation chat, size_t& context) const {
  const auto& [system, tool_format, thinking, preserves] = changes_;
  if (system && !chat.messages.empty() && chat.messages[0].role != "system" && chat.messages[0].role != "developer") {
    chat.messages.insert(chat.messages.begin(), {.role = "system", .content = *system});
    ++context;
  }
  if (thinking != Thinking::usual) chat.variables.emplace("enable_thinking", thinking == Thinking::on);
  if (preserves) chat.variables.emplace("preserve_thinking", true);
  return chat;
}

NamedTemplate::Encoded ChatEncoder::encode_named(Conversation chat, size_t context, Answers answers,
                                                 bool is_prompt) const {
  if (const std::vector<MessagePart> lost = parts_under_other_keys(chat.messages); !lost.empty()) {
    throw InputError(fmt::format("the template {} leaves out the key {} of message {}.", name_, in_quotes(lost[0].key),
                                 lost[0].message + 1),
                     fmt::format("If it is metadata, pass --ignore_fields {}.", keys_of(lost)));
  }
  for (size_t i = 0; i < chat.messages.size(); ++i) {
    Message& message = chat.messages[i];
    if (message.role == "developer") message.role = "system";
    if (message.reasoning.is_inline || message.reasoning.text.empty()) continue;
    message.reasoning.is_inline = named_->reasons() || has_think_tokens_;
    if (!message.reasoning.is_inline && message.is_trained && i >= context) throw cannot_write_thought(i, name_);
  }
  return named_->encode({json_of(chat.messages), chat.tools, chat.variables, is_prompt}, answers, tokenizer_,
                        special_tokens_, turn_tokens_);
}

std::vector<TokenId> ChatEncoder::tokens_of(const Conversation& given, size_t context, bool is_prompt) const {
  if (named_) return encode_named(given, context, Answers::last, is_prompt).example.tokens;
  const Conversation chat = changed(given, context);
  const RenderedChat rendered = writer_.write(chat, {.context = context,
                                                     .thoughts_from = changes_.preserve_thinking ? 0 : context,
                                                     .add_generation_prompt = is_prompt});
  return tokenizer_.encode(rendered.text, Specials::without, {turn_tokens_, text_of_others(chat, rendered)});
}

std::vector<TokenId> ChatEncoder::prompt(const Conversation& chat) const {
  return tokens_of(chat, chat.messages.size(), /*is_prompt=*/true);
}

std::vector<TokenId> ChatEncoder::prompt_within(const Conversation& chat, size_t context) const {
  const auto thinks = [](const Message& message) { return !message.reasoning.text.empty(); };
  std::vector<TokenId> as_asked = prompt(chat.first(context));
  if (named_ || changes_.preserve_thinking || std::ranges::none_of(std::span(chat.messages).first(context), thinks))
    return as_asked;
  Conversation answered = changed(chat.first(std::min(context + 1, chat.messages.size())), context);
  const std::vector<TokenId> tokens = whole(answered, context);
  for (const size_t i : writer_.write(answered, {.context = context, .thoughts_from = context + 1}).dropped_thoughts)
    answered.messages[i].reasoning = {};
  // A template that always cuts thoughts leaves the line breaks after them, so there the first is right.
  std::vector<TokenId> without_thoughts = prompt(answered.first(context));
  return prompt_length_in(tokens, without_thoughts) > prompt_length_in(tokens, as_asked) ? without_thoughts : as_asked;
}

std::vector<TokenId> ChatEncoder::whole(const Conversation& chat, size_t context) const {
  return tokens_of(chat, context, /*is_prompt=*/false);
}

void ChatEncoder::skip_leads(const Conversation& chat, RenderedChat& rendered) const {
  constexpr std::string_view answer = "That is the answer.";
  const Conversation sample{.messages = {{.role = "user", .content = "Why?"}, {.role = "assistant", .content = answer}},
                            .variables = chat.variables};
  const RenderedChat plain = writer_.write(sample, {.with_assistant_spans = true});
  std::string lead = plain.text.substr(0, plain.text.rfind(answer));
  lead.erase(0, plain.assistant_spans.at(0).begin);
  for (ByteSpan& span : rendered.assistant_spans) {
    const std::string_view turn = std::string_view(rendered.text).substr(span.begin, span.end - span.begin);
    const size_t end = span.begin + (turn.find_last_not_of(white_space) + 1);
    span = {std::min<size_t>(end, span.begin + (std::ranges::mismatch(turn, lead).in1 - turn.begin())), end};
  }
}

Example ChatEncoder::branch(const Conversation& chat, const RenderedChat& rendered, size_t first_own,
                            bool only_assistant) const {
  const std::vector<ByteSpan> others = text_of_others(chat, rendered);
  const AsText plain{turn_tokens_, others};
  if (!only_assistant && first_own == 0 && std::ranges::all_of(chat.messages, &Message::is_trained))
    return with_targets_from(0, tokenizer_.encode(rendered.text, Specials::without, plain));

  Encoding encoding = tokenizer_.encode_with_spans(rendered.text, Specials::without, plain);
  trim_control_tokens(encoding, rendered.text, tokenizer_);
  std::vector<uint8_t> mask(encoding.ids.size(), only_assistant ? 0 : 1);
  for (const ByteSpan turn : rendered.assistant_spans) set_within(turn, encoding.spans, mask, 1);
  for (size_t i = 0; i < chat.messages.size(); ++i) {
    const bool ends_earlier_branch = i + 1 == first_own;
    if (chat.messages[i].is_trained && !ends_earlier_branch) continue;
    for (const ByteSpan span : spans_of(i, chat, rendered))
      set_within({ends_earlier_branch ? 0 : span.begin, span.end}, encoding.spans, mask, 0);
  }
  return {.tokens = std::move(encoding.ids), .is_target = std::move(mask)};
}

std::vector<Example> ChatEncoder::branches(const Conversation& chat, ChatTargets targets) const {
  if (named_) {
    auto [example, ends] =
        encode_named(chat, targets.context, targets.only_last_answer ? Answers::last : Answers::all, false);
    if (!targets.only_assistant) std::ranges::fill(example.is_target, 1);
    for (size_t i = 0, begin = 0; i < ends.size(); begin = ends[i++]) {
      if (!chat.messages[i].is_trained)
        std::ranges::fill(std::span(example.is_target).subspan(begin, ends[i] - begin), 0);
    }
    return {std::move(example)};
  }

  size_t context = targets.context;
  Conversation rest = changed(chat, context);
  const auto trains = [&](size_t i) { return i >= context && rest.messages[i].is_trained; };
  for (size_t i = context; targets.only_last_answer && i < rest.messages.size(); ++i) {
    if (rest.messages[i].is_assistant() && trains(i)) context = i;
  }
  const bool needs_spans = targets.only_assistant || !std::ranges::all_of(rest.messages, &Message::is_trained);
  std::vector<Example> all;
  for (size_t end = rest.messages.size(); end > 0;) {
    rest.messages.resize(end);
    ChatWriter::Request request{.context = context,
                                .thoughts_from = changes_.preserve_thinking ? 0 : end - (trains(end - 1) ? 1 : 0),
                                .with_assistant_spans = needs_spans};
    ChatWriter::Written written = writer_.write(rest, request);
    std::erase_if(written.dropped_thoughts, std::not_fn(trains));
    size_t first_own = 0;
    if (!written.dropped_thoughts.empty()) {
      const size_t last = written.dropped_thoughts.back();
      first_own = end_of_turn(rest.messages, last) < end ? end_of_turn(rest.messages, last) : last + 1;
      request.with_assistant_spans = true;
      if (!needs_spans) written = writer_.write(rest, request);
    }
    if (targets.skips_lead) skip_leads(rest, written);
    all.insert(all.begin(), branch(rest, written, first_own, targets.only_assistant));
    all.front().branches_off = first_own > 0;
    end = first_own;
  }
  return all;
}

}  // namespace burnish
