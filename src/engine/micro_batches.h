#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/example.h"
#include "ops/layout.h"

namespace burnish {

using Examples = std::span<const Example* const>;

/// Tokens from an example's last target on predict nothing, so only a loss on the routers needs them to run.
enum class Extent { to_last_target, whole };

/// Deals examples into micro-batches of about equal size and at most `max_tokens` each; a longer example goes alone.
/// Returns indices. An example without a target is left out, since it adds nothing.
std::vector<std::vector<size_t>> cut_micro_batches(Examples examples, int64_t max_tokens,
                                                   Extent extent = Extent::to_last_target);

/// Lays out the chosen examples. An example's dropout follows from the key and its index among all the examples, and
/// so not from how they were cut.
Layout lay_out(Examples examples, std::span<const size_t> chosen, std::optional<RandomKey> dropout_key,
               Extent extent = Extent::to_last_target);

}  // namespace burnish
