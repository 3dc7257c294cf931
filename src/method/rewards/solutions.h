#pragma once

#include <optional>
#include <string>

#include "data/dataset.h"
#include "io/formats/json.h"

namespace burnish {

/// The right answer of a row, from `column` or, where that is empty, from a column with one of the usual names. None
/// when the row has none. Throws InputError when it has one that is neither text nor a number.
std::optional<std::string> solution_of(const Json& row, const std::string& column);

/// Throws InputError, which names `reward`, for a split in which no row has a solution, or one has a bad one.
void check_solutions(const Splits& data, const std::string& column, std::string_view reward);

}  // namespace burnish
