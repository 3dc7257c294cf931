#pragma once

#include <string>
#include <vector>

namespace burnish::compat {

/// What a job asks of the sets in LLaMA-Factory's dataset_info.json.
struct FactoryRegistry {
  std::string folder;
  std::string stage;
  /// For a set that names none.
  std::string split;

  /// The named sets as entries of the option `datasets`. Throws InputError for one that is not listed, cannot be read,
  /// or is not for this stage.
  [[nodiscard]] std::vector<std::string> entries(const std::vector<std::string>& names) const;
};

}  // namespace burnish::compat
