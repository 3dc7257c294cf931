#include "io/hub/dataset.h"

#include <utility>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {

HubDataset::HubDataset(std::string name, std::string revision, HubSettings settings, const DownloadProgress& progress)
    : name_(std::move(name)), revision_(std::move(revision)), settings_(std::move(settings)) {
  check_revision(revision_);
  settings_.offline = settings_.offline || settings_.datasets_offline;
  const Repository repository{name_, Repository::Kind::dataset};
  snapshot_.emplace(settings_, repository, find_listing(repository, progress), progress);
}

Listing HubDataset::find_listing(const Repository& repository, const DownloadProgress& progress) {
  const HubCache cache(settings_.cache, repository);
  const std::optional<std::string> commit = cache.commit_of(revision_);
  if (std::optional<Listing> cached = commit ? cache.listing_of(*commit) : std::nullopt) {
    std::optional<Listing> current =
        settings_.offline ? std::nullopt : list_if_prompt(settings_, repository, revision_);
    return current ? std::move(*current) : std::move(*cached);
  }

  // `datasets` and `hf_hub_download` leave files without a list of the others.
  Listing downloaded = commit ? cache.downloaded_files(*commit) : Listing();
  try {
    if (!settings_.offline) return HubClient(settings_, repository, progress).list(revision_);
  } catch (const TransientError&) {
    if (downloaded.files.empty()) throw;
  }
  if (downloaded.files.empty()) reject_as_not_cached("it");
  knows_all_names_ = false;
  return downloaded;
}

std::vector<std::string> HubDataset::names() const {
  std::vector<std::string> all;
  for (const auto& [name, entry] : snapshot_->listing().files) all.push_back(name);
  return all;
}

bool HubDataset::can_fetch(const std::string& file) const { return !settings_.offline || snapshot_->has(file); }

void HubDataset::fetch(const std::string& file) {
  if (!can_fetch(file)) reject_as_not_cached(in_quotes(file));
  snapshot_->fetch(file);
}

void HubDataset::reject_as_not_cached(const std::string& what) const {
  const char* variable = settings_.datasets_offline ? "HF_DATASETS_OFFLINE" : "HF_HUB_OFFLINE";
  throw InputError(fmt::format("{} is not a file or folder, the cache in {} has no whole copy of {}, and {} is set.",
                               in_quotes(name_), settings_.cache.string(), what, variable),
                   fmt::format("Run once with {} unset to download it.", variable));
}

}  // namespace burnish
