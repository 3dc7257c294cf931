#pragma once

#include <memory>
#include <utility>
#include <vector>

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
  /// Frequencies, each with its copy on the device. Copies of a memo share them, since a CUDA graph can upload nothing.
  std::shared_ptr<std::vector<std::pair<Tensor, Tensor>>> uploaded_ =
      std::make_shared<std::vector<std::pair<Tensor, Tensor>>>();
};

}  // namespace burnish
