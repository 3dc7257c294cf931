#pragma once

#include <string>
#include <vector>

#include "io/formats/json.h"

namespace burnish::reply {

/// One way in which models write their thoughts and their calls of tools.
struct Format {
  /// The fields of a response template for replies without their stop token.
  Json fields;
  /// A text that shows a chat template or a vocabulary to be made for it. Empty if none does.
  std::string marker;
  /// A token that ends a turn with calls, if that is not the usual one.
  std::string stop;

  [[nodiscard]] Json response_template() const;
};

/// Those of the families that Burnish loads, and of its named templates. The first is the most common.
const std::vector<Format>& known_formats();

}  // namespace burnish::reply
