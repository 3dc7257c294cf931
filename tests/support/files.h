#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <gmock/gmock.h>

#include "core/error.h"
#include "io/files/files.h"

namespace burnish::testing {

/// A fresh folder that is removed with this object.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  [[nodiscard]] const Path& path() const { return path_; }
  Path operator/(std::string_view name) const { return path_ / name; }
  /// Writes a file in it, with any folders on the way, and returns its path.
  Path write(std::string_view name, std::string_view content) const;

 private:
  Path path_;
};

/// A path in the repository.
Path source_path(std::string_view name);

/// A path under tests/golden, which `./dev golden` fills from the Python peers.
Path golden_path(std::string_view name);

/// The folder of public sample files: $BURNISH_SAMPLES, or shared/data beside the checkout. Tests skip without it.
std::optional<Path> samples_folder();

/// Matches a callable that throws InputError with each of these parts in its message.
template <class... Parts>
auto refuses(const Parts&... parts) {
  return ::testing::ThrowsMessage<InputError>(::testing::AllOf(::testing::_, ::testing::HasSubstr(parts)...));
}

}  // namespace burnish::testing
