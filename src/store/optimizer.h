#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/options.h"
#include "ops/kernels/kernels.h"
#include "ops/weight.h"

namespace burnish {

struct Update {
  double learning_rate = 0;
  /// Counts from 1.
  int64_t number = 1;
  /// Applied to the gradients first, for clipping.
  double gradient_scale = 1;
  /// That of the weights' values.
  DType dtype = at::kFloat;
};

/// One tensor that an optimizer keeps for a weight. It starts as zeros, and is saved as "`name`/WEIGHT".
struct StatePart {
  std::string name;
  /// As a whole.
  std::vector<int64_t> shape;
  DType dtype = at::kFloat;
  /// Element i belongs to the weight's elements from i * `covers` on, and is sharded with them. With 0, every rank
  /// keeps all of it.
  int64_t covers = 1;
};

/// One rank's run of a weight's elements, which may be empty. Its tensors are flat, and on one device.
struct Shard {
  const WeightSpec& spec;
  /// Both fp32. The gradient may be used as scratch space.
  Tensor weight;
  Tensor gradient;
  std::span<const Tensor> state;
  /// Sums a tensor in place over all shards of the weight. Each must call it alike, the empty ones too.
  std::function<void(const Tensor&)> sum_over_shards;
  struct Place {
    /// Of its first element, among the weight's.
    int64_t first = 0;
    /// Among the shards.
    int index = 0;
    int count = 1;
  };
  Place place = {};
};

/// Optimizers that need temporary tensors work on about this many elements at a time.
constexpr int64_t optimizer_tile = int64_t{1} << 20;

/// A rule that updates each tensor by itself. The store owns its state.
struct Optimizer {
  enum class Kind { adamw, sgd, adamw_8bit, adafactor, muon };

  Kind kind = Kind::adamw;
  double weight_decay = 0;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double max_grad_norm = 1;
  /// The older way to ask for Adafactor, which overrides `kind` as it did in transformers.
  bool adafactor = false;
  /// LoRA+ (Hayou et al., 2024): by how much the rate of adapters' up matrices is larger, and the rate of an
  /// embedding's adapter when the schedule's is at its peak.
  std::optional<double> up_rate;
  double embedding_rate = 1e-6;
  double peak_rate = 0;

  void declare(OptionTable& table);

  [[nodiscard]] Kind algorithm() const { return adafactor ? Kind::adafactor : kind; }
  /// Whether the betas and epsilon have any effect.
  [[nodiscard]] bool uses_adamw() const { return algorithm() != Kind::sgd && algorithm() != Kind::adafactor; }
  /// The 8-bit state and Muon leave some weights to plain AdamW.
  [[nodiscard]] Kind algorithm_for(const WeightSpec& spec) const;
  /// The name of its algorithm, which a resume must not change.
  [[nodiscard]] std::string name() const;

  /// Whether its rule must see each member of this stack whole and by itself. A shard then holds whole members.
  [[nodiscard]] bool goes_by_member(const WeightSpec& spec) const;
  /// Each part has the states of a stack's members one after another.
  [[nodiscard]] std::vector<StatePart> state_of(const WeightSpec& spec) const;
  /// Shards of this weight start at multiples of this many elements, so that each part of the state divides with them.
  [[nodiscard]] int64_t granule(const WeightSpec& spec) const;

  /// Whether a weight can be kept as its experts' parts, each on one rank. An adapter or a bias cannot be under a rule
  /// that sees more than one element at a time.
  [[nodiscard]] bool divides_by_expert(const WeightSpec& spec) const;

  /// The factor that brings gradients of this norm down to `max_grad_norm`.
  [[nodiscard]] double clipping(double norm) const;

  /// How the weights are sharded has no bearing on the result, nor which of them come together.
  void apply(const Kernels& kernels, std::span<const Shard> shards, const Update& update) const;
};

}  // namespace burnish
