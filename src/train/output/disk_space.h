#pragma once

#include <optional>
#include <string>

#include "train/job.h"

namespace burnish {

/// What a job's result and checkpoints will take on the disk of its output folder.
struct DiskSpace {
  /// `done` counts the steps before a resume.
  DiskSpace(const Job& job, const StepPlan& steps, int64_t done);

  /// The most that they take at any time.
  [[nodiscard]] int64_t peak() const;
  /// What is removed of earlier results becomes free only after the first save.
  [[nodiscard]] bool suffices(int64_t freed_later = 0) const;

  /// A sentence with what is needed and what is free.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string remedy() const;
  [[nodiscard]] Json json() const;

  std::string folder;
  int64_t result = 0;
  int64_t checkpoint = 0;
  int64_t saves = 0;
  /// How many checkpoints are kept.
  int64_t kept = 0;
  /// None when the file system does not say.
  std::optional<int64_t> free;
};

}  // namespace burnish
