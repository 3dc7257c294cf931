#pragma once

#include <string>
#include <vector>

#include "plan/plan.h"

namespace burnish {

/// Options with which a job would fit.
struct Remedy {
  /// As they are typed.
  std::string options;
  bool changes_result = false;
  /// What else to mind, if anything.
  std::string remark;
};

/// The smallest changes with which a job that does not fit would, those that keep its result first. Each has been
/// forecast, and none is applied. `tuning` is null for a job that trains nothing.
std::vector<Remedy> advise(const JobProfile& profile, const Cluster& cluster, const TuningOptions* tuning);

}  // namespace burnish
