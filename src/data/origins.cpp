#include "data/origins.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace burnish {

std::string Origins::place(int64_t line) const {
  const auto after = std::ranges::lower_bound(files, line, {}, &File::lines_before);
  if (after == files.begin()) return fmt::format("line {}", line);
  return fmt::format("{}:{}", std::prev(after)->name, line - std::prev(after)->lines_before);
}

std::string Origins::describe(std::span<const int64_t> lines) const {
  if (files.size() <= 1) return fmt::format("line{} {}", lines.size() == 1 ? "" : "s", fmt::join(lines, ", "));
  std::vector<std::string> places;
  for (const int64_t line : lines) places.push_back(place(line));
  return fmt::to_string(fmt::join(places, ", "));
}

}  // namespace burnish
