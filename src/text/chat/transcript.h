#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/formats/json.h"
#include "text/byte_span.h"
#include "text/chat/renderer.h"
#include "text/jinja/strings.h"

namespace burnish::chat {

/// A message's role; empty when it has none.
std::string_view role_of(const Json& message);

bool is_assistant(const Json& message);

/// A rendered chat that knows which of its bytes were copied from which message (the data), and which pass of the
/// template's loop wrote each assistant's message. All other bytes are the template's own.
class Transcript {
 public:
  Transcript(jinja::Output output, const Json& messages);

  [[nodiscard]] std::string_view text() const { return text_; }
  [[nodiscard]] std::string_view text(ByteSpan span) const { return text().substr(span.begin, span.end - span.begin); }
  [[nodiscard]] std::string release() && { return std::move(text_); }

  /// All that the loop wrote for this assistant's message, header and separators included.
  [[nodiscard]] std::optional<ByteSpan> pass_of(size_t message) const { return passes_[message]; }
  /// From the first to the last of the assistant's data that begins within `span`.
  [[nodiscard]] std::optional<ByteSpan> assistant_data(ByteSpan span) const;
  /// Where the first data of a user, system or tool message within `span` begins.
  [[nodiscard]] std::optional<size_t> other_data(ByteSpan span) const;
  /// Whether any of this message's data lies within `span`.
  [[nodiscard]] bool has_data_of(size_t message, ByteSpan span) const;
  /// Where the last data of the messages before this one ends, up to `limit`; 0 when there is none.
  [[nodiscard]] size_t end_of_data_before(size_t message, size_t limit) const;
  /// The template's own text from `begin` up to the next data.
  [[nodiscard]] std::string_view own_text_from(size_t begin) const;
  /// The template's own text after the last data.
  [[nodiscard]] std::string_view ending() const {
    return text().substr(end_of_data_before(passes_.size(), text_.size()));
  }

 private:
  /// The data that begins within `span` or at its end.
  [[nodiscard]] std::span<const jinja::Mark> data_in(ByteSpan span) const;
  [[nodiscard]] bool is_assistants(const jinja::Mark& mark) const {
    return by_assistant_[static_cast<size_t>(mark.message)];
  }
  void assign_passes(std::span<const jinja::Mark> marks);

  std::string text_;
  std::vector<bool> by_assistant_;
  /// In the order of the text.
  std::vector<jinja::Mark> data_;
  std::vector<std::optional<ByteSpan>> passes_;
};

/// The first `count` messages as a chat of their own; none when the template refuses them.
std::optional<Transcript> render_start(const Renderer& renderer, const Chat& chat, size_t count, bool with_prompt);

}  // namespace burnish::chat
