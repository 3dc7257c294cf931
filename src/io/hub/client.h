#pragma once

#include <functional>
#include <string>

#include "io/hub/cache.h"
#include "io/hub/http.h"
#include "io/hub/retries.h"

namespace burnish {

/// The requests that fetch one repository. Each is repeated, with growing pauses, while it fails in a way that may
/// pass. A refusal (gated, private or missing) is an InputError, and any other failure an Error.
class HubClient {
 public:
  /// `progress` hears of the pauses that the hub asks for.
  HubClient(HubSettings settings, const Repository& repository, DownloadProgress progress = {});

  /// A commit never changes, so its files are asked for once, and then kept in the cache.
  Listing list(const std::string& revision);
  /// Which content a file has, for when the listing does not say.
  Blob blob_of(const std::string& commit, const std::string& file);
  /// Fills and commits `partial`, going on from what it holds. `progress` hears how many bytes that is.
  void download(const std::string& commit, const std::string& file, const Blob& blob, PartialBlob& partial,
                const std::function<void(int64_t)>& progress);

 private:
  /// GETs a page of the API into `body`.
  HttpResponse get(const std::string& path, const std::string& subject, std::string& body,
                   const std::function<bool(const HttpResponse&)>& suffices = {});
  /// False when the endpoint serves no tree.
  bool read_tree(Listing& listing);
  [[nodiscard]] std::string file_url(const std::string& commit, const std::string& file) const;
  HttpResponse send(HttpRequest request, const std::string& subject);
  [[noreturn]] void refuse(const HttpResponse& response, const std::string& subject) const;

  HubSettings settings_;
  std::string repository_;
  bool is_dataset_;
  /// What follows the endpoint in its address.
  std::string path_;
  HubCache cache_;
  HubRetries retries_;
  HttpClient http_;
};

}  // namespace burnish
