#pragma once

#include "ops/tensor.h"

namespace burnish {

/// The angles by which rotary position embedding (Su et al., 2021) turns each token.
struct Rotation {
  Tensor cos_TJ;
  Tensor sin_TJ;
};

/// Works out a rotation once for all the layers that ask for it in a row.
class RotationMemo {
 public:
  [[nodiscard]] Rotation at(const Tensor& positions_T, const Tensor& frequencies_J, double amplitude);

 private:
  Tensor positions_T_;
  Tensor frequencies_J_;
  double amplitude_ = 0;
  Rotation rotation_;
};

}  // namespace burnish
