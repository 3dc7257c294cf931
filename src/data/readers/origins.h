#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace burnish {

/// The files that rows came from. An example's `line` counts on from one file into the next.
struct Origins {
  struct File {
    std::string name;
    int64_t lines_before = 0;
    /// Its rows share a line, so each counts as a line of its own.
    bool is_indexed = false;
  };

  /// "train.jsonl:38", or "train.json[37]" where rows share a line.
  [[nodiscard]] std::string place(int64_t line) const;
  /// "line 38" of a lone file, and else its place.
  [[nodiscard]] std::string describe(int64_t line) const { return describe({&line, 1}); }
  /// "lines 3, 4" of a lone file, and else their places.
  [[nodiscard]] std::string describe(std::span<const int64_t> lines) const;

  std::vector<File> files;
  int64_t all_lines = 0;
};

}  // namespace burnish
