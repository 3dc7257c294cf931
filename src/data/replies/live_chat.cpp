#include "data/replies/live_chat.h"

#include "core/strings.h"

namespace burnish {
namespace {

constexpr std::string_view stand_in_words = "words of a stand in";
constexpr std::string_view stand_in_thought = "thought of a stand in";

/// For templates that take one result at a time.
Messages as_one_message(const Messages& messages) {
  std::string text;
  for (const Message& message : messages)
    text += (text.empty() ? "" : "\n") +
            (message.content.is_string() ? message.content.get<std::string>() : to_line(message.content));
  Messages one = {messages[0]};
  one[0].content = text;
  return one;
}

}  // namespace

LiveChat::LiveChat(const ReplyReader& reader, Conversation chat, std::vector<TokenId> prompt)
    : reader_(&reader), chat_(std::move(chat)), tokens_(std::move(prompt)), written_(chat_), outline_(chat_) {}

const Message& LiveChat::add_reply(std::span<const TokenId> reply, std::optional<Message> as_read) {
  chat_.messages.push_back(as_read ? *std::move(as_read) : reader_->read(tokens_, reply, chat_.tools));
  if (!reader_->template_writes_calls()) last_reply_ = reader_->read(tokens_, reply, Json()).content.get<std::string>();
  tokens_.insert(tokens_.end(), reply.begin(), reply.end());
  added_tokens_ += std::ssize(reply);
  return chat_.messages.back();
}

Message LiveChat::as_written(Message reply) const {
  // A template with no field for a thought then gets it within the content.
  reply.reasoning.is_inline = !reply.reasoning.text.empty();
  if (reader_->template_writes_calls()) return reply;
  reply.content = last_reply_;
  reply.tool_calls.clear();
  return reply;
}

Message LiveChat::stand_in_for(const Message& reply, size_t most_calls) const {
  Message message = as_written(reply);
  message.content = message.tool_calls.empty() ? stand_in_words : "";
  if (message.reasoning.is_inline) message.reasoning.text = stand_in_thought;
  message.tool_calls.resize(std::min(message.tool_calls.size(), most_calls));
  for (ToolCall& call : message.tool_calls) {
    // Some templates repeat it in the result.
    std::erase_if(call.name, [](char letter) { return std::string_view("<>[]|").find(letter) != npos; });
    call.arguments = {{"words", stand_in_words}};
  }
  return message;
}

std::optional<LiveChat> LiveChat::followed_by(const Messages& more) const {
  for (const bool is_joined : {false, true}) {
    try {
      LiveChat next = *this;
      next.go_on(is_joined ? as_one_message(more) : more, is_joined ? 1 : npos);
      next.chat_ = chat_.followed_by(more);
      return next;
    } catch (const InputError&) {
      continue;
    }
  }
  return std::nullopt;
}

void LiveChat::go_on(const Messages& more, size_t most_calls) {
  const auto text_of = [&](std::span<const TokenId> tokens) {
    return reader_->tokenizer().decode(tokens, Specials::with);
  };
  if (outline_tokens_.empty()) {
    outline_tokens_ = reader_->prompt(outline_);
    cut_ = std::max<int64_t>(std::ssize(outline_tokens_) - (std::ssize(tokens_) - added_tokens_), 0);
  }
  const Message& reply = chat_.messages.back();
  written_ = written_.followed_by({as_written(reply)}).followed_by(more);
  outline_ = outline_.followed_by({stand_in_for(reply, most_calls)}).followed_by(more);
  const std::string before = text_of(std::exchange(outline_tokens_, reader_->prompt(outline_)));

  // The reply's turn ends with the last stop token before the place where another text would change the tokens.
  Conversation varied = outline_;
  Json& content = varied.messages[varied.messages.size() - more.size()].content;
  content = content.is_string() && trimmed(content.get_ref<const std::string&>()).starts_with('0') ? "1" : "0";
  const auto first_new = std::ranges::mismatch(outline_tokens_, reader_->prompt(varied)).in1;
  const auto is_stop = [&](TokenId token) { return reader_->ends_turn(token); };
  auto from = std::find_if(std::reverse_iterator(first_new), outline_tokens_.rend(), is_stop).base();
  if (from == outline_tokens_.begin() || text_of({from, first_new}).find(stand_in_words) != npos)
    throw InputError("the chat template ends the reply with no stop token.");
  const std::string so_far = text_of({outline_tokens_.begin(), from});
  if (!is_stop(tokens_.back())) --from;
  added_tokens_ += outline_tokens_.end() - from;

  const bool keeps_thought = reply.reasoning.text.empty() || so_far.find(stand_in_thought, before.size()) != npos;
  if (so_far.starts_with(before) && keeps_thought) {
    tokens_.insert(tokens_.end(), from, outline_tokens_.end());
  } else {
    tokens_ = reader_->prompt(written_);
    tokens_.erase(tokens_.begin(), tokens_.begin() + std::min(cut_, std::ssize(tokens_) - 1));
  }
}

}  // namespace burnish
