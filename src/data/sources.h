#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/error.h"
#include "data/columns.h"
#include "io/hub.h"

namespace burnish {

/// One data set: a file, a pattern of files, a folder of splits, or a name on the hub.
struct Source {
  std::string name;
  /// The folder within it that holds one configuration.
  std::string config;
  /// Patterns for the files within it, in place of a split.
  std::vector<std::string> patterns;
  std::string split = "train";
  Columns columns;
  /// With it, this many rows are drawn, and repeated if the set has fewer.
  std::optional<int64_t> samples;
  DownloadProgress progress;

  /// Whether it is a folder or on the hub. Throws InputError when there is no such data set.
  [[nodiscard]] bool has_splits() const;

  /// The file, the folder or the pattern's matches. None for a name on the hub, or one that names nothing.
  [[nodiscard]] std::vector<Path> local_paths() const;

  /// The files of its split, downloaded if need be. With `takes_unnamed`, as always for "train", files that name no
  /// split will do. Throws InputError when there are none.
  [[nodiscard]] std::vector<Path> files(bool takes_unnamed = false) const;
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
