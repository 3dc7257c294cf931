#pragma once

#include "io/formats/json.h"
#include "io/hub/retries.h"

namespace burnish {

/// The requests that change a repository. Each is repeated while it fails in a way that may pass.
class HubWriter {
 public:
  HubWriter(const HubSettings& settings, const std::string& repository, const DownloadProgress& progress)
      : settings_(settings), retries_(settings, repository, progress) {}

  struct Answer {
    HttpResponse response;
    /// Null unless it is JSON.
    Json body;
  };

  /// One try. It has the token if it goes to the endpoint and its URL is not signed. An answer whose status is neither
  /// good nor among `expected` is an Error about what it was `doing`: an InputError if the hub refuses the user.
  Answer send_once(HttpRequest request, std::string_view doing, std::initializer_list<int> expected = {},
                   bool is_signed_url = false);
  Answer send(const HttpRequest& request, std::string_view doing, std::initializer_list<int> expected = {},
              bool is_signed_url = false);

  [[nodiscard]] const HubSettings& settings() const { return settings_; }
  [[nodiscard]] HubRetries& retries() { return retries_; }

 private:
  HubSettings settings_;
  HubRetries retries_;
  HttpClient http_;
};

}  // namespace burnish
