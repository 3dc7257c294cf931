#pragma once

#include <optional>
#include <span>
#include <vector>

#include "data/replies/reply_reader.h"

namespace burnish {

/// A chat that a model is taking part in. What the model has drawn stays as its tokens, and the chat template only
/// supplies what comes between its turns, unless it rewrites them.
class LiveChat {
 public:
  /// `prompt` is the chat's, or the end of that. The reader must outlive it.
  LiveChat(const ReplyReader& reader, Conversation chat, std::vector<TokenId> prompt);

  [[nodiscard]] const Conversation& chat() const { return chat_; }
  /// What the model is to read, and after its reply, that too.
  [[nodiscard]] const std::vector<TokenId>& tokens() const { return tokens_; }
  /// How many tokens its turns and the messages between them have had.
  [[nodiscard]] int64_t added_tokens() const { return added_tokens_; }

  /// Reads it, unless the caller has.
  const Message& add_reply(std::span<const TokenId> reply, std::optional<Message> as_read = {});
  /// The chat with these messages after that reply, and ready for the next. None if the template cannot write them.
  [[nodiscard]] std::optional<LiveChat> followed_by(const Messages& more) const;

 private:
  /// These write a message as the template can take it.
  [[nodiscard]] Message stand_in_for(const Message& reply, size_t most_calls) const;
  [[nodiscard]] Message as_written(Message reply) const;
  /// Throws InputError when it cannot.
  void go_on(const Messages& more, size_t most_calls);

  const ReplyReader* reader_;
  Conversation chat_;
  std::vector<TokenId> tokens_;
  int64_t added_tokens_ = 0;
  std::string last_reply_;
  /// The chat for the template, before the last reply.
  Conversation written_;
  /// The same with a stand-in for each reply, so that nothing that the model says can upset the template.
  Conversation outline_;
  /// The outline's, once it has any reply.
  std::vector<TokenId> outline_tokens_;
  /// How many of the chat's first tokens the model does not read.
  int64_t cut_ = 0;
};

}  // namespace burnish
