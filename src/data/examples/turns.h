#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/example.h"

namespace burnish {

/// A prompt, and the run of targets that follows it.
struct TurnSpan {
  int64_t begin = 0;
  int64_t answer_begin = 0;
  int64_t end = 0;
};

/// There is at least one. What follows the last answer is no turn, unless the example has no answer at all.
std::vector<TurnSpan> turns_of(const Example& example);

/// Leaves only the last answer as targets.
void mask_history(Example& example);

/// Cuts an example that is longer than `limit` by Truncation::balanced, from its first turn on or from its last.
void cut_turns(Example& example, int64_t limit, bool last_first);

/// The same for answers to one prompt, which is cut alike in all.
void cut_pair(std::span<Example> examples, int64_t limit);

}  // namespace burnish
