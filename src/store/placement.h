#pragma once

#include "comm/group.h"
#include "ops/tensor.h"

namespace burnish {

/// How many ranks share each row's tokens, and how many share a layer's experts. Each divides the ranks of a stage.
struct Mesh {
  int context = 1;
  int experts = 1;
};

/// The ranks of a job, as pipeline stages by replicas by the ranks of one replica's context. By default there is one.
/// Those that exchange the most are neighbours, so that they are on one machine if they can be.
struct Ranks {
  Group all;
  /// Those of this one's stage, which hold the same blocks. ZeRO divides among them, and each samples by itself.
  Group peers;
  /// Those that run the same tokens as this one, through other blocks.
  Group stages;
  /// Those again, for tensors that go to a later stage, and to an earlier one. On GPUs each has a link and a stream of
  /// its own, so that a send which waits for its receiver holds up nothing that comes the other way.
  Group onward = stages;
  Group back = stages;
  /// Consecutive peers: those that run the other tokens of the same rows, and those that hold the other experts.
  Group context = {};
  Group experts = {};
  /// Where experts are divided, the peers that hold the same ones.
  Group expert_peers = {};

  /// Ranks that do not exist, to plan for.
  static Ranks assumed(int count, int stage_count) {
    return {Group::assumed(count), Group::assumed(count / stage_count), Group::assumed(stage_count)};
  }
  /// The same ranks on that mesh. Its groups can send nothing until they are connected: see connect_mesh.
  [[nodiscard]] Ranks on(Mesh mesh) const {
    Ranks ranks = *this;
    ranks.context = Group::assumed(mesh.context);
    ranks.experts = Group::assumed(mesh.experts);
    ranks.expert_peers = Group::assumed(peers.size() / mesh.experts);
    return ranks;
  }

  [[nodiscard]] Mesh mesh() const { return {context.size(), experts.size()}; }
  /// How many run other rows at the same time.
  [[nodiscard]] int replicas() const { return peers.size() / context.size(); }
  [[nodiscard]] int at(int stage, int peer) const { return stage * peers.size() + peer; }
  /// Whether a model with so many experts in a layer has them divided. One with fewer than ranks keeps them all.
  [[nodiscard]] bool divides(int64_t expert_count) const {
    return experts.size() > 1 && expert_count >= experts.size();
  }
  /// The one that writes files.
  [[nodiscard]] bool leads() const { return all.rank() == 0; }
};

/// Where the tensors of a weight are kept between its leases.
struct Placement {
  /// Where blocks run.
  at::Device device = at::kCPU;
  /// ZeRO (Rajbhandari et al., 2020). From stage 1 on, peers divide the masters and the optimizer's state among
  /// them; from 2, the gradients; at 3, the values, frozen ones too.
  int zero_stage = 0;
  bool offload_params = false;
  /// Of gradients, masters and state. The update then runs on the host.
  bool offload_optimizer = false;
  Ranks ranks;

  [[nodiscard]] at::Device value_home() const { return offload_params ? at::kCPU : device; }
  [[nodiscard]] at::Device optimizer_home() const { return offload_optimizer ? at::kCPU : device; }

  [[nodiscard]] bool shards_state() const { return zero_stage >= 1 && ranks.peers.size() > 1; }
  [[nodiscard]] bool shards_gradients() const { return zero_stage >= 2 && ranks.peers.size() > 1; }
  [[nodiscard]] bool shards_values() const { return zero_stage >= 3 && ranks.peers.size() > 1; }

  /// Whether a lease has values of its own, and gradients of its own.
  [[nodiscard]] bool copies_values() const { return shards_values() || value_home() != device; }
  [[nodiscard]] bool copies_gradients() const { return shards_gradients() || optimizer_home() != device; }

  /// That of this rank's share of experts that are divided.
  [[nodiscard]] Placement of_experts() const {
    return {device, zero_stage, offload_params, offload_optimizer, {.peers = ranks.expert_peers}};
  }
};

}  // namespace burnish
