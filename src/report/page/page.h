#pragma once

#include <span>
#include <vector>

#include "io/files/files.h"
#include "io/formats/json.h"

namespace burnish {

constexpr const char* page_name = "report.html";

/// Writes one HTML page, which needs no other file and has no script, about the runs in these output folders.
/// They may be unfinished. Throws InputError for a folder without metrics.jsonl.
void write_page(const std::vector<Path>& folders, const Path& file);

/// The same about a comparison, with the rows on which the models differ side by side. See Comparison.
void write_comparison_page(const Json& summary, std::span<const Json> answers, const Path& file);

/// Whether one of those wrote it.
bool is_page(const Path& file);

}  // namespace burnish
