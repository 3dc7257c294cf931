#pragma once

#include "data/readers/row_stream.h"
#include "support/files.h"

namespace burnish::testing {

/// A file's rows as lines of JSON, with their line numbers and the notes.
struct RowLines {
  explicit RowLines(SplitInput input) {
    RowStream stream(std::move(input));
    stream.convert([](const Json& row, int64_t line) { return std::pair(row, line); },
                   [&](const std::pair<Json, int64_t>& made) {
                     rows.push_back(made.first);
                     lines.push_back(made.second);
                   });
    notes = stream.finish().notes;
  }
  explicit RowLines(const Path& file) : RowLines(SplitInput{.name = file, .files = {file}}) {}

  Json rows = Json::array();
  std::vector<int64_t> lines;
  std::vector<std::string> notes;
};

}  // namespace burnish::testing
