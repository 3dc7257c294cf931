#pragma once

#include "train/job.h"

namespace burnish {

/// The part of a training command that has the policy answer prompts at each evaluation, and judges the answers.
class EvaluationTask {
 public:
  virtual ~EvaluationTask() = default;

  /// After the options of the job's method.
  virtual void declare(OptionTable& table) = 0;
  /// Before anything slow. Returns whether the options ask for a task.
  virtual bool check(const Invocation& call) = 0;
  /// Otherwise it takes the job's evaluation rows.
  [[nodiscard]] virtual bool has_own_rows() const = 0;
  /// Reads its rows, and gives the job its task and any reward models. `rows` are the options of the job's own.
  virtual void prepare(Job& job, const SplitOptions& rows, DataRequest request) = 0;
};

}  // namespace burnish
