#include "core/error.h"

#include <fmt/format.h>

namespace burnish {

Error::Error(const std::string& problem, const std::string& remedy)
    : std::runtime_error(remedy.empty() ? problem : problem + "\n" + remedy), problem_(problem), remedy_(remedy) {}

InputError InputError::at(std::string_view place) const {
  return InputError(fmt::format("{}: {}", place, problem()), remedy());
}

void require(bool condition, std::string_view invariant) {
  if (!condition) throw std::logic_error(fmt::format("internal error: expected that {}", invariant));
}

}  // namespace burnish
