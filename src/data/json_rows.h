#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "data/row_reader.h"

namespace burnish {

/// Reads JSON values one after another, each on one line or many, or the items of an array. Comment lines and Markdown
/// fences between rows are passed over. Its `next` throws InputError only for an array whose end is lost.
std::unique_ptr<RowReader> json_rows(std::string_view text, std::string file);

/// Whether the first thing in a text, but for such lines, opens an object or a list of them.
bool starts_like_json(std::string_view text);

}  // namespace burnish
