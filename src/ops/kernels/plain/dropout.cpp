#include "ops/kernels/plain/dropout.h"

#include "ops/kernels/dropout_hash.h"

namespace burnish::plain {
namespace {

Tensor low_bits(const Tensor& x) { return x.bitwise_and(int64_t{0xffffffff}); }

Tensor fold(const Tensor& x, int64_t shift) { return x.bitwise_xor(x.bitwise_right_shift(shift)); }

Tensor mix(Tensor x) {
  x = low_bits(fold(x, 16) * int64_t{dropout_hash::first_factor});
  x = low_bits(fold(x, 15) * int64_t{dropout_hash::second_factor});
  return fold(x, 15);
}

}  // namespace

Tensor draws(const Tensor& token_keys, const Tensor& heads, const Tensor& columns, uint32_t site) {
  const Tensor row_keys = mix(token_keys.bitwise_xor(low_bits(heads + int64_t{site})));
  return mix(row_keys.bitwise_xor(low_bits(columns * int64_t{dropout_hash::stride})));
}

Tensor dropout_factors(const Tensor& token_keys, const Tensor& heads, const Tensor& columns, Dropout dropout) {
  const Tensor kept =
      draws(token_keys, heads, columns, dropout.site).ge(int64_t{dropout_hash::threshold(dropout.rate)});
  return kept.to(at::kFloat) * (1 / (1 - dropout.rate));
}

}  // namespace burnish::plain
