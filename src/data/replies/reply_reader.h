#pragma once

#include <optional>
#include <span>
#include <vector>

#include "data/examples/formatter.h"
#include "data/replies/marked_text.h"
#include "text/response_template.h"

namespace burnish {

/// Reads a model's replies as messages, with their thoughts and calls. It goes by the model's response template, or by
/// the known format that reads what the chat template writes. Immutable, and safe to use from many threads at once.
class ReplyReader {
 public:
  /// The formatter must have a chat template, and outlive it. Throws InputError for a bad response template.
  ReplyReader(const Formatter& formatter, std::vector<TokenId> stop_tokens);

  /// Those that it was given, and any with which a model ends a turn that has calls.
  [[nodiscard]] const std::vector<TokenId>& stop_tokens() const { return stop_tokens_; }
  /// Whether it is one of those, and a control token rather than a word that the user stops at.
  [[nodiscard]] bool ends_turn(TokenId token) const;
  /// Otherwise, the chat template needs them in the content of their message.
  [[nodiscard]] bool template_writes_calls() const { return template_writes_calls_; }
  /// Throws InputError, with the remedy, unless it knows how this model calls a tool.
  void require_calls() const;

  /// Calls are content if any is malformed, or if no tools are offered. See ResponseTemplate::parse.
  [[nodiscard]] Message read(std::span<const TokenId> prompt, std::span<const TokenId> reply, const Json& tools,
                             bool is_whole = true) const;

  /// The tokens of a chat that the model is to answer. No control token comes of the text of a tool's result.
  [[nodiscard]] std::vector<TokenId> prompt(Conversation chat) const;

  [[nodiscard]] const Tokenizer& tokenizer() const { return formatter_.tokenizer(); }

 private:
  /// How the chat template writes a call, up to the end of its turn. Empty if it does not.
  [[nodiscard]] std::string sample_call(const std::string& stop) const;
  void take_template(Json definition, const std::string& stop);

  const Formatter& formatter_;
  MarkedText text_;
  std::vector<TokenId> stop_tokens_;
  std::optional<ResponseTemplate> with_calls_;
  std::optional<ResponseTemplate> without_calls_;
  bool is_models_own_ = false;
  bool template_writes_calls_ = false;
  bool knows_calls_ = true;
};

}  // namespace burnish
