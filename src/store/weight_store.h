#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ops/weight.h"
#include "store/optimizer.h"
#include "store/placement.h"
#include "store/weight_source.h"

namespace burnish {

enum class Purpose { forward, backward };

/// While it lives, its weights' handles have values.
class Lease {
 public:
  explicit Lease(Placement& placement) : placement_(placement) {}
  Lease(Lease&&) = default;
  ~Lease();

  void add(const Weight& weight, const Loan& stored);

 private:
  struct Item {
    Weight weight;
    Loan stored;
    Loan lent;
  };

  Placement& placement_;
  std::vector<Item> items_;
};

/// Owns every weight, with its gradient and optimizer state, and is the only code that places one.
class WeightStore {
 public:
  WeightStore(const Kernels& kernels, DType dtype, Optimizer optimizer, std::unique_ptr<Placement> placement);

  /// Takes on a weight with its value in a checkpoint, or with a new one.
  void load(const Weight& weight, const WeightSource& source, const Quantization& quantization);
  void create(const Weight& weight, const Tensor& value);

  [[nodiscard]] Lease lease(std::span<const Weight> weights, Purpose purpose);

  /// The norm of all gradients together.
  [[nodiscard]] double gradient_norm() const;
  /// Updates the trained weights, and clears their gradients.
  void update(const Update& update);
  void clear_gradients();

  /// The trained weights, by their logical names and in the store's dtype.
  [[nodiscard]] std::vector<TensorToSave> trained_weights() const;
  /// What else a resume needs: "STATE/NAME" for the optimizer's tensors and, in 16 bits, "master/NAME".
  [[nodiscard]] std::vector<TensorToSave> training_state() const;
  /// The inverse of those two.
  void restore(const TensorFiles& weights, const TensorFiles& state);

  [[nodiscard]] const Optimizer& optimizer() const { return optimizer_; }
  /// The bytes that it will hold once training is under way.
  [[nodiscard]] int64_t bytes() const;

 private:
  struct Entry {
    Weight weight;
    /// One of these two is set.
    Tensor value;
    std::optional<PackedWeight> packed;
    /// The fp32 value of a trained weight, which small updates do not vanish in. In fp32 it is `value` itself.
    Tensor master;
    /// These two are made on first use, so that a job's peak is no higher than it must be.
    Tensor gradient;
    std::vector<Tensor> state;
  };

  void add(Entry entry);
  static const Tensor& gradient_of(Entry& entry);

  const Kernels& kernels_;
  DType dtype_;
  Optimizer optimizer_;
  std::unique_ptr<Placement> placement_;
  std::map<std::string, Entry> entries_;
};

}  // namespace burnish
