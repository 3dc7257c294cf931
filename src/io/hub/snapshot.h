#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "io/hub/client.h"
#include "io/hub/hub.h"

namespace burnish {

/// "NAME" or "ORG/NAME", by the hub's rules.
bool is_hub_name(std::string_view name);

/// Throws InputError for a name that no branch, tag or commit can have.
void check_revision(const std::string& revision);

/// One short try, for when the cache can answer instead.
std::optional<Listing> list_if_prompt(HubSettings settings, const Repository& repository, const std::string& revision);

/// One commit of a repository, whose files come into the cache as they are asked for.
class HubSnapshot {
 public:
  HubSnapshot(const HubSettings& settings, const Repository& repository, Listing listing, DownloadProgress progress);

  [[nodiscard]] const Listing& listing() const { return listing_; }
  [[nodiscard]] const HubCache& cache() const { return cache_; }
  [[nodiscard]] Path folder() const { return cache_.snapshot(listing_.commit); }

  /// These take one of the listed files.
  [[nodiscard]] bool has(const std::string& file) const;
  void fetch(const std::string& file);

 private:
  void download(const std::string& file, const Blob& blob);

  HubCache cache_;
  HubClient client_;
  Listing listing_;
  DownloadProgress progress_;
};

}  // namespace burnish
