#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/options.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"
#include "text/tokenizer_config.h"

namespace burnish {

struct FormatOptions {
  std::string chat_template_path;
  std::string eos_token;

  void declare(OptionTable& table);
};

/// How a job turns text and chats into tokens: the model's tokenizer and chat template, with the user's changes.
class Formatter {
 public:
  Formatter(const Path& tokenizer_folder, const FormatOptions& options);

  [[nodiscard]] const Tokenizer& tokenizer() const { return tokenizer_; }
  [[nodiscard]] bool has_chat_template() const { return chat_template_.has_value(); }
  /// Throws InputError, with the remedy, when there is none.
  [[nodiscard]] const ChatTemplate& chat_template() const;
  /// Throws InputError, with the remedy, when there is none.
  [[nodiscard]] TokenId eos() const;
  /// The control token with which the chat template ends an assistant's turn, if it has one.
  [[nodiscard]] std::optional<TokenId> end_of_turn() const;
  /// The tokens that end an answer: EOS, and the template's end of turn.
  [[nodiscard]] std::vector<TokenId> stop_tokens() const;

  /// Writes the tokenizer and the template, as this job used them, beside a saved model.
  void save(const Path& folder) const;

 private:
  Path folder_;
  Tokenizer tokenizer_;
  std::optional<ChatTemplate> chat_template_;
};

}  // namespace burnish
