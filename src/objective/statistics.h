#pragma once

#include <utility>

#include "ops/tensor.h"

// Small terms that several objectives share.

namespace burnish {

inline double average(const Tensor& x) { return x.mean(at::kDouble).item<double>(); }

inline double ratio_of_sums(const Tensor& x, const Tensor& y) { return (x.sum() / y.sum()).item<double>(); }

/// The first and the second of each pair of examples.
inline std::pair<Tensor, Tensor> unpair(const Tensor& x_S) { return {x_S.slice(0, 0, {}, 2), x_S.slice(0, 1, {}, 2)}; }

}  // namespace burnish
