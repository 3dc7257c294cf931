#pragma once

#include <functional>
#include <string_view>

#include "text/tokenizer.h"

namespace burnish::tokenizer {

/// Encoding takes some forty times a text's size in memory, so a long text is encoded in windows that overlap. Near its
/// edges a window's tokens may be wrong. Two windows are joined only where both give the same tokens at the same bytes,
/// throughout the middle of their overlap; where they do not, the first is widened instead.
///
/// `encode` is given each window. `take` gets all tokens in order, with their spans in the whole text.
void encode_in_windows(std::string_view text, size_t window_bytes,
                       const std::function<Encoding(std::string_view)>& encode,
                       const std::function<void(std::span<const TokenId>, std::span<const ByteSpan>)>& take);

}  // namespace burnish::tokenizer
