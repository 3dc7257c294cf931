#pragma once

#include <string>
#include <vector>

#include "data/sources/file_names.h"

namespace burnish {

/// The sorted paths from a folder of all files under it, through links too, but not in hidden folders. A subfolder that
/// cannot be read is added to `unread`. Throws InputError when the folder itself cannot.
FileNames names_under(const Path& folder, FileNames& unread);

/// The files that fit a pattern, in order. `**` stands for any number of folders.
std::vector<Path> files_matching(const std::string& pattern);

}  // namespace burnish
