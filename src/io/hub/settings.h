#pragma once

#include <chrono>
#include <string>

#include "io/files/files.h"

namespace burnish {

/// $XDG_CACHE_HOME, or ~/.cache.
Path user_cache_folder();

/// Where the hub and its cache are, and how long to wait for it.
struct HubSettings {
  /// Without a closing slash.
  std::string endpoint = "https://huggingface.co";
  /// A secret: it goes to the endpoint, and into no message.
  std::string token;
  Path cache;
  bool offline = false;
  /// The same for data sets alone.
  bool datasets_offline = false;

  /// How long a request may make no progress.
  std::chrono::seconds timeout{30};
  /// The same for the one request that asks whether a whole cached copy is still current.
  std::chrono::seconds timeout_when_cached{3};
  /// How many tries in a row may fail without a byte gained.
  int attempts = 5;
  /// The pause after the first such failure. It doubles each time.
  std::chrono::milliseconds first_pause{500};

  /// As a user has pasted it.
  void use_token(std::string given);

  /// Reads the variables and the token file that huggingface_hub reads. See also `override_hub_settings`.
  static HubSettings from_environment();
};

/// Has a job's own cache folder and token beat the environment's, for every later download of this process. One that is
/// empty leaves the environment's.
void override_hub_settings(const std::string& cache, const std::string& token);

}  // namespace burnish
