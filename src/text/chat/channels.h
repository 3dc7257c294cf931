#pragma once

#include <optional>
#include <span>
#include <string>

#include "text/tokenizer.h"

namespace burnish::chat {

/// What a model has said in gpt-oss's format, in which each message of a reply has a header that names its channel.
struct ChannelReply {
  /// The messages of the analysis channel, and all others. A tool call has "to=NAME" in front of its arguments.
  std::string reasoning;
  std::string content;
  /// All of them in order, with <think> tags around the reasoning. Further tokens only add to its end.
  std::string with_thought_tags;
};

/// Nothing unless these tokens, which follow the header's role, have a channel or may still get one.
std::optional<ChannelReply> read_channels(const Tokenizer& tokenizer, std::span<const TokenId> tokens);

/// A reply of any model, for a person to read.
std::string readable_reply(const Tokenizer& tokenizer, std::span<const TokenId> tokens);

}  // namespace burnish::chat
