#include "data/examples/row_warnings.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/strings.h"
#include "data/examples/targets.h"

namespace burnish {

void RowWarnings::check_role(int64_t line, const std::string& unusual_role) {
  if (unusual_role.empty()) return;
  if (!unusual_) first_unusual_role_ = unusual_role;
  unusual_.add(line);
}

void RowWarnings::count_unread(int64_t line, const std::vector<std::string>& columns) {
  constexpr size_t most_listed = 20;
  if (!columns.empty()) with_unread_.add(line);
  for (const std::string& name : columns) {
    if (unread_.size() < most_listed) unread_.insert(in_quotes(name));
  }
}

void RowWarnings::check_ending(std::span<const Example> row) {
  const auto stops = [&](const Example& example) { return learns_to_stop(example, 0, stop_tokens_); };
  if (has_targets(row) && !std::ranges::all_of(row, stops)) endless_.add(row.front().line);
}

void RowWarnings::add_notes(Dataset& dataset) const {
  if (unusual_) {
    dataset.notes.push_back(
        fmt::format("A role such as {}, found in {}, is written as it stands, and is not the assistant's.",
                    in_quotes(first_unusual_role_), unusual_.describe(dataset.origins)));
  }
  if (with_unread_) {
    dataset.notes.push_back(
        fmt::format("Not trained: the text of {}, in {}. Give a column its place with --dataset_columns or in "
                    "dataset_info.json, or name it in --ignore_fields.",
                    fmt::join(unread_, ", "), with_unread_.describe(dataset.origins)));
  }
  if (endless_) {
    dataset.notes.push_back(
        fmt::format("No EOS or end-of-turn token is a target in {}, so the model may not learn to stop. "
                    "Check that the vocabulary has the chat template's control tokens.",
                    endless_.describe(dataset.origins)));
  }
}

}  // namespace burnish
