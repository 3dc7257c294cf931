#pragma once

#include <optional>

#include "engine/plan.h"
#include "io/json.h"

namespace burnish {

/// Throws InputError, on every rank, when some rank's facts are not those of the first. Their keys name them for users.
void require_same_on_all_ranks(const Json& facts, const Ranks& ranks);

/// The signal that any rank has received, so that all stop after the same step.
std::optional<int> signal_on_any_rank(std::optional<int> mine, const Ranks& ranks);

}  // namespace burnish
