#pragma once

#include <functional>
#include <optional>

#include "io/formats/json.h"
#include "plan/plan.h"

namespace burnish {

struct Disagreement {
  std::string key;
  size_t rank = 0;
  Json first;
  Json theirs;
};

/// The first key at which some rank's object is not that of rank 0. All ranks must call it, and get the same.
std::optional<Disagreement> find_disagreement(const Json& mine, const Group& ranks);

/// Has rank 0 call `attempt` until it gives something, and gives that to all. An Error from it is thrown on every rank.
/// If it takes no more than a few seconds at a time, the others can wait for any time without giving up on rank 0.
Json from_leader(const Group& ranks, const std::function<std::optional<Json>()>& attempt);

/// The signal that any rank has received, so that all stop after the same step.
std::optional<int> signal_on_any_rank(std::optional<int> mine, const Ranks& ranks);

}  // namespace burnish
