#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/sources/dataset_card.h"
#include "data/sources/sources.h"
#include "io/hub/dataset.h"

namespace burnish {

/// A data set that is a folder, here or on the hub.
class DatasetFolder {
 public:
  /// The source must outlive it.
  DatasetFolder(const Source& source, bool is_on_hub);

  /// The splits, by the first of these that the source has: its data_files, its data_dir, a configuration of its
  /// README, and the names of its files. Fills in all of the selection but its files.
  FolderSplits lay_out(Selection& selection);

  /// The paths of some files of that layout, which are downloaded if need be.
  std::vector<Path> fetch(const FileNames& names);

 private:
  std::vector<CardConfig> read_configs(Selection& selection);
  [[nodiscard]] CardConfig choose(const std::vector<CardConfig>& configs) const;
  [[nodiscard]] CardConfig config_by_folder() const;
  /// The names under `base_`, from there.
  [[nodiscard]] FileNames names_in_base() const;

  const Source& source_;
  std::optional<HubDataset> hub_;
  Path root_;
  FileNames names_;
  FileNames unread_folders_;
  /// The folder within the root that the layout's names start from.
  Path base_;
  /// Patterns may mean to take only some of the shards.
  bool wants_all_shards_ = true;
};

}  // namespace burnish
