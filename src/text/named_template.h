#pragma once

#include <ctime>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace burnish {

/// Whether a reasoning model is to think before it answers.
enum class Thinking {
  /// As the template has it; for a named one, `on`.
  usual,
  on,
  off,
  /// Only in the answers that have a thought.
  by_row,
};

/// Which of a chat's answers matter. The others are only context, and a reasoning template drops their thoughts.
enum class Answers { all, last };

/// A template in LLaMA-Factory's manner: a slot for each role, whose pieces are tokenised one by one. Immutable.
class NamedTemplate {
 public:
  struct Changes {
    std::optional<std::string> default_system;
    std::string tool_format;
    Thinking thinking = Thinking::usual;
    bool preserve_thinking = false;
  };

  /// The chat variable by which a row says that it has a list of tools, though that may be empty.
  static constexpr const char* lists_tools = "lists_tools";

  static std::vector<std::string> names();
  /// Whether it has one of those names, or that of a JSON file.
  static bool is_named_by(const std::string& name);
  /// `name` is one of those, or a JSON file. Throws InputError for any other.
  NamedTemplate(const std::string& name, const Changes& changes, std::time_t now);

  /// The tokens that end an answer.
  [[nodiscard]] const std::vector<std::string>& stop_words() const;
  /// Whether the first of those is to be the tokenizer's EOS.
  [[nodiscard]] bool replaces_eos() const;

  /// Whether its answers have thoughts.
  [[nodiscard]] bool reasons() const;

  struct Encoded {
    /// With the tokens of all answers as targets.
    Example example;
    /// Where the tokens of each message end.
    std::vector<size_t> ends;
  };

  /// In all messages but the assistant's, the `turn_tokens` stay text. Throws InputError unless the two sides speak in
  /// turn.
  [[nodiscard]] Encoded encode(const Chat& chat, Answers answers, const Tokenizer& tokenizer,
                               const SpecialTokens& special_tokens, std::span<const TokenId> turn_tokens) const;

  /// A chat template that writes the same text as `Answers::last`, for other programs.
  [[nodiscard]] std::string as_jinja(const SpecialTokens& special_tokens) const;
  /// All that its tokens depend on.
  [[nodiscard]] std::string fingerprint() const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace burnish
