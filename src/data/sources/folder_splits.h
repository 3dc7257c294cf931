#pragma once

#include <string>
#include <utility>
#include <vector>

#include "data/sources/file_names.h"

namespace burnish {

/// Each split's name, with its files or with patterns for them.
using FilesBySplit = std::vector<std::pair<std::string, FileNames>>;

/// The split of this name; null when there is none.
const FileNames* find_split(const FilesBySplit& splits, std::string_view name);

/// Which files of a folder are which split.
struct FolderSplits {
  /// In the order in which they are read. None is empty.
  FilesBySplit splits;
  /// The data files that are in no split, each under its reason.
  FilesBySplit left_out;
  /// False when no name tells a split, so that all files are "train".
  bool names_splits = true;
  /// The files that a split under any other name may be made of.
  FileNames candidates;

  /// A split's files. Where `datasets` has no such split, they are those that have its name as a word, if any.
  [[nodiscard]] FileNames files_of(const std::string& split) const;
};

/// Divides sorted names as `datasets.load_dataset` does when nothing but they tells the splits, less samples, metadata
/// and the output of jobs.
FolderSplits splits_by_names(const FileNames& names);

/// Divides sorted names by each split's patterns. Throws InputError for a pattern without wildcards that names no file.
FolderSplits splits_by_patterns(const FileNames& names, const FilesBySplit& patterns);

}  // namespace burnish
