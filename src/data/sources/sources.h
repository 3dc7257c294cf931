#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/error.h"
#include "data/forms/columns.h"
#include "data/readers/row_file.h"
#include "data/sources/folder_splits.h"
#include "data/sources/slices.h"
#include "io/hub/hub.h"

namespace burnish {

/// Some rows of consecutive files.
struct SplitPart {
  Slice slice;
  size_t file_count = 0;
};

/// The files that a source comes to.
struct Selection {
  std::vector<Path> files;
  /// These take the files in turn.
  std::vector<SplitPart> parts;
  /// The source's own, with what it leaves open taken from the README.
  FileOptions options;
  /// The folder that holds the files, if the source is one. For a data set on the hub, its snapshot in the cache.
  Path folder;
  /// Of a data set on the hub.
  std::string commit;
  /// The files of that folder that are in no split, each under its reason.
  FilesBySplit left_out;
  /// Sentences for the user, on files that may be missing or misplaced.
  std::vector<std::string> warnings;
};

/// One data set: a file, a pattern of files, a folder of splits, or a name on the hub.
struct Source {
  std::string name;
  /// One of its README's configurations or, where it lists none, a folder within it.
  std::string config;
  /// A folder within it, which stands for the whole.
  std::string data_dir;
  /// Each split's files, as patterns within that. With no `name`, they are paths of their own.
  FilesBySplit data_files;
  /// A split, or slices of splits. A file has no splits, and only the slices count.
  std::string split = "train";
  /// On the hub: a branch, tag or commit.
  std::string revision;
  FileOptions options;
  Columns columns;
  /// With it, this many rows are drawn, and repeated if the set has fewer. Below 1, it is a share of the rows.
  std::optional<double> samples;
  /// Whether the user counts on the set not being downloaded.
  bool is_streamed = false;
  DownloadProgress progress;

  /// For messages.
  [[nodiscard]] std::string title() const;

  /// Whether it is more than a file or a pattern. Throws InputError when there is no such data set.
  [[nodiscard]] bool has_splits() const;

  /// The file, the folder or the pattern's matches. None for a name on the hub, or one that names nothing.
  [[nodiscard]] std::vector<Path> local_paths() const;

  /// The files of its split, downloaded if need be. With `takes_unnamed`, files that name no split will do for any, as
  /// they always do for "train". Throws InputError when there are none.
  [[nodiscard]] Selection select(bool takes_unnamed = false) const;
  [[nodiscard]] std::vector<Path> files() const { return select().files; }
};

/// The split is not there.
class NoSuchSplit : public InputError {
 public:
  /// `holdings` is a sentence on what there is instead.
  NoSuchSplit(const std::string& problem, std::string holdings)
      : InputError(problem + " " + holdings, "Choose another split, or name a file."), holdings_(std::move(holdings)) {}

  [[nodiscard]] const std::string& holdings() const { return holdings_; }

 private:
  std::string holdings_;
};

}  // namespace burnish
