#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/formats/json.h"
#include "plan/advice.h"
#include "train/output/disk_space.h"

namespace burnish {

/// A plan in words, and as JSON.
struct PlanView {
  const Plan& plan;
  const JobProfile& profile;
  const Cluster& cluster;
  std::vector<Remedy> remedies;
  std::vector<std::string> assumptions;
  std::optional<DiskSpace> disk;

  [[nodiscard]] bool fits_disk() const { return !disk || disk->suffices(); }

  /// None when the number of steps is unknown.
  [[nodiscard]] std::optional<double> total_seconds() const;

  /// The layout, and the memory of the fullest rank.
  [[nodiscard]] std::string layout_text() const;
  [[nodiscard]] std::string time_text() const;
  /// Which budget the fullest rank exceeds, and with what.
  [[nodiscard]] std::string shortfall() const;
  [[nodiscard]] std::string advice_text() const;
  /// All of that, with each stage's memory in a table.
  [[nodiscard]] std::string full_text() const;
  [[nodiscard]] Json json() const;
};

/// What the plan of a job that is only planned rests on, as sentences.
std::vector<std::string> assumptions_of(const Job& job, const Cluster& cluster);

}  // namespace burnish
