#include "support/files.h"

#include <cstdlib>
#include <fstream>

namespace burnish::testing {

TempFolder::TempFolder() {
  std::string name = (std::filesystem::temp_directory_path() / "burnish-test-XXXXXX").string();
  require(::mkdtemp(name.data()) != nullptr, "a temporary folder can be made");
  path_ = name;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Path TempFolder::write(std::string_view name, std::string_view content) const {
  Path file = path_ / name;
  make_folder(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

Path source_path(std::string_view name) {
  // The GPU check runs these programs in a copy of the checkout.
  const char* copy = std::getenv("BURNISH_CHECKOUT");
  return Path(copy != nullptr ? copy : BURNISH_SOURCE_DIR) / name;
}

Path golden_path(std::string_view name) { return source_path("tests/golden") / name; }

std::optional<Path> samples_folder() {
  const char* chosen = std::getenv("BURNISH_SAMPLES");
  const Path folder = chosen != nullptr ? Path(chosen) : source_path("../shared/data");
  return std::filesystem::is_directory(folder) ? std::optional(folder) : std::nullopt;
}

}  // namespace burnish::testing
