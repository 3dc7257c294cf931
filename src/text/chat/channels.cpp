#include "text/chat/channels.h"

#include <algorithm>

namespace burnish::chat {
namespace {

/// From "to=" to the end of the name that follows it; empty if the header has none.
std::string recipient_in(const std::string& header) {
  const size_t begin = header.find("to=");
  return begin == std::string::npos ? "" : header.substr(begin, header.find_first_of(" <", begin) - begin);
}

void add_message(ChannelReply& reply, const std::string& header, const std::string& body, bool has_ended) {
  const std::string recipient = recipient_in(header);
  const bool is_thought = recipient.empty() && header.find("<|channel|>analysis") != std::string::npos;
  const std::string text = recipient.empty() ? body : recipient + " " + body;
  const auto add_line = [](std::string& to, const std::string& line) { to += (to.empty() ? "" : "\n") + line; };
  add_line(is_thought ? reply.reasoning : reply.content, text);
  add_line(reply.with_thought_tags, is_thought ? "<think>" + text + (has_ended ? "</think>" : "") : text);
}

}  // namespace

std::optional<ChannelReply> read_channels(const Tokenizer& tokenizer, std::span<const TokenId> tokens) {
  const auto channel = tokenizer.id_of("<|channel|>");
  const auto message = tokenizer.id_of("<|message|>");
  const auto end = tokenizer.id_of("<|end|>");
  if (!channel || !message || !end) return std::nullopt;
  // A header has its channel first, or else its recipient.
  const std::string start = tokenizer.decode(tokens.first(std::min<size_t>(tokens.size(), 4)), Specials::with);
  const std::string_view recipient = " to=";
  if (!start.starts_with("<|channel|>") && !start.starts_with(recipient) && !recipient.starts_with(start))
    return std::nullopt;

  ChannelReply reply;
  for (auto from = tokens.begin(); from != tokens.end();) {
    const auto body = std::find(from, tokens.end(), *message);
    if (body == tokens.end()) break;
    const auto to = std::find(body, tokens.end(), *end);
    add_message(reply, tokenizer.decode({from, body}, Specials::with),
                tokenizer.decode({body + 1, to}, Specials::without), to != tokens.end());
    from = to;
  }
  return reply;
}

std::string readable_reply(const Tokenizer& tokenizer, std::span<const TokenId> tokens) {
  const auto reply = read_channels(tokenizer, tokens);
  return reply ? reply->with_thought_tags : tokenizer.decode(tokens, Specials::without);
}

}  // namespace burnish::chat
