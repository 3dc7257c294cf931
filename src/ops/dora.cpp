#include "ops/dora.h"

#include <limits>
#include <utility>

#include "ops/pointwise.h"

namespace burnish {

bool is_decomposed(const Linear& linear) {
  return linear.adapter && linear.adapter->magnitude && !linear.weight.holds_adapter();
}

Tensor project_decomposed(const Pass& pass, const Linear& linear, const Tensor& x_TI) {
  Linear direction = linear;
  direction.bias = {};
  const Weight magnitude = std::exchange(direction.adapter->magnitude, {});
  const Tensor kept_TI = drop(pass, std::exchange(direction.adapter->dropout, {}), x_TI);
  const Tensor norms_O = row_norms(pass.kernels, direction, x_TI.scalar_type());
  Tensor y_TO = project(pass, direction, kept_TI) * gains_to(value_of(magnitude), norms_O);
  if (!kept_TI.is_same(x_TI)) {
    direction.adapter.reset();
    y_TO = y_TO + project(pass, direction, x_TI - kept_TI);
  }
  return (linear.bias ? y_TO + value_of(linear.bias) : y_TO).to(x_TI.dtype());
}

Tensor gains_to(const Tensor& magnitude_O, const Tensor& norms_O) {
  return magnitude_O / norms_O.clamp_min(std::numeric_limits<float>::min());
}

}  // namespace burnish
