#pragma once

#include <functional>
#include <string>

#include "data/dataset.h"

namespace burnish {

/// Prepared rows on disk. It only saves time, so a job goes on without an entry that it cannot read or write.
class RowCache {
 public:
  /// With no folder, it is in the user's cache. Makes the folder if it can.
  explicit RowCache(const std::string& folder);

  /// Empty when it cannot be written.
  [[nodiscard]] const Path& folder() const { return folder_; }

  /// The entry of this key, or else what `prepare` makes. Of the jobs and ranks that ask at once, only one prepares.
  Splits find_or_prepare(const std::string& key, const std::function<Splits()>& prepare) const;

 private:
  void remove_unused() const;

  Path folder_;
};

}  // namespace burnish
