#pragma once

#include <cstdint>

/// Dropout masks are a hash of (token key, site, column), so that every kernel on every layout draws the same mask and
/// none has to be stored. An element is kept when `mix(row_key ^ column * stride) >= threshold(rate)`.
namespace burnish::dropout_hash {

// All three are below 2^31, so that the plain kernels can multiply by them in int64.
constexpr uint32_t first_factor = 0x21f0aaad;
constexpr uint32_t second_factor = 0x735a2d97;
constexpr uint32_t stride = 0x61c88647;

constexpr uint32_t mix(uint32_t x) {
  x = (x ^ (x >> 16)) * first_factor;
  x = (x ^ (x >> 15)) * second_factor;
  return x ^ (x >> 15);
}

/// `head` tells apart the rows of one token's attention weights.
constexpr uint32_t row_key(uint32_t token_key, uint32_t site, uint32_t head = 0) {
  return mix(token_key ^ (site + head));
}

constexpr uint32_t threshold(double rate) { return static_cast<uint32_t>(rate * 0x1p32); }

}  // namespace burnish::dropout_hash
