#pragma once

#include <vector>

#include "plan/job_profile.h"

namespace burnish {

/// The sizes that a plan chooses among for each axis, ascending. One that the options name is the only one.
struct MeshChoices {
  /// Throws InputError for a size that these ranks or models cannot have.
  MeshChoices(const JobProfile& profile, const Ranks& ranks);

  std::vector<int> context;
  std::vector<int> experts;
  /// The tokens of the longest example.
  int64_t longest = 0;
};

}  // namespace burnish
