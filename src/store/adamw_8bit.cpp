#include "store/adamw_8bit.h"

#include <algorithm>
#include <array>
#include <string_view>

#include <ATen/Parallel.h>

#include "ops/kernels/cpu/support.h"
#include "store/moment_codec.h"

namespace burnish::adamw_8bit {
namespace {

constexpr int64_t block = MomentCodec::block;
constexpr int64_t smallest_quantized = 4096;

/// One moment of a shard.
struct Moment {
  const MomentCodec& codec;
  Tensor codes;
  Tensor scales;
};

/// transformers' Trainer exempts every nn.Embedding, whose rows get gradients too unequal to share a scale.
bool is_embedding(std::string_view name) {
  return name.ends_with("embed_tokens.weight") || name.ends_with("wte.weight") || name.ends_with("wpe.weight");
}

void apply_plain(const Kernels& kernels, const Shard& shard, const Moment& mean, const Moment& variance,
                 const AdamWStep& step) {
  static_assert(optimizer_tile % block == 0);
  for (int64_t first = 0; first < shard.weight.numel(); first += optimizer_tile) {
    const auto part = [&](const Tensor& x, int64_t covers = 1) {
      return x.slice(0, first / covers, (first + optimizer_tile) / covers);
    };
    const Tensor m = mean.codec.expand(part(mean.codes), part(mean.scales, block));
    const Tensor v = variance.codec.expand(part(variance.codes), part(variance.scales, block));
    kernels.adamw(part(shard.weight), part(shard.gradient), m, v, step);
    mean.codec.quantize(m, part(mean.codes), part(mean.scales, block));
    variance.codec.quantize(v, part(variance.codes), part(variance.scales, block));
  }
}

void apply_fused(const Shard& shard, const Moment& mean, const Moment& variance, const AdamWStep& step) {
  const int64_t count = shard.weight.numel();
  float* const weight = cpu::floats(shard.weight);
  const float* const gradient = cpu::floats(shard.gradient);
  const std::array codes = {mean.codes.data_ptr<uint8_t>(), variance.codes.data_ptr<uint8_t>()};
  const std::array scales = {cpu::floats(mean.scales), cpu::floats(variance.scales)};

  at::parallel_for(0, cpu::ceil_div(count, block), 32, [&](int64_t begin, int64_t end) {
    std::array<std::array<float, block>, 2> room{};
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first = i * block;
      const int64_t size = std::min(block, count - first);
      const auto m = std::span(room[0]).first(size);
      const auto v = std::span(room[1]).first(size);
      mean.codec.expand_block(codes[0] + first, scales[0][i], m);
      variance.codec.expand_block(codes[1] + first, scales[1][i], v);
      simd::rows().adamw(weight + first, gradient + first, m.data(), v.data(), size, step);
      scales[0][i] = mean.codec.quantize_block(m, codes[0] + first);
      scales[1][i] = variance.codec.quantize_block(v, codes[1] + first);
    }
  });
}

}  // namespace

bool applies_to(const WeightSpec& spec) {
  return c10::multiply_integers(spec.shape) >= smallest_quantized && !is_embedding(spec.name);
}

std::vector<StatePart> state_of(const WeightSpec& spec) {
  const int64_t blocks = cpu::ceil_div(c10::multiply_integers(spec.shape), block);
  return {{"exp_avg_codes", spec.shape, at::kByte},
          {"exp_avg_scales", {blocks}, at::kFloat, block},
          {"exp_avg_sq_codes", spec.shape, at::kByte},
          {"exp_avg_sq_scales", {blocks}, at::kFloat, block}};
}

void apply(const Kernels& kernels, const Shard& shard, const AdamWStep& step) {
  static const MomentCodec with_sign(true);
  static const MomentCodec without_sign(false);
  const Moment mean{with_sign, shard.state[0], shard.state[1]};
  const Moment variance{without_sign, shard.state[2], shard.state[3]};
  if (&kernels == &cpu_kernels()) {
    apply_fused(shard, mean, variance, step);
  } else {
    apply_plain(kernels, shard, mean, variance, step);
  }
}

}  // namespace burnish::adamw_8bit
