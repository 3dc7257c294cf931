#pragma once

#include <optional>

#include "engine/engine.h"
#include "train/job.h"

namespace burnish {

/// A model of its own that estimates the value of each of the policy's tokens. It is tuned as the policy is: with an
/// adapter or in full. Every rank calls it alike.
class ValueModel {
 public:
  /// Reads no weight.
  ValueModel(const std::string& name, const Job& job);

  /// Until it is loaded.
  [[nodiscard]] const ModelSpec& model_spec() const { return *model_spec_; }
  void load(const ExecutionPlan& plan, const Policy& lender);
  [[nodiscard]] Engine& engine() { return *engine_; }

  /// Into a folder within this one.
  void save(const Path& folder, bool resumable) const;
  void restore(const Path& checkpoint);

 private:
  const Job& job_;
  std::optional<ModelSpec> model_spec_;
  std::optional<Policy> model_;
  std::optional<Engine> engine_;
};

}  // namespace burnish
