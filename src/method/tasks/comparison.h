#pragma once

#include "method/tasks/task.h"

namespace burnish {

/// Several models' answers to one task. Each is measured against the first.
class Comparison {
 public:
  /// Keeps the rows that all the models have answered. Throws InputError if there are none.
  Comparison(std::vector<std::string> names, std::vector<std::vector<JudgedRow>> rows, Origins origins);

  /// What `burnish compare --json` prints. docs/compare.md has its keys.
  [[nodiscard]] Json summary() const;
  /// For each row: its place, its columns, and every model's samples and score.
  [[nodiscard]] std::vector<Json> answers() const;

 private:
  [[nodiscard]] std::vector<double> scores_of(size_t model) const;

  std::vector<std::string> names_;
  /// By model, and then by row.
  std::vector<std::vector<JudgedRow>> rows_;
  Origins origins_;
};

}  // namespace burnish
