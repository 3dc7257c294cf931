#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "data/readers/origins.h"
#include "data/rows.h"

namespace burnish {

/// Tokenised rows, in file order unless they were packed or shuffled.
struct Dataset {
  /// The file that they came from, or the name of several.
  std::string source;
  Origins origins;
  Rows rows;
  /// Sentences for the user: how many rows were truncated or dropped, and why.
  std::vector<std::string> notes;
  /// Above 1 for a sample: how many of the files' rows each stands for.
  double thinning = 1;
  /// For evaluation rows of sets that are reported apart: each one's name and count of rows, in turn.
  std::vector<std::pair<std::string, int64_t>> named_parts;

  /// Of the files, and so more than are here when these are a sample.
  [[nodiscard]] double estimated_rows() const { return thinning * static_cast<double>(rows.size()); }
  [[nodiscard]] int64_t token_count() const { return rows.summary().tokens; }
  [[nodiscard]] int64_t target_count() const { return rows.summary().targets; }
  [[nodiscard]] const std::string& fingerprint() const { return rows.summary().fingerprint; }
};

struct Splits {
  Dataset train;
  std::optional<Dataset> eval;
};

}  // namespace burnish
