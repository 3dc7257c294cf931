#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <c10/util/accumulate.h>

#include "ops/kernels/matrix.h"

namespace burnish {

/// A layer's linear matrix is read only by products, so the store may quantise it. A transposed one is inputs by
/// outputs. With three dimensions, it is a stack of such matrices, one for each of a layer's experts.
enum class WeightUse { other, linear, transposed_linear };

/// What an optimizer may treat apart. A table is an embedding, a head, or some of their rows.
enum class WeightRole { other, table, adapter_up, adapter_of_embedding };

/// Consecutive experts of a layer.
struct ExpertRange {
  /// Those that one of some ranks holds.
  static ExpertRange of(int rank, int ranks, int64_t experts) {
    return {experts * rank / ranks, experts * (rank + 1) / ranks - experts * rank / ranks};
  }
  /// How many the fullest of those ranks holds.
  static int64_t most(int ranks, int64_t experts) { return of(ranks - 1, ranks, experts).count; }

  int64_t first = 0;
  int64_t count = 0;
};

/// One logical tensor of a model, whatever its placement.
struct WeightSpec {
  std::string name;
  std::vector<int64_t> shape;
  bool trained = false;
  WeightUse use = WeightUse::other;
  /// As in transformers, weight decay leaves out biases and norms.
  bool decays = shape.size() > 1;
  /// A tensor that is kept and saved in fp32, whatever the job's type.
  bool is_exact = false;
  /// Of a stack whose files have each matrix as a tensor of its own: their names, in the order that they lie in it.
  /// Each is quantised and optimised by itself, as it would be in a model that had no stacks.
  std::vector<std::string> members;
  WeightRole role = WeightRole::other;
  /// Of a stack, its bias or its adapter: how many experts have equal parts of it. Those lie one after another, except
  /// in PEFT's up matrix, whose columns they have by turns. Under expert parallelism, a lease gives only the parts of
  /// the rank's own experts.
  int64_t experts = 0;
  bool has_experts_last = false;

  [[nodiscard]] int64_t size() const { return c10::multiply_integers(shape); }
  /// That of the parts of so many experts. With the experts last, they have an axis of their own.
  [[nodiscard]] std::vector<int64_t> shape_for(int64_t count) const;
  [[nodiscard]] WeightSpec member(size_t index) const {
    return {members[index], {size() / std::ssize(members) / shape.back(), shape.back()}, trained, use, decays};
  }
};

/// A handle to a weight. Blocks and graphs hold handles, never tensors: a handle has a value only while the weight
/// store leases one to it, so ending the lease really frees the memory. Copies are the same handle.
class Weight {
 public:
  /// No weight, as for a layer without a bias.
  Weight() = default;
  explicit Weight(WeightSpec spec);

  /// A handle to a part of a stack, which has a value and a gradient while the stack does.
  [[nodiscard]] Weight slice(const ExpertSlice& slice) const;

  /// For the builder of a model. See WeightSpec::experts.
  void divide_among(int64_t experts, bool are_last = false) const;

  explicit operator bool() const { return slot_ != nullptr; }
  bool operator==(const Weight&) const = default;

  [[nodiscard]] const WeightSpec& spec() const { return slot_->spec; }
  [[nodiscard]] bool trained() const { return slot_ && slot_->spec.trained; }

  /// The leased value, which may be narrower than the arithmetic; undefined for no weight.
  /// Do not keep it past the op that asked for it.
  [[nodiscard]] Tensor value() const { return matrix().dense(); }
  /// The same as it is stored, for products.
  [[nodiscard]] Matrix matrix() const;
  [[nodiscard]] bool holds_adapter() const { return (slot_->stack ? slot_->stack : slot_)->value.holds_adapter; }
  /// The fp32 tensor to which backward passes add; undefined when the weight is not trained.
  [[nodiscard]] Tensor gradient() const;

  /// For the store, at the start and the end of a lease. Returns what it had.
  std::pair<Matrix, Tensor> bind(Matrix value, Tensor gradient) const;
  void unbind() const { bind({}, {}); }

 private:
  struct Slot {
    WeightSpec spec;
    Matrix value;
    Tensor gradient;
    /// Of a slice.
    std::shared_ptr<Slot> stack;
    ExpertSlice slice;
  };
  std::shared_ptr<Slot> slot_;
};

/// PEFT's trainable tokens: rows that stand in for those of some tokens in a frozen embedding or head.
struct TokenRows {
  /// Tokens in a row, which have rows in a row. Ops go run by run, and so need no list of ids on the device.
  struct Run {
    int64_t token = 0;
    int64_t row = 0;
    int64_t count = 0;
  };

  TokenRows() = default;
  /// `rows` has one for each of the tokens, in their order.
  TokenRows(Weight rows, const std::vector<int64_t>& tokens) : weight(std::move(rows)) {
    for (int64_t row = 0; row < std::ssize(tokens); ++row) {
      if (runs.empty() || runs.back().token + runs.back().count != tokens[row]) runs.push_back({tokens[row], row});
      ++runs.back().count;
    }
  }

  explicit operator bool() const { return !runs.empty(); }

  Weight weight;
  std::vector<Run> runs;
};

}  // namespace burnish
