#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "io/formats/json.h"

namespace burnish {

/// Stands within the spelling of a control token that is only text, so that no pattern takes it for that token.
/// Unicode keeps this character for a program's own use.
constexpr std::string_view text_mark = "\ufdd2";

/// The `response_template` of transformers: where in a model's reply each field of its message is, and how to read it.
/// Immutable, and safe to use from many threads at once.
class ResponseTemplate {
 public:
  /// Throws InputError for one that cannot be used.
  explicit ResponseTemplate(const Json& definition);

  /// The message that `reply` makes after `prompt`, which may have begun it. Arguments get the types that `tools`
  /// declare. Throws InputError for a malformed reply.
  ///
  /// Of a reply that is not whole, it gives only what further text will not take back.
  [[nodiscard]] Json parse(std::string_view prompt, std::string_view reply, const Json& tools = {},
                           bool is_whole = true) const;

 private:
  struct Field;
  struct Parts;
  class Reading;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace burnish
