#pragma once

#include "comm/group.h"
#include "ops/tensor.h"

namespace burnish {

/// The ranks of a job, as a grid of pipeline stages by replicas. By default there is one.
struct Ranks {
  Group all;
  /// Those that hold the same blocks as this one, and run other rows.
  Group replicas;
  /// Those that run the same rows as this one, through other blocks.
  Group stages;
  /// Those again, for tensors that go to a later stage, and to an earlier one. On GPUs each has a link and a stream of
  /// its own, so that a send which waits for its receiver holds up nothing that comes the other way.
  Group onward = stages;
  Group back = stages;

  /// Ranks that do not exist, to plan for.
  static Ranks assumed(int count, int stage_count) {
    return {Group::assumed(count), Group::assumed(count / stage_count), Group::assumed(stage_count)};
  }

  /// The replicas of a stage are neighbours, since they exchange the most.
  [[nodiscard]] int at(int stage, int replica) const { return stage * replicas.size() + replica; }
  /// The one that writes files.
  [[nodiscard]] bool leads() const { return all.rank() == 0; }
};

/// Where the tensors of a weight are kept between its leases.
struct Placement {
  /// Where blocks run.
  at::Device device = at::kCPU;
  /// ZeRO (Rajbhandari et al., 2020). From stage 1 on, replicas divide the masters and the optimizer's state among
  /// them; from 2, the gradients; at 3, the values, frozen ones too.
  int zero_stage = 0;
  bool offload_params = false;
  /// Of gradients, masters and state. The update then runs on the host.
  bool offload_optimizer = false;
  Ranks ranks;

  [[nodiscard]] at::Device value_home() const { return offload_params ? at::kCPU : device; }
  [[nodiscard]] at::Device optimizer_home() const { return offload_optimizer ? at::kCPU : device; }

  [[nodiscard]] bool shards_state() const { return zero_stage >= 1 && ranks.replicas.size() > 1; }
  [[nodiscard]] bool shards_gradients() const { return zero_stage >= 2 && ranks.replicas.size() > 1; }
  [[nodiscard]] bool shards_values() const { return zero_stage >= 3 && ranks.replicas.size() > 1; }

  /// Whether a lease has values of its own, and gradients of its own.
  [[nodiscard]] bool copies_values() const { return shards_values() || value_home() != device; }
  [[nodiscard]] bool copies_gradients() const { return shards_gradients() || optimizer_home() != device; }
};

}  // namespace burnish
