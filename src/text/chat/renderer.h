#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "text/chat_template.h"
#include "text/jinja/strings.h"
#include "text/jinja/syntax.h"
#include "text/tokenizer_config.h"

namespace burnish::chat {

/// Runs one parsed template on chats, with the variables that transformers gives it.
class Renderer {
 public:
  /// What to render of a chat.
  struct Request {
    /// How many of its first messages.
    size_t messages;
    bool add_generation_prompt = false;
    /// Whether the output says which message each piece came from.
    bool with_marks = true;
  };

  Renderer(std::string source, std::string origin, SpecialTokens special_tokens, std::time_t now);

  [[nodiscard]] jinja::Output render(const Chat& chat, const Request& request) const;

  [[nodiscard]] const std::string& source() const { return source_; }
  [[nodiscard]] const std::string& origin() const { return origin_; }
  /// Empty when the model has none of that name.
  [[nodiscard]] std::string_view special_token(const std::string& name) const;
  [[nodiscard]] bool has_generation_blocks() const { return program_->has_generation_blocks; }

 private:
  std::string source_;
  std::string origin_;
  SpecialTokens special_tokens_;
  std::time_t now_;
  std::unique_ptr<const jinja::Program> program_;
};

}  // namespace burnish::chat
