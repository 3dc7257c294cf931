#include "io/hub/settings.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <mutex>

#include <pwd.h>
#include <unistd.h>

#include "core/error.h"
#include "core/options.h"
#include "io/hub/http.h"

namespace burnish {
namespace {

/// The value of the first of these variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != 0) return value;
  }
  return "";
}

bool is_true(const std::string& value) { return as_boolean(value).value_or(false); }

Path home_folder() {
  if (std::string home = variable({"HOME"}); !home.empty()) return home;
  const passwd* user = ::getpwuid(::getuid());
  return user != nullptr ? user->pw_dir : ".";
}

Path path_or(const std::string& value, const Path& fallback) {
  if (value.empty()) return fallback;
  return value.starts_with("~/") ? home_folder() / value.substr(2) : Path(value);
}

/// A pasted token often brings a line end with it, which would end the header.
std::string without_spaces(std::string token) {
  std::erase_if(token, [](unsigned char letter) { return std::isgraph(letter) == 0; });
  return token;
}

std::string read_token(const Path& hf_home) {
  if (is_true(variable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}))) return "";
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty()) std::ifstream(path_or(variable({"HF_TOKEN_PATH"}), hf_home / "token")) >> token;
  return without_spaces(std::move(token));
}

/// Like the environment, these hold for the whole process: a job finds models and data sets in many places.
struct {
  std::mutex mutex;
  std::string cache;
  std::string token;
} overrides;

}  // namespace

Path user_cache_folder() { return path_or(variable({"XDG_CACHE_HOME"}), home_folder() / ".cache"); }

void override_hub_settings(const std::string& cache, const std::string& token) {
  const std::scoped_lock lock(overrides.mutex);
  overrides.cache = cache;
  overrides.token = without_spaces(token);
}

void HubSettings::use_token(std::string given) { token = without_spaces(std::move(given)); }

HubSettings HubSettings::from_environment() {
  const Path hf_home = path_or(variable({"HF_HOME"}), user_cache_folder() / "huggingface");
  HubSettings settings{.token = read_token(hf_home),
                       .cache = path_or(variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}), hf_home / "hub"),
                       .offline = is_true(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})),
                       .datasets_offline = is_true(variable({"HF_DATASETS_OFFLINE"}))};
  const std::scoped_lock lock(overrides.mutex);
  settings.cache = path_or(overrides.cache, settings.cache);
  if (!overrides.token.empty()) settings.token = overrides.token;

  if (const std::string endpoint = variable({"HF_ENDPOINT"}); !endpoint.empty()) {
    if (origin_of(endpoint).empty()) {
      throw InputError("HF_ENDPOINT is not an http:// or https:// address.", "Correct that variable, or unset it.");
    }
    settings.endpoint = endpoint.substr(0, endpoint.find_last_not_of('/') + 1);
  }
  if (const long seconds = std::strtol(variable({"HF_HUB_DOWNLOAD_TIMEOUT"}).c_str(), nullptr, 10); seconds > 0) {
    settings.timeout = std::min<std::chrono::seconds>(std::chrono::seconds(seconds), std::chrono::hours(1));
  }
  return settings;
}

}  // namespace burnish
