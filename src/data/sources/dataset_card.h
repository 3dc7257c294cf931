#pragma once

#include <string>
#include <vector>

#include "data/sources/folder_splits.h"

namespace burnish {

/// One entry of `configs:` in a data set's README.
struct CardConfig {
  std::string name;
  bool is_default = false;
  std::string data_dir;
  /// Patterns within that folder. With none, the names of its files tell the splits.
  FilesBySplit data_files;
  std::string field;
  std::string encoding;
  /// A key that changes which rows `datasets` reads, and that Burnish has nothing for.
  std::string unsupported_key;
};

/// The configurations in the YAML at the top of a README, or in a file of YAML alone. Throws InputError, with file and
/// line, when they are malformed.
std::vector<CardConfig> read_card(const Path& file);

}  // namespace burnish
