#include "store/moment_codec.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/transfers.h"
#include "store/quantization.h"

namespace burnish {
namespace {

/// Stands in for the scale of a block of zeros, and its reciprocal is still finite.
constexpr float smallest_divisor = 1e-38F;

Tensor in_blocks(const Tensor& x) {
  constexpr int64_t block = MomentCodec::block;
  const int64_t missing = (block - x.numel() % block) % block;
  return (missing == 0 ? x : at::constant_pad_nd(x, {0, missing})).view({-1, block});
}

}  // namespace

MomentCodec::MomentCodec(bool with_sign)
    : levels_(dynamic_levels(with_sign)),
      bounds_(at::cat({(levels_.slice(0, 0, -1) + levels_.slice(0, 1)) / 2, at::tensor({INFINITY})})),
      lowest_codes_(1 << 16) {
  const std::span bounds(bounds_.const_data_ptr<float>(), bounds_.numel());
  for (uint32_t upper = 0; upper < lowest_codes_.size(); ++upper) {
    const float lowest = std::min(std::bit_cast<float>(upper << 16), std::bit_cast<float>(upper << 16 | 0xffff));
    lowest_codes_[upper] = std::ranges::lower_bound(bounds, lowest) - bounds.begin();
  }
}

Tensor MomentCodec::expand(const Tensor& codes, const Tensor& scales) const {
  const Tensor units = upload(levels_, codes.device()).index_select(0, codes.to(at::kInt));
  return in_blocks(units).mul_(scales.unsqueeze(1)).flatten().narrow(0, 0, codes.numel());
}

void MomentCodec::quantize(const Tensor& values, const Tensor& codes, const Tensor& scales) const {
  const Tensor blocks = in_blocks(values);
  scales.copy_(blocks.abs().amax(1));
  const Tensor units = (blocks * scales.clamp_min(smallest_divisor).reciprocal().unsqueeze(1)).flatten();
  codes.copy_(at::bucketize(units.narrow(0, 0, codes.numel()), upload(bounds_, codes.device()), /*out_int32=*/true));
}

void MomentCodec::expand_block(const uint8_t* codes, float scale, std::span<float> values) const {
  const auto* levels = levels_.const_data_ptr<float>();
  for (size_t i = 0; i < values.size(); ++i) values[i] = levels[codes[i]] * scale;
}

float MomentCodec::quantize_block(std::span<const float> values, uint8_t* codes) const {
  // Magnitudes are ordered as their bits are. That maximum vectorises, and it does not hide a NaN.
  int32_t largest = 0;
  for (const float value : values) largest = std::max(largest, std::bit_cast<int32_t>(std::abs(value)));
  const auto scale = std::bit_cast<float>(largest);

  const float factor = 1 / std::max(scale, smallest_divisor);
  const auto* bounds = bounds_.const_data_ptr<float>();
  const uint8_t* lowest_codes = lowest_codes_.data();
  for (size_t i = 0; i < values.size(); ++i) {
    const float unit = values[i] * factor;
    const uint8_t lowest = lowest_codes[std::bit_cast<uint32_t>(unit) >> 16];
    codes[i] = lowest + (unit > bounds[lowest] ? 1 : 0);
  }
  return scale;
}

}  // namespace burnish
