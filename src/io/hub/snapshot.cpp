#include "io/hub/snapshot.h"

#include <chrono>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {

using namespace std::chrono_literals;

bool is_hub_name(std::string_view name) {
  const auto is_part = [](std::string_view part) {
    return !part.empty() && part == url_encoded(part) && part.find('~') == std::string_view::npos &&
           part.find("--") == std::string_view::npos && !part.starts_with('.') && !part.ends_with('.');
  };
  const size_t slash = name.find('/');
  return slash == std::string_view::npos ? is_part(name)
                                         : is_part(name.substr(0, slash)) && is_part(name.substr(slash + 1));
}

void check_revision(const std::string& revision) {
  if (stays_inside(revision)) return;
  throw InputError(fmt::format("{} is not a revision.", in_quotes(revision)), "Name a branch, tag or commit.");
}

std::optional<Listing> list_if_prompt(HubSettings settings, const Repository& repository, const std::string& revision) {
  settings.attempts = 1;
  settings.timeout = settings.timeout_when_cached;
  try {
    return HubClient(std::move(settings), repository).list(revision);
  } catch (const Error&) {
    return std::nullopt;
  }
}

HubSnapshot::HubSnapshot(const HubSettings& settings, const Repository& repository, Listing listing,
                         DownloadProgress progress)
    : cache_(settings.cache, repository),
      client_(settings, repository, progress),
      listing_(std::move(listing)),
      progress_(std::move(progress)) {}

bool HubSnapshot::has(const std::string& file) const {
  const std::optional<Blob> blob = listing_.files.at(file).blob();
  return blob ? cache_.has(listing_.commit, file, *blob) : cache_.has(listing_.commit, file);
}

void HubSnapshot::fetch(const std::string& file) {
  if (has(file)) return;
  const std::optional<Blob> listed = listing_.files.at(file).blob();
  const Blob blob = listed ? *listed : client_.blob_of(listing_.commit, file);
  const FileLock lock = cache_.lock(blob.id);
  // Another process may have fetched it while we waited, or another commit may share it.
  if (!has(file) && !cache_.has(blob)) download(file, blob);
  cache_.link(listing_.commit, file, blob);
}

void HubSnapshot::download(const std::string& file, const Blob& blob) {
  PartialBlob partial(cache_.blob_path(blob), blob);
  std::chrono::steady_clock::time_point next_report;
  client_.download(listing_.commit, file, blob, partial, [&](int64_t done) {
    const auto now = std::chrono::steady_clock::now();
    if (!progress_ || now < next_report || done == blob.size) return;
    next_report = now + 100ms;
    progress_(file, done, blob.size);
  });
  if (progress_) progress_(file, blob.size, blob.size);
}

}  // namespace burnish
