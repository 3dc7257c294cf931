#include "data/row_doubts.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/strings.h"
#include "data/targets.h"

namespace burnish {

void RowDoubts::check_role(int64_t line, const std::optional<std::string>& unusual_role) {
  if (!unusual_role) return;
  if (!unusual_) first_unusual_role_ = *unusual_role;
  unusual_.add(line);
}

void RowDoubts::check_ending(std::span<const Example> row) {
  const auto stops = [&](const Example& example) { return learns_to_stop(example, 0, stop_tokens_); };
  if (has_targets(row) && !std::ranges::all_of(row, stops)) endless_.add(row.front().line);
}

void RowDoubts::add_notes(Dataset& dataset) const {
  if (unusual_) {
    dataset.notes.push_back(fmt::format("The chat template may leave out turns with a role such as {}, found in {}.",
                                        in_quotes(first_unusual_role_), unusual_.describe(dataset.origins)));
  }
  if (endless_) {
    dataset.notes.push_back(
        fmt::format("No EOS or end-of-turn token is a target in {}, so the model may not learn to stop. "
                    "Check that the vocabulary has the chat template's control tokens.",
                    endless_.describe(dataset.origins)));
  }
}

}  // namespace burnish
