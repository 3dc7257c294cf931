#pragma once

#include <map>
#include <string>

namespace burnish {

/// The XML files of a workbook, by their paths in its zip archive.
using WorkbookParts = std::map<std::string, std::string>;

/// Throws InputError when the archive is damaged.
WorkbookParts read_parts(const std::string& path);

/// Writes an archive in memory, and returns a path by which this process can open it.
std::string write_parts(const WorkbookParts& parts);

}  // namespace burnish
