#pragma once

#include <optional>

#include "engine/plan.h"
#include "io/json.h"

namespace burnish {

struct Disagreement {
  std::string key;
  size_t rank = 0;
  Json first;
  Json theirs;
};

/// The first key at which some rank's object is not that of rank 0. All ranks must call it, and get the same.
std::optional<Disagreement> find_disagreement(const Json& mine, const Group& ranks);

/// Throws InputError, on every rank, when some rank's facts are not those of the first. Their keys name them for users.
void require_same_on_all_ranks(const Json& facts, const Ranks& ranks);

/// The signal that any rank has received, so that all stop after the same step.
std::optional<int> signal_on_any_rank(std::optional<int> mine, const Ranks& ranks);

}  // namespace burnish
