#include "io/hub_dataset.h"

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {

std::vector<Path> fetch_dataset(const std::string& name, const std::string& revision, const ChooseFiles& choose,
                                const HubSettings& settings, const DownloadProgress& progress) {
  check_revision(revision);
  const Repository repository{name, Repository::Kind::dataset};
  const HubCache cache(settings.cache, repository);
  const auto not_cached = [&] {
    return InputError(fmt::format("{} is not a file or folder, the cache in {} has no whole copy of it, and "
                                  "HF_HUB_OFFLINE is set.",
                                  in_quotes(name), settings.cache.string()),
                      "Run once with HF_HUB_OFFLINE unset to download it.");
  };
  // The snapshot alone would not tell whether it has all the shards of a split.
  std::optional<Listing> listing = cache.listing_of(revision);
  if (!listing) {
    if (settings.offline) throw not_cached();
    listing = HubClient(settings, repository).list(revision);
  } else if (auto current = settings.offline ? std::nullopt : list_if_prompt(settings, repository, revision)) {
    listing = std::move(current);
  }

  HubSnapshot snapshot(settings, repository, *listing, progress);
  std::vector<Path> files;
  for (const std::string& file : choose({listing->files.begin(), listing->files.end()})) {
    if (settings.offline && !cache.has(listing->commit, file)) throw not_cached();
    snapshot.fetch(file);
    files.push_back(snapshot.folder() / file);
  }
  cache.record_listing(revision, *listing);
  return files;
}

}  // namespace burnish
