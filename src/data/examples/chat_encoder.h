#pragma once

#include <optional>
#include <vector>

#include "data/examples/chat_writer.h"
#include "text/named_template.h"

namespace burnish {

/// Which tokens of a chat are targets, besides that a message with a weight of 0 has none.
struct ChatTargets {
  bool only_assistant = false;
  /// The caller will leave only the last answer as targets.
  bool only_last_answer = false;
  /// How many of the first messages it will mask as a prompt.
  size_t context = 0;
  /// With `only_assistant`: what the template writes before every answer, such as an empty thought, is context too.
  bool skips_lead = false;
};

/// From conversations to tokens, by a Jinja template or a named one. Nothing is added to what the template writes. In
/// all messages but the assistant's, a token that opens or ends a turn stays text.
class ChatEncoder {
 public:
  /// With a named template, `chat_template` is the one that writes the same text.
  ChatEncoder(const ChatTemplate& chat_template, std::optional<NamedTemplate> named, NamedTemplate::Changes changes,
              Tokenizer tokenizer, SpecialTokens special_tokens);

  /// A chat that the model is to answer.
  [[nodiscard]] std::vector<TokenId> prompt(const Conversation& chat) const;
  /// The first `context` messages of a chat as such a prompt, less any thought that the template drops once the answer
  /// is there. So it starts as the whole chat does.
  [[nodiscard]] std::vector<TokenId> prompt_within(const Conversation& chat, size_t context) const;
  /// A chat whose answer follows its first `context` messages.
  [[nodiscard]] std::vector<TokenId> whole(const Conversation& chat, size_t context) const;

  /// A chat with its targets. Where the template drops the thoughts of earlier turns, there is an example for each turn
  /// that has one: the chat as it was when that turn was written. They come shortest first, and share no target.
  [[nodiscard]] std::vector<Example> branches(const Conversation& chat, ChatTargets targets) const;

 private:
  /// With the user's changes. `context` goes on counting the same messages.
  [[nodiscard]] Conversation changed(Conversation chat, size_t& context) const;
  [[nodiscard]] std::vector<TokenId> tokens_of(const Conversation& given, size_t context, bool is_prompt) const;
  [[nodiscard]] NamedTemplate::Encoded encode_named(Conversation chat, size_t context, Answers answers,
                                                    bool is_prompt) const;
  /// Narrows the assistant's turns for ChatTargets::skips_lead.
  void skip_leads(const Conversation& chat, RenderedChat& rendered) const;
  /// The messages before `first_own` are trained in another branch.
  [[nodiscard]] Example branch(const Conversation& chat, const RenderedChat& rendered, size_t first_own,
                               bool only_assistant) const;

  std::optional<NamedTemplate> named_;
  NamedTemplate::Changes changes_;
  Tokenizer tokenizer_;
  SpecialTokens special_tokens_;
  std::string name_;
  bool has_think_tokens_;
  ChatWriter writer_;
  std::vector<TokenId> turn_tokens_;
};

}  // namespace burnish
