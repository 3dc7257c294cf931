#pragma once

#include <span>
#include <vector>

#include "core/example.h"
#include "ops/scores.h"

namespace burnish {

using Examples = std::span<const Example* const>;

std::vector<const Example*> pointers_to(const std::vector<Example>& examples);

/// Where the head reads an example: before each of its targets, or at its last token.
enum class Scored { targets, last_token };

/// The examples of a step, and how to run them.
struct Batch {
  Examples examples;
  /// This many in turn are a group, as a pair is. They run together, and their common start only once.
  size_t group_size = 1;
  Scored scored = Scored::targets;

  [[nodiscard]] size_t groups() const { return examples.size() / group_size; }
  [[nodiscard]] Examples group(size_t index) const { return examples.subspan(index * group_size, group_size); }

  [[nodiscard]] int64_t scored_in(const Example& example) const {
    return scored == Scored::targets ? example.target_count() : 1;
  }
  [[nodiscard]] StepCounts counts() const;

  /// One field of every example, for an objective.
  [[nodiscard]] Tensor column_S(double Example::* field) const;
  [[nodiscard]] Tensor column_S(bool Example::* field) const;
};

}  // namespace burnish
