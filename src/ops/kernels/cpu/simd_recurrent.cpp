#include "ops/kernels/cpu/simd_recurrent.h"

#include <algorithm>

#include "ops/kernels/cpu/simd_targets.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/cpu/simd_recurrent.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "ops/kernels/cpu/simd_math-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace burnish::simd::HWY_NAMESPACE {
namespace {

/// One vector of a row, which is cut short at the row's end.
template <bool is_whole>
struct Place {
  int64_t at;
  int64_t left;

  [[nodiscard]] HWY_INLINE Vector load(const float* row) const {
    return is_whole ? hn::LoadU(floats, row + at) : hn::LoadN(floats, row + at, left);
  }
  HWY_INLINE void store(Vector x, float* row) const {
    is_whole ? hn::StoreU(x, floats, row + at) : hn::StoreN(x, floats, row + at, left);
  }
};

template <class Work>
HWY_INLINE void for_places(int64_t begin, int64_t end, const Work& work) {
  for (; begin + lanes <= end; begin += lanes) work(Place<true>{begin, lanes});
  if (begin < end) work(Place<false>{begin, end - begin});
}

HWY_INLINE Vector logistic(Vector x) {
  const Vector small = decay(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(x < all(0), small, all(1)) / (all(1) + small);
}

HWY_INLINE Vector weighted_sum(const ConvolutionRow& row, const auto& place) {
  Vector sum = row.bias != nullptr ? place.load(row.bias) : all(0);
  for (int64_t tap = 0; tap < row.count; ++tap) {
    if (row.x[tap] != nullptr) sum = hn::MulAdd(place.load(row.x[tap]), place.load(row.taps + tap * row.stride), sum);
  }
  return sum;
}

void convolve(float* y, const ConvolutionRow& given) {
  // A copy stays in registers, whatever is stored.
  const ConvolutionRow row = given;
  for_places(0, row.channels, [&](const auto& place) HWY_ATTR {
    const Vector sum = weighted_sum(row, place);
    place.store(row.then_silu ? sum * logistic(sum) : sum, y);
  });
}

void convolve_backward(const ConvolutionSums& given_sums, const float* grad, const ConvolutionRow& given) {
  const ConvolutionRow row = given;
  const ConvolutionSums sums = given_sums;
  for_places(0, row.channels, [&](const auto& place) HWY_ATTR {
    Vector slope = place.load(grad);
    if (row.then_silu) {
      const Vector sum = weighted_sum(row, place);
      const Vector share = logistic(sum);
      slope *= share * hn::MulAdd(sum, all(1) - share, all(1));
    }
    const auto add = [&](float* to, Vector factor)
                         HWY_ATTR { place.store(hn::MulAdd(slope, factor, place.load(to)), to); };
    if (sums.bias != nullptr) add(sums.bias, all(1));
    for (int64_t tap = 0; tap < row.count; ++tap) {
      if (row.x[tap] == nullptr) continue;
      add(sums.x[tap], place.load(row.taps + tap * row.stride));
      add(sums.taps + tap * row.stride, place.load(row.x[tap]));
    }
  });
}

/// Calls `work` with several neighbouring places at once, whose sums hide each other's latency.
template <class Work>
HWY_INLINE void for_bands(int64_t n, const Work& work) {
  int64_t at = 0;
  for (; at + 4 * lanes <= n; at += 4 * lanes) {
    work(std::array<Place<true>, 4>{
        {{at, lanes}, {at + lanes, lanes}, {at + 2 * lanes, lanes}, {at + 3 * lanes, lanes}}});
  }
  for_places(at, n, [&](const auto& place) HWY_ATTR { work(std::array{place}); });
}

void delta_step(const DeltaStep& given) {
  const DeltaStep step = given;
  for_bands(step.value_width, [&]<class One, size_t count>(const std::array<One, count>& places) HWY_ATTR {
    Vector updates[count];
    Vector outs[count];
    for (size_t i = 0; i < count; ++i) updates[i] = outs[i] = all(0);
    for (int64_t key = 0; key < step.key_width; ++key) {
      const float* const row = step.before + key * step.value_width;
      for (size_t i = 0; i < count; ++i) updates[i] = hn::MulAdd(all(step.k[key]), places[i].load(row), updates[i]);
    }
    for (size_t i = 0; i < count; ++i)
      updates[i] = hn::NegMulAdd(updates[i], all(step.kept), places[i].load(step.v)) * all(step.beta);
    for (int64_t key = 0; key < step.key_width; ++key) {
      for (size_t i = 0; i < count; ++i) {
        const Vector kept = places[i].load(step.before + key * step.value_width) * all(step.kept);
        const Vector state = hn::MulAdd(all(step.k[key]), updates[i], kept);
        places[i].store(state, step.after + key * step.value_width);
        outs[i] = hn::MulAdd(all(step.q[key]), state, outs[i]);
      }
    }
    for (size_t i = 0; i < count; ++i) places[i].store(outs[i], step.out);
  });
}

void combine(float* y, float a, const float* x, float b, const float* z, int64_t n) {
  for_places(0, n, [&](const auto& place) HWY_ATTR {
    place.store(hn::MulAdd(all(a), place.load(x), all(b) * place.load(z)), y);
  });
}

void subtract_rows(float* y, const float* weights, int64_t weight_stride, const float* rows, int64_t count, int64_t n) {
  for_bands(n, [&]<class One, size_t width>(const std::array<One, width>& places) HWY_ATTR {
    Vector sums[width];
    for (size_t i = 0; i < width; ++i) sums[i] = places[i].load(y);
    for (int64_t row = 0; row < count; ++row) {
      const Vector weight = all(weights[row * weight_stride]);
      for (size_t i = 0; i < width; ++i) sums[i] = hn::NegMulAdd(weight, places[i].load(rows + row * n), sums[i]);
    }
    for (size_t i = 0; i < width; ++i) places[i].store(sums[i], y);
  });
}

}  // namespace

const Recurrent* recurrent_table() {
  static constexpr Recurrent table{convolve, convolve_backward, delta_step, combine, subtract_rows};
  return &table;
}

}  // namespace burnish::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::simd {

HWY_EXPORT(recurrent_table);

const Recurrent& recurrent() { return *HWY_DYNAMIC_DISPATCH(recurrent_table)(); }

}  // namespace burnish::simd
#endif
