#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "engine/cost/stage_cost.h"
#include "plan/budget.h"
#include "plan/job_profile.h"
#include "sampler/sampler_memory.h"

namespace burnish {

/// What a job will take under one layout.
struct Forecast {
  struct Stage {
    /// Each memory at its fullest.
    Footprint memory;
    /// All that the rank then holds in host memory, where cpu and sim have their device's tensors too.
    double resident = 0;
    /// What its walks may take of the device.
    double free_bytes = 0;
  };

  std::vector<Stage> stages;
  /// The most layers of any stage that run twice.
  size_t recomputed_layers = 0;
  /// The largest share of each budget that any rank takes.
  double device_share = 0;
  double host_share = 0;
  double step_seconds = 0;
  /// Of the whole job, outside of steps.
  double other_seconds = 0;

  [[nodiscard]] double fullness() const { return std::max(device_share, host_share); }
  [[nodiscard]] bool fits() const { return fullness() <= 1; }
};

/// The share of a budget that choices may fill. The rest is for what the estimates miss.
constexpr double headroom = 0.92;

/// Works out forecasts of one job on one mesh.
class Forecaster {
 public:
  /// The profile must outlive it.
  Forecaster(const JobProfile& profile, Ranks ranks);

  /// The placement has those ranks.
  Forecast operator()(const Placement& placement, int64_t micro_batch_tokens, const Budget& budget,
                      const Hardware& hardware);

 private:
  struct Held {
    ModelCost cost;
    Stages stages;
    /// For each stage, what it does not borrow from the policy.
    std::vector<PlacedBytes> weights;
  };

  /// A call's micro-batches.
  struct Dealt {
    BatchShape largest;
    /// Of the replica that has the most to do.
    BatchShape mean;
    double rounds = 0;
  };

  struct CallCost {
    Footprint memory;
    double seconds = 0;
    size_t recomputed_layers = 0;
    /// Beside those: the stage's time for the first micro-batch, which fills the pipeline one stage after another.
    double filling_seconds = 0;
  };

  const std::vector<Dealt>& dealt(int64_t micro_batch_tokens);
  /// What the store keeps on a stage while that model runs.
  [[nodiscard]] Footprint resident_beside(size_t model, int stage, const Placement& placement) const;
  [[nodiscard]] CallCost walking(const PlannedCall& planned, const Dealt& micro_batches, const StageCost& stage,
                                 const Hardware& hardware, double free_bytes) const;
  /// The same for a student, with its teacher's share.
  [[nodiscard]] CallCost learning(const PlannedCall& planned, const Dealt& micro_batches, const StageCost& student,
                                  const StageCost& teacher, const Hardware& hardware, double free_bytes) const;
  [[nodiscard]] CallCost sampling(const PlannedCall& planned, const StageCost& stage, const Hardware& hardware,
                                  const SamplerLimits& limits) const;

  const JobProfile& profile_;
  Ranks ranks_;
  std::vector<Held> models_;
  std::map<int64_t, std::vector<Dealt>> dealt_;
};

}  // namespace burnish
