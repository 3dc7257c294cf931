#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/example.h"
#include "io/files.h"

namespace burnish {

/// What a batch size counts: one example, several that are packed, or the chosen and the rejected of a pair.
using Row = std::vector<Example>;

/// Tokenised rows, in file order unless they were packed or shuffled.
struct Dataset {
  /// The file or folder that they came from.
  Path source;
  std::vector<Row> rows;
  /// Sentences for the user: how many rows were truncated or dropped, and why.
  std::vector<std::string> notes;
  /// Above 1 for a sample: how many of the file's rows each stands for.
  double thinning = 1;

  [[nodiscard]] int64_t token_count() const;
  [[nodiscard]] int64_t target_count() const;
  /// A hash of the rows, less their line numbers, by which a resume notices changed data.
  [[nodiscard]] std::string fingerprint() const;
};

struct Splits {
  Dataset train;
  std::optional<Dataset> eval;
};

}  // namespace burnish
