#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "data/readers/row_reader.h"

namespace burnish {

/// Reads JSON values one after another, each on one line or many, or the items of an array. Comment lines and Markdown
/// fences between rows are passed over. Its `next` throws InputError only for an array whose end is lost. The array may
/// be under a key of one object; see `find_wrapped_rows`. Each item of an array of strings is a row's "text".
std::unique_ptr<RowReader> json_rows(std::string_view text, const std::string& file, const std::string& field,
                                     std::span<const std::string> columns);

/// Whether the first thing in a text, but for such lines, opens an object or a list of them.
bool starts_like_json(std::string_view text);

}  // namespace burnish
