#include "data/readers/origins.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/strings.h"

namespace burnish {

std::string Origins::place(int64_t line) const {
  const auto after = std::ranges::lower_bound(files, line, {}, &File::lines_before);
  if (after == files.begin()) return fmt::format("line {}", line);
  const auto& [name, lines_before, is_indexed] = *std::prev(after);
  return is_indexed ? fmt::format("{}[{}]", name, line - lines_before - 1)
                    : fmt::format("{}:{}", name, line - lines_before);
}

std::string Origins::describe(std::span<const int64_t> lines) const {
  if (files.size() == 1 && files[0].is_indexed) {
    std::vector<int64_t> indices;
    for (const int64_t line : lines) indices.push_back(line - files[0].lines_before - 1);
    return fmt::format("{} {}", lines.size() == 1 ? "index" : "indices", fmt::join(indices, ", "));
  }
  if (files.size() <= 1) return fmt::format("line{} {}", lines.size() == 1 ? "" : "s", fmt::join(lines, ", "));
  std::vector<std::string> places;
  for (const int64_t line : lines) places.push_back(place(line));
  return fmt::to_string(fmt::join(places, ", "));
}

void RowTally::add(int64_t line) {
  constexpr int64_t max_listed = 3;
  if (++count_ <= max_listed) first_lines_.push_back(line);
}

std::string RowTally::describe(const Origins& origins) const {
  return fmt::format("{} ({}{})", counted(count_, "row"), origins.describe(first_lines_),
                     count_ > std::ssize(first_lines_) ? ", ..." : "");
}

}  // namespace burnish
