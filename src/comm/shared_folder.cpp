#include "comm/shared_folder.h"

#include <fstream>
#include <random>

#include <fmt/format.h>
#include <unistd.h>

namespace burnish {

bool is_shared(const std::filesystem::path& folder, const Group& ranks) {
  if (ranks.size() == 1) return true;
  // A new name each time, since network file systems remember which names were missing.
  std::string name;
  if (ranks.rank() == 0) {
    std::random_device entropy;
    name = fmt::format(".shared-{:x}{:x}", entropy(), entropy());
    std::ofstream(folder / name).close();
  }
  const std::filesystem::path marker = folder / ranks.all_gather_text(name)[0];
  const bool all_see_it = ranks.all_agree(::access(marker.c_str(), W_OK) == 0);
  if (ranks.rank() == 0) ::unlink(marker.c_str());
  return all_see_it;
}

}  // namespace burnish
