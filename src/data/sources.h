#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "io/files.h"

namespace burnish {

/// Whether a data set is a folder of splits rather than one file. Throws InputError when it is neither.
bool has_splits(const std::string& dataset_name);

/// The file of a folder that has the split as a word of its name, as "train.jsonl" and "chats-train.json" have "train".
/// A lone file that names no split is the "train" split. Throws InputError when several files match.
std::optional<Path> find_split(const Path& folder, const std::string& split);

/// The file that holds a split: the data set itself if it is a file. Throws InputError when there is none.
Path split_file(const std::string& dataset_name, const std::string& split);

/// Throws InputError, with a way to convert it, for a file whose name or first bytes show a format other than JSON.
void refuse_other_formats(const Path& file, std::string_view content);

}  // namespace burnish
