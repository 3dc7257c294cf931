#pragma once

#include <string_view>
#include <vector>

namespace burnish::chat {

// A template's own text is compared in pieces, so that a span never starts or ends inside a control token or a word.

/// The tag that `text` starts with, such as `<|im_end|>`, `</think>` or `[/INST]`; empty when there is none.
std::string_view leading_tag(std::string_view text);

/// The tags, words and runs of white space that make up a text.
std::vector<std::string_view> split_pieces(std::string_view text);

bool is_blank(std::string_view text);

}  // namespace burnish::chat
