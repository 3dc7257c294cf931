#pragma once

#include <string>
#include <vector>

#include "io/files.h"

// What the names of a folder's files say about their format, split and configuration.

namespace burnish {

/// In lower case, and before any ".gz" or ".zst".
std::string format_extension(const Path& file);

/// Whether a path from a data set's folder names a file of rows.
bool is_data_file(const Path& name);
bool is_json_file(const Path& name);

/// Those of the data files that hold a split, in order; none when there is no such split. A split is a word of a file's
/// name or of its folder's. With `takes_unnamed`, files are the split when none names any. Throws InputError, naming
/// `place`, when the files are not the shards of one whole.
std::vector<std::string> files_of_split(std::vector<std::string> names, const std::string& split, bool takes_unnamed,
                                        const std::string& place);

/// The first few, in quotes.
std::string listed(const std::vector<std::string>& names);

}  // namespace burnish
