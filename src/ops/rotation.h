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

/// How fast each pair of channels turns, and a factor on both.
struct Rope {
  Tensor frequencies_J;
  double amplitude = 1;
  /// The positions that the model was first trained on.
  int64_t original_context = 0;
  /// LongRoPE (Ding et al., 2024) turns all tokens of a sequence by these, once it is longer than that.
  Tensor long_frequencies_J;
  /// Llama 4's attention temperature, for queries alone: their factor is 1 + growth * log(1 + n) after n such contexts.
  double query_growth = 0;
};

/// Works out each rotation once for all the layers of a pass that ask for it.
class RotationMemo {
 public:
  /// See Layout for the first two.
  [[nodiscard]] Rotation at(const Tensor& positions_T, const Tensor& is_long_T, const Rope& rope, bool for_queries);

 private:
  struct Known {
    /// Stands for its Rope.
    Tensor frequencies_J;
    double growth = 0;
    Rotation rotation;
  };

  [[nodiscard]] Tensor on_device(const Tensor& frequencies_J, at::Device device);

  Tensor positions_T_;
  std::vector<Known> known_;
  /// Frequencies, each with its copy on the device. Copies of a memo share them, since a CUDA graph can upload nothing.
  std::shared_ptr<std::vector<std::pair<Tensor, Tensor>>> uploaded_ =
      std::make_shared<std::vector<std::pair<Tensor, Tensor>>>();
};

}  // namespace burnish
