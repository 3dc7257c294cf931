#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "core/options.h"
#include "data/examples/chat_encoder.h"
#include "text/tokenizer_config.h"

namespace burnish {

struct FormatOptions {
  std::string chat_template_path;
  std::string chat_template;
  std::string eos_token;
  std::string pad_token;
  std::string bos_token;
  std::string unk_token;
  std::vector<std::string> add_tokens;
  std::vector<std::string> add_special_tokens;
  std::string template_name;
  NamedTemplate::Changes template_changes;
  /// No option: the model's config has it, if it is an encoder-decoder.
  std::optional<TokenId> decoder_start;
  /// No option: whether the job trains, and so may add the control tokens that a new template needs.
  bool adds_tokens = false;
  /// No option: for a reward model, the token that it passes over at the end of a text.
  std::optional<TokenId> skipped_pad;
  /// No option: the time that a chat template is shown.
  std::time_t now = std::time(nullptr);

  void declare(OptionTable& table);
  [[nodiscard]] bool names_template() const {
    return !chat_template_path.empty() || !chat_template.empty() || !template_name.empty();
  }
  /// The special tokens that replace the tokenizer's own, by their names.
  [[nodiscard]] SpecialTokens special_tokens() const;
  [[nodiscard]] std::vector<NewToken> new_tokens() const;
};

/// How a job turns text and chats into tokens: the model's tokenizer and chat template, with the user's changes.
class Formatter {
 public:
  Formatter(const Path& tokenizer_folder, const FormatOptions& options);
  /// One without a tokenizer, for a plan that reads no text.
  Formatter() = default;

  [[nodiscard]] const Tokenizer& tokenizer() const { return tokenizer_; }
  [[nodiscard]] bool has_chat_template() const { return chat_template_ || template_failure_; }
  /// Empty when there is none.
  [[nodiscard]] std::string template_source() const { return chat_template_ ? chat_template_->source() : ""; }
  /// Where the tokenizer's files are.
  [[nodiscard]] const Path& folder() const { return folder_; }
  /// Throws InputError, with the remedy, when there is none.
  [[nodiscard]] TokenId eos() const;
  /// The tokenizer's pad token, if it names one. Only other tools pad with it.
  [[nodiscard]] std::optional<TokenId> pad() const { return pad_; }
  /// The tokens that end an answer: EOS, and the template's end of turn.
  [[nodiscard]] std::vector<TokenId> stop_tokens() const;

  /// A whole text: with the tokenizer's special tokens and EOS, each unless the text has it already.
  [[nodiscard]] std::vector<TokenId> encode_document(std::string_view text) const;
  /// A text that is to be continued: with the special tokens that the tokenizer puts before it, but none after.
  [[nodiscard]] std::vector<TokenId> encode_opening(std::string_view text) const;
  /// The rest of a text, tokenised by itself: with EOS, but no special token before it.
  [[nodiscard]] std::vector<TokenId> encode_ending(std::string_view text) const;
  /// Throws InputError, with the remedy, when there is no chat template.
  [[nodiscard]] const ChatEncoder& chats() const;
  /// Whether these tokens have an answer as the chat template starts one.
  [[nodiscard]] bool is_chat(std::span<const TokenId> tokens) const;
  /// The example whose last token a reward model scores.
  [[nodiscard]] Example to_score(std::vector<TokenId> tokens) const;
  /// Those that it has added to the vocabulary.
  [[nodiscard]] std::vector<TokenId> new_tokens() const;

  /// Set for an encoder-decoder.
  [[nodiscard]] std::optional<TokenId> decoder_start() const { return decoder_start_; }

  /// A text or a chat as the model is to continue or answer it. Throws InputError when it has no tokens.
  [[nodiscard]] Example encode_prompt(std::string_view text) const;
  [[nodiscard]] Example encode_prompt(const Conversation& chat) const;
  [[nodiscard]] Example as_prompt(std::vector<TokenId> tokens) const;

  [[nodiscard]] std::time_t now() const { return now_; }
  /// All that its tokens depend on, with hashes in place of files.
  [[nodiscard]] std::string fingerprint() const;

  /// Writes the tokenizer and the template, as this job used them, beside a saved model.
  void save(const Path& folder) const;

 private:
  /// With the tokenizer's special tokens, less any that the text starts with itself.
  [[nodiscard]] std::vector<TokenId> encode_framed(std::string_view text) const;
  void take_template(const std::string& name, const FormatOptions& options);
  void take_template_text(const FormatOptions& options);
  void adopt_template(const FormatOptions& options);
  void take_named_template(const FormatOptions& options);
  void add_tokens(std::vector<NewToken> tokens);

  Path folder_;
  Tokenizer tokenizer_;
  /// How many special tokens the tokenizer puts before a text, and after it.
  size_t opening_tokens_ = 0;
  size_t closing_tokens_ = 0;
  std::optional<TokenId> skipped_pad_;
  std::optional<TokenId> decoder_start_;
  std::time_t now_ = 0;
  SpecialTokens special_tokens_;
  /// With it, `chat_template_` only writes the same text.
  std::optional<NamedTemplate> named_;
  NamedTemplate::Changes template_changes_;
  std::optional<ChatTemplate> chat_template_;
  std::optional<ChatEncoder> chats_;
  std::string answer_header_;
  /// Why the model's own template cannot be used. That stops only the jobs that need it.
  std::optional<InputError> template_failure_;
  std::optional<TokenId> eos_;
  std::optional<TokenId> pad_;
  std::vector<TokenId> ends_of_turn_;
  TokenizerChanges changes_;
};

}  // namespace burnish
