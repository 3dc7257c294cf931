#pragma once

#include <functional>
#include <vector>

#include "io/formats/json.h"
#include "text/tokenizer/aligned_text.h"

namespace burnish::tokenizer {

struct Words {
  AlignedText text;
  /// Parts of `text`, in order. None is empty.
  std::vector<ByteSpan> spans;
};

/// The stage that cuts text into words, across which no token reaches, and spells them as the vocabulary does.
class PreTokenizer {
 public:
  /// From the "pre_tokenizer" of tokenizer.json, which may be null.
  explicit PreTokenizer(const Json& spec);

  /// `text` is not empty.
  [[nodiscard]] Words operator()(AlignedText text) const;

 private:
  std::vector<std::function<void(Words&)>> steps_;
};

}  // namespace burnish::tokenizer
