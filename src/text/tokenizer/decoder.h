#pragma once

#include <functional>
#include <string>
#include <vector>

#include "io/formats/json.h"

namespace burnish::tokenizer {

/// The stage that turns tokens, as the vocabulary spells them, back into text.
class Decoder {
 public:
  /// From the "decoder" of tokenizer.json. Null joins the tokens with spaces.
  explicit Decoder(const Json& spec);

  /// Valid UTF-8.
  [[nodiscard]] std::string operator()(std::vector<std::string> tokens) const;

 private:
  std::vector<std::function<void(std::vector<std::string>&)>> steps_;
  std::string separator_;
};

}  // namespace burnish::tokenizer
