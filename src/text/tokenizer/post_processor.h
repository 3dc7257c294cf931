#pragma once

#include <vector>

#include "core/example.h"
#include "io/formats/json.h"

namespace burnish::tokenizer {

/// The special tokens that go around a text. For a single text, that is all a post-processor does to the ids.
struct Frame {
  std::vector<TokenId> before;
  std::vector<TokenId> after;
};

/// From the "post_processor" of tokenizer.json, which may be null.
Frame read_post_processor(const Json& spec);

}  // namespace burnish::tokenizer
