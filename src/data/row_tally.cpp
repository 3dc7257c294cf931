#include "data/row_tally.h"

#include <fmt/format.h>

#include "core/strings.h"

namespace burnish {

void RowTally::add(int64_t line) {
  constexpr int64_t max_listed = 3;
  if (++count_ <= max_listed) first_lines_.push_back(line);
}

std::string RowTally::describe(const Origins& origins) const {
  return fmt::format("{} ({}{})", counted(count_, "row"), origins.describe(first_lines_),
                     count_ > std::ssize(first_lines_) ? ", ..." : "");
}

}  // namespace burnish
