#pragma once

#include "ops/matrix.h"

namespace burnish {

/// The tensors of one weight that a block computes with. The gradient is defined only for a backward pass.
struct Loan {
  Matrix value;
  Tensor gradient;
};

/// How a stored weight reaches a block. This one keeps every weight where it is used, and lends the stored tensors
/// themselves. Sharding, offload and the like differ only in these two functions.
class Placement {
 public:
  virtual ~Placement() = default;

  [[nodiscard]] virtual Loan lend(const Loan& stored) { return stored; }

  /// Afterwards, `stored.gradient` must hold whatever was added to `lent.gradient`.
  virtual void take_back([[maybe_unused]] const Loan& stored, [[maybe_unused]] const Loan& lent) {}
};

}  // namespace burnish
