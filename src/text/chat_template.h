#pragma once

#include <ctime>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/formats/json.h"
#include "text/byte_span.h"
#include "text/tokenizer_config.h"

namespace burnish {

struct Chat {
  /// A list of objects, each with a "role".
  Json messages = Json::array();
  /// A list of tool schemas, or null.
  Json tools;
  /// Further variables for the template, such as "enable_thinking".
  Json variables = Json::object();
  bool add_generation_prompt = false;
};

/// A stretch of a rendered chat that was made from a message.
struct CopiedSpan {
  size_t message = 0;
  ByteSpan span;
};

struct RenderedChat {
  std::string text;
  /// In the order of the text. All other bytes are the template's own.
  std::vector<CopiedSpan> copied;
  /// For each assistant turn, in order, what the model itself would write: from where its prompt ends through its
  /// end-of-turn marker. Messages that the template folds into one turn share a span. Where the template has
  /// `{% generation %}` blocks, these are the spans.
  std::vector<ByteSpan> assistant_spans;
};

/// A Jinja chat template, rendered as transformers renders it. Immutable, and safe to use from many threads at once.
/// Every failure, the template's own `raise_exception` included, is an InputError.
class ChatTemplate {
 public:
  /// `origin` names the template in errors. `now` is the time that it is shown in every rendering.
  ChatTemplate(std::string source, std::string origin, SpecialTokens special_tokens,
               std::time_t now = std::time(nullptr));

  /// The template of a model folder, from chat_template.jinja or tokenizer_config.json; none when it has none.
  /// Of several named templates, a chat with tools gets "tool_use" if there is one, and any other chat "default".
  static std::optional<ChatTemplate> of_model(const Path& folder, SpecialTokens special_tokens,
                                              std::time_t now = std::time(nullptr));

  [[nodiscard]] std::string render(const Chat& chat) const;
  /// The same text, with what it has from each message.
  [[nodiscard]] RenderedChat render_with_origins(const Chat& chat) const;
  /// The same, with the assistant's turns located too. The template needs no markers for this.
  [[nodiscard]] RenderedChat render_with_spans(const Chat& chat) const;
  [[nodiscard]] const std::string& source() const;
  [[nodiscard]] const std::string& origin() const;
  /// Whether it may write the date or the time.
  [[nodiscard]] bool reads_clock() const;

 private:
  struct Parts;

  [[nodiscard]] const Parts& parts_for(const Chat& chat) const;

  std::shared_ptr<const Parts> parts_;
  /// The model's "tool_use" template, or null.
  std::shared_ptr<const Parts> parts_for_tools_;
};

}  // namespace burnish
