#pragma once

#include <span>
#include <vector>

#include "model/model.h"

namespace burnish {

/// Which blocks each pipeline stage runs.
class Stages {
 public:
  /// Cuts blocks of these costs into runs, so that the dearest run costs the least.
  Stages(std::span<const int64_t> costs, int count);
  Stages(const Model& model, int count);

  [[nodiscard]] int count() const { return static_cast<int>(cuts_.size()) - 1; }
  [[nodiscard]] size_t first_block(int stage) const { return cuts_[stage]; }
  [[nodiscard]] size_t end_block(int stage) const { return cuts_[stage + 1]; }

  /// The stages that use each of the model's parameters, ascending.
  [[nodiscard]] std::vector<std::vector<int>> holders(const Model& model) const;

 private:
  std::vector<size_t> cuts_;
};

/// A stage takes one micro-batch through its blocks, in one direction.
struct Move {
  size_t micro_batch = 0;
  bool backward = false;

  bool operator==(const Move&) const = default;
};

/// The 1F1B schedule (Narayanan et al., 2021): once the pipeline is full, a stage finishes an old micro-batch for each
/// that it starts. So it never holds more than there are stages from it on.
std::vector<Move> one_forward_one_backward(int stage, int stages, size_t micro_batches);

}  // namespace burnish
