// The vector type of the inner loops, and the formulas that several of them share.

// Highway includes this once for each instruction set, so the guard toggles with it.
#if defined(BURNISH_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BURNISH_SIMD_MATH_INL_H
#undef BURNISH_SIMD_MATH_INL_H
#else
#define BURNISH_SIMD_MATH_INL_H
#endif

#include <cstdint>
#include <numbers>

#include <hwy/highway.h>

#include "ops/kernels/dropout_hash.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr Floats floats;
constexpr hn::RebindToSigned<Floats> integers;
constexpr hn::RebindToUnsigned<Floats> words;
using Words = hn::Vec<decltype(words)>;
constexpr int64_t lanes = hn::MaxLanes(floats);

template <class Number>
HWY_INLINE Vector all(Number x) {
  return hn::Set(floats, static_cast<float>(x));
}

/// exp(x) for x up to about 0, within two units in the last place. Tiny results become zero, since denormals would slow
/// the products that read them, and NaN stays NaN, so that a broken step is noticed. That range needs half the
/// instructions of a general exponential.
HWY_INLINE Vector decay(Vector x) {
  // exp(x) = 2^n exp(r). Adding this rounds n, and leaves the exponent of 2^n in the lowest bits.
  const Vector rounder = all(0x1.8p23 + 127);
  const Vector biased = hn::MulAdd(x, all(std::numbers::log2e), rounder);
  const Vector n = biased - rounder;
  // So short that its product with n is exact.
  constexpr double rough_ln2 = 0x1.63p-1;
  const Vector r = hn::NegMulAdd(n, all(std::numbers::ln2 - rough_ln2), hn::NegMulAdd(n, all(rough_ln2), x));
  Vector series = all(1.0 / 5040);
  HWY_UNROLL(7)
  for (const double factorial : {720, 120, 24, 6, 2, 1, 1}) series = hn::MulAdd(series, r, all(1 / factorial));
  const Vector power = hn::BitCast(floats, hn::ShiftLeft<23>(hn::BitCast(words, biased)));
  return hn::IfThenZeroElse(x < all(-60), series * power);
}

/// cap * tanh(x / cap). NaN stays NaN.
HWY_INLINE Vector softly_capped(Vector x, float cap) {
  const Vector z = x * all(1 / cap);
  const Vector small = decay(hn::Abs(z) * all(-2));
  const Vector far = hn::CopySign((all(1) - small) / (all(1) + small), z);
  // Most scores are far below the cap, where that difference would lose their low digits.
  Vector series = all(62.0 / 2835);
  for (const double term : {-17.0 / 315, 2.0 / 15, -1.0 / 3, 1.0}) series = hn::MulAdd(series, z * z, all(term));
  return hn::IfThenElse(hn::Abs(z) < all(0.25), x * series, far * all(cap));
}

/// Whether dropout zeroes these columns of the rows that have these keys, as in dropout_hash.h.
HWY_INLINE hn::Mask<Floats> dropped(Words row_keys, Words columns, uint32_t threshold) {
  Words draw = row_keys ^ (columns * hn::Set(words, dropout_hash::stride));
  draw = (draw ^ hn::ShiftRight<16>(draw)) * hn::Set(words, dropout_hash::first_factor);
  draw = (draw ^ hn::ShiftRight<15>(draw)) * hn::Set(words, dropout_hash::second_factor);
  draw = draw ^ hn::ShiftRight<15>(draw);
  return hn::RebindMask(floats, draw < hn::Set(words, threshold));
}

}  // namespace burnish::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
