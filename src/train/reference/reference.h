#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "plan/job_profile.h"
#include "train/reference/reference_cache.h"
#include "train/reference/reference_files.h"

namespace burnish {

/// What a method wants its reference to score.
struct ReferenceInputs {
  /// Makes them from a step's examples. Without it, they are those examples.
  std::function<std::vector<Example>(Examples)> make;
  /// See Batch.
  size_t group_size = 1;
};

/// The frozen model that a policy is compared with. It is held beside the policy, placed alike and sharing its frozen
/// weights; or it runs before the policy is loaded, and only its log-probs stay. Every rank calls it alike.
class Reference {
 public:
  /// Reads no weight.
  Reference(const ReferenceOptions& options, const Job& job, ReferenceInputs inputs);

  /// Until it is loaded.
  [[nodiscard]] const ModelSpec& model_spec() const { return *model_spec_; }
  [[nodiscard]] bool is_precomputed() const { return options_.precompute; }

  void list_calls(Examples examples, DryRun& dry_run) const;

  /// Scores what it will be asked about these steps, unless the cache on disk has that.
  void precompute(const ExecutionPlan& plan, int64_t steps,
                  const std::function<std::vector<Example>(int64_t)>& step_at);
  void load(const ExecutionPlan& plan, const Policy* lender);

  /// Of its questions about these examples. Only the log-probs are set.
  Scores scores(Examples examples);
  /// Of any batch, for a reference that is held.
  Scores scores(const Batch& batch) { return engine_->score(batch); }

 private:
  /// Calls `use` with those questions.
  void ask(Examples examples, const std::function<void(const Batch&)>& use) const;
  [[nodiscard]] Path cache_file() const;

  ReferenceOptions options_;
  const Job& job_;
  ReferenceInputs inputs_;
  std::optional<ModelSpec> model_spec_;
  std::optional<Policy> model_;
  std::optional<Engine> engine_;
  LogProbCache cache_;
};

}  // namespace burnish
