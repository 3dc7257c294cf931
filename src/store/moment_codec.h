#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/tensor.h"

namespace burnish {

/// Keeps an optimizer's moment in the dynamic 8-bit type. Element i is levels[code i] * scales[i / block], so zeroed
/// storage holds zeros. A block's scale is its largest magnitude, and a code names the nearest level, the lower one at
/// a tie.
class MomentCodec {
 public:
  static constexpr int64_t block = 256;

  explicit MomentCodec(bool with_sign);

  /// On any device. The tensors are flat, and the last block may be short.
  [[nodiscard]] Tensor expand(const Tensor& codes, const Tensor& scales) const;
  void quantize(const Tensor& values, const Tensor& codes, const Tensor& scales) const;

  /// Their twins for one block in host memory, which give the same bits.
  void expand_block(const uint8_t* codes, float scale, std::span<float> values) const;
  /// Returns the scale.
  float quantize_block(std::span<const float> values, uint8_t* codes) const;

 private:
  Tensor levels_;
  /// The largest value that has each code.
  Tensor bounds_;
  /// By a float's upper 16 bits, the lowest code among the floats that share them. These span less than the gap between
  /// any two bounds, so one comparison then does the work of a search.
  std::vector<uint8_t> lowest_codes_;
};

}  // namespace burnish
