#pragma once

#include <string_view>

#include "data/splits.h"
#include "report/console.h"

namespace burnish {

/// A request that shows its downloads and its files on the console, which must outlive it.
DataRequest request_on(Console& console, uint64_t seed = 0, Need need = Need::training);

/// Warns of what happened to the rows. `part` follows their name.
void show_notes(const Dataset& rows, Console& console, std::string_view part = "");

}  // namespace burnish
