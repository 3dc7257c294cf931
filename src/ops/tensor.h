#pragma once

#include <ATen/ATen.h>

// Shapes live in names. The legend for the whole repository:
//
//   T  tokens of a micro-batch      D  model width        H  query heads      V  vocabulary
//   N  scored positions             F  feed-forward       G  key-value heads  R  adapter rank
//   L  key rows, cached or not      I  a layer's inputs   K  head width       J  half of it
//   S  sequences                    O  a layer's outputs  E  experts          C  experts that a token chooses
//   M  tokens of one expert         P  pairs              X  kinds of score

namespace burnish {

using at::Tensor;
using DType = at::ScalarType;

}  // namespace burnish
