#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/hub/snapshot.h"

namespace burnish {

/// A data set on the hub at one commit, whose files come into the Hugging Face cache as they are asked for. One that is
/// in the cache costs one request, and is used even when that fails.
class HubDataset {
 public:
  HubDataset(std::string name, std::string revision, HubSettings settings, const DownloadProgress& progress = {});

  [[nodiscard]] const std::string& commit() const { return snapshot_->listing().commit; }
  [[nodiscard]] Path folder() const { return snapshot_->folder(); }
  /// The paths of its files from that folder, in order.
  [[nodiscard]] std::vector<std::string> names() const;
  /// False when the hub cannot be asked and the cache has no list, so that only the downloaded files are known.
  [[nodiscard]] bool knows_all_names() const { return knows_all_names_; }

  /// False for a file that is not in the cache while the hub is not to be asked.
  [[nodiscard]] bool can_fetch(const std::string& file) const;
  /// Throws InputError unless `can_fetch`.
  void fetch(const std::string& file);
  /// Makes this commit the one that its revision stands for when the hub cannot be asked.
  void record_revision() const { snapshot_->cache().record_revision(revision_, commit()); }

 private:
  Listing find_listing(const Repository& repository, const DownloadProgress& progress);
  [[noreturn]] void reject_as_not_cached(const std::string& what) const;

  std::string name_;
  std::string revision_;
  HubSettings settings_;
  bool knows_all_names_ = true;
  std::optional<HubSnapshot> snapshot_;
};

}  // namespace burnish
