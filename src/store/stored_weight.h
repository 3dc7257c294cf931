#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ops/weight.h"
#include "store/optimizer.h"
#include "store/placement.h"
#include "store/quantization.h"
#include "store/sharded.h"

namespace burnish {

/// The tensors that the store keeps for one weight, each sharded by itself.
struct StoredWeight {
  /// Says where each will be, and makes none.
  StoredWeight(Weight handle, std::vector<int> holders, DType dtype, const Optimizer& optimizer,
               const Placement& placement);

  /// Reads what this rank holds of the value and the master, and no more.
  void assign(const ReadRun& read);
  /// Of the codes, it has only what this rank holds.
  void assign(PackedWeight packed_weight);

  /// The ranks that have the other runs of the value.
  [[nodiscard]] Group sharers() const { return value.whole ? Group() : value.partition.group(); }
  /// Whether a lease has a gradient of its own.
  [[nodiscard]] bool copies_gradient() const { return !gradient.whole || gradient.options.device() != device; }

  /// A weight that is divided by experts is kept with their parts one after another, however files have them. These two
  /// change between that order and theirs, for any tensor of the weight's size.
  [[nodiscard]] ReadRun in_kept_order(const ReadRun& read) const;
  [[nodiscard]] Tensor in_file_order(const Tensor& flat) const;
  /// What a block sees of a flat value or gradient.
  [[nodiscard]] Tensor as_leased(const Tensor& flat) const;

  /// The whole value on its way to the device.
  struct Parcel {
    Tensor value;
    Tensor scales;
  };
  /// Bringing it there takes three steps. Only the second involves other ranks, and it takes no memory on the device,
  /// so a step that runs out can be tried again.
  [[nodiscard]] Parcel make_parcel() const;
  void send(const Parcel& parcel, std::vector<Pending>& transfers) const;
  /// Once the transfers have ended.
  [[nodiscard]] Matrix open(const Parcel& parcel) const;

  Weight weight;
  /// Where it is used.
  at::Device device;
  /// The pipeline stages that use it, ascending. Only a tied weight has several.
  std::vector<int> stages;
  /// Under expert parallelism, the experts that this rank runs, and whether "whole" below means just their parts.
  std::optional<ExpertRange> own_experts;
  bool is_divided = false;

  /// Its elements, or its codes.
  Sharded value;
  /// Of a quantised weight: its scales or their codes, and the few numbers that are left.
  Sharded scales;
  std::optional<PackedWeight> packed;

  /// The fp32 value of a trained weight, which small updates do not vanish in. Where it can be, it is part of `value`.
  Sharded master;
  /// While it is whole, the runs of other ranks hold what has not been sent to them yet.
  Sharded gradient;
  std::vector<Sharded> state;
  /// The whole value on the device, while it is Gathered.
  Matrix gathered;
};

}  // namespace burnish
