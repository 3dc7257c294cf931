#pragma once

#include <string>
#include <vector>

#include "io/formats/json.h"

namespace burnish {

/// The cells that show the summary of a comparison: the headings, and then a row for each model.
std::vector<std::vector<std::string>> comparison_cells(const Json& summary);

/// Those cells in columns, followed by the verdicts.
std::string comparison_text(const Json& summary);

}  // namespace burnish
