#pragma once

#include <memory>

#include "io/formats/json.h"
#include "text/tokenizer/merges.h"
#include "text/tokenizer/model.h"

namespace burnish::tokenizer {

/// Byte-pair encoding (Sennrich et al., 2016), in O(n log n) for a word of n characters.
/// `options` is the "model" of tokenizer.json without its "vocab" and "merges".
std::unique_ptr<const Model> make_bpe(Vocabulary vocabulary, Merges merges, const Json& options);

}  // namespace burnish::tokenizer
