#include "train/command.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace burnish {

void Invocation::warn_without_effect(std::vector<std::string> names, std::string_view reason) const {
  std::erase_if(names, [&](const std::string& name) { return !table.given(name); });
  if (!names.empty()) console.warn(fmt::format("no effect, since {}: {}.", reason, fmt::join(names, ", ")));
}

}  // namespace burnish
