#pragma once

#include <vector>

#include "io/files/files.h"

namespace burnish {

constexpr const char* page_name = "report.html";

/// Writes one HTML page, which needs no other file and has no script, about the runs in these output folders.
/// They may be unfinished. Throws InputError for a folder without metrics.jsonl.
void write_page(const std::vector<Path>& folders, const Path& file);

/// Whether `write_page` wrote it.
bool is_page(const Path& file);

}  // namespace burnish
