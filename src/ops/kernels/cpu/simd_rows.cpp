#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "ops/kernels/cpu/simd.h"

#define BURNISH_SIMD_BF16
#include "ops/kernels/cpu/simd_targets.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/cpu/simd_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/contrib/algo/find-inl.h>
#include <hwy/contrib/math/math-inl.h>
#include "ops/kernels/cpu/simd_math-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace burnish::simd::HWY_NAMESPACE {
namespace {

constexpr hn::Rebind<hwy::bfloat16_t, Floats> narrow;

/// One vector's worth of a row. Past the row's end, loads give zeros and stores do nothing.
template <bool whole>
struct Chunk {
  int64_t offset;
  int64_t count;

  HWY_INLINE Vector load(const float* row) const {
    return whole ? hn::LoadU(floats, row + offset) : hn::LoadN(floats, row + offset, count);
  }
  HWY_INLINE void store(float* row, Vector x) const {
    whole ? hn::StoreU(x, floats, row + offset) : hn::StoreN(x, floats, row + offset, count);
  }
  HWY_INLINE Vector load(const Bf16* row) const {
    const auto* const from = reinterpret_cast<const hwy::bfloat16_t*>(row + offset);
    return hn::PromoteTo(floats, whole ? hn::LoadU(narrow, from) : hn::LoadN(narrow, from, count));
  }
  HWY_INLINE void store(Bf16* row, Vector x) const {
    auto* const to = reinterpret_cast<hwy::bfloat16_t*>(row + offset);
    whole ? hn::StoreU(hn::DemoteTo(narrow, x), narrow, to) : hn::StoreN(hn::DemoteTo(narrow, x), narrow, to, count);
  }
  [[nodiscard]] HWY_INLINE Vector inside_or(Vector x, Vector outside) const {
    return whole ? x : hn::IfThenElse(hn::FirstN(floats, count), x, outside);
  }
};

template <class Body>
HWY_INLINE void for_chunks(int64_t n, const Body& body) {
  int64_t offset = 0;
  for (; offset + lanes <= n; offset += lanes) body(Chunk<true>{offset, lanes});
  if (offset < n) body(Chunk<false>{offset, n - offset});
}

template <class Summand>
HWY_INLINE float sum_chunks(int64_t n, const Summand& summand) {
  Vector sum = hn::Zero(floats);
  for_chunks(n, [&](auto at) HWY_ATTR { sum += at.inside_or(summand(at), hn::Zero(floats)); });
  return hn::ReduceSum(floats, sum);
}

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector small = decay(hn::Neg(hn::Abs(x)));
  return hn::IfNegativeThenElse(x, small, all(1)) / (all(1) + small);
}

/// Maps a row to unit mean square.
struct Standardizer {
  Vector mean;
  Vector factor;

  HWY_INLINE Standardizer(const float* x, int64_t n, NormSettings settings) {
    const auto count = static_cast<float>(n);
    mean = all(settings.centred ? sum_chunks(n, [&](auto at) HWY_ATTR { return at.load(x); }) / count : 0);
    const float squares = sum_chunks(n, [&](auto at) HWY_ATTR { return (at.load(x) - mean) * (at.load(x) - mean); });
    factor = all(1 / std::sqrt(squares / count + static_cast<float>(settings.epsilon)));
  }

  HWY_INLINE Vector operator()(Vector x) const { return (x - mean) * factor; }
};

void normalize(float* y, const float* x, const float* gain, const float* bias, int64_t n, NormSettings settings) {
  const Standardizer unit(x, n, settings);
  for_chunks(n, [&](auto at) HWY_ATTR {
    at.store(y, hn::MulAdd(unit(at.load(x)), at.load(gain), bias != nullptr ? at.load(bias) : all(0)));
  });
}

void normalize_backward(float* dx, float* gain_gradient, const float* grad, const float* x, const float* gain,
                        int64_t n, NormSettings settings) {
  const Standardizer unit(x, n, settings);
  const auto count = static_cast<float>(n);
  const auto pulled = [&](auto at) HWY_ATTR { return at.load(grad) * at.load(gain); };
  const Vector along = all(sum_chunks(n, [&](auto at) HWY_ATTR { return pulled(at) * unit(at.load(x)); }) / count);
  const Vector shift = all(settings.centred ? sum_chunks(n, pulled) / count : 0);
  for_chunks(n, [&](auto at) HWY_ATTR {
    const Vector y = unit(at.load(x));
    at.store(dx, hn::NegMulAdd(y, along, pulled(at) - shift) * unit.factor);
    if (gain_gradient != nullptr) at.store(gain_gradient, hn::MulAdd(at.load(grad), y, at.load(gain_gradient)));
  });
}

void rotate(float* y, const float* x, const float* cos, const float* sin, int64_t n) {
  for_chunks(n, [&](auto at) HWY_ATTR {
    const Vector low = at.load(x);
    const Vector high = at.load(x + n);
    at.store(y, hn::NegMulAdd(high, at.load(sin), low * at.load(cos)));
    at.store(y + n, hn::MulAdd(low, at.load(sin), high * at.load(cos)));
  });
}

HWY_INLINE Vector opening(Vector x, GateCurve curve) {
  return sigmoid(x * hn::MulAdd(x * all(curve.cubic), x, all(curve.linear)));
}

template <class Stored>
void glu(Stored* y, const float* gate, const float* up, int64_t n, GateCurve curve) {
  for_chunks(n, [&](auto at) HWY_ATTR { at.store(y, at.load(gate) * opening(at.load(gate), curve) * at.load(up)); });
}

template <class Stored>
void glu_backward(Stored* dgate, Stored* dup, const float* grad, const Stored* gate, const Stored* up, int64_t n,
                  GateCurve curve) {
  for_chunks(n, [&](auto at) HWY_ATTR {
    const Vector x = at.load(gate);
    const Vector open = opening(x, curve);
    const Vector activated = x * open;
    const Vector steepness = hn::MulAdd(x * all(3 * curve.cubic), x, all(curve.linear));
    at.store(dgate, at.load(grad) * at.load(up) * hn::MulAdd(activated * steepness, all(1) - open, open));
    at.store(dup, at.load(grad) * activated);
  });
}

template <class Stored>
void drop(Stored* y, const Stored* x, int64_t n, RowDropout dropout) {
  for_chunks(n, [&](auto at) HWY_ATTR {
    const auto columns = hn::Iota(words, static_cast<uint32_t>(at.offset));
    const auto zeroed = dropped(hn::Set(words, dropout.key), columns, dropout.threshold);
    at.store(y, hn::IfThenZeroElse(zeroed, at.load(x) * all(dropout.factor)));
  });
}

template <class Stored>
void copy_rounded(Stored* y, const float* x, int64_t n) {
  for_chunks(n, [&](auto at) HWY_ATTR { at.store(y, at.load(x)); });
}

template <class Stored>
constexpr FactorRows<Stored> factor_rows{copy_rounded<Stored>, glu<Stored>, glu_backward<Stored>, drop<Stored>};

void add(float* y, const float* a, const float* b, int64_t n) {
  for_chunks(n, [&](auto at) HWY_ATTR { at.store(y, at.load(a) + at.load(b)); });
}

void scale(float* x, int64_t n, float factor) {
  for_chunks(n, [&](auto at) HWY_ATTR { at.store(x, at.load(x) * all(factor)); });
}

float dot(const float* x, const float* y, int64_t n) {
  return sum_chunks(n, [&](auto at) HWY_ATTR { return at.load(x) * at.load(y); });
}

float maximum(const float* x, int64_t n) {
  Vector most = all(-std::numeric_limits<float>::infinity());
  for_chunks(n, [&](auto at) HWY_ATTR { most = hn::Max(most, at.inside_or(at.load(x), most)); });
  return hn::ReduceMax(floats, most);
}

float exponentiate(float* x, int64_t n, float scale, float shift) {
  return sum_chunks(n, [&](auto at) HWY_ATTR {
    const Vector weight = decay(hn::MulSub(at.load(x), all(scale), all(shift)));
    at.store(x, weight);
    return weight;
  });
}

/// One running fp32 sum over a whole vocabulary would drop its long tail of small terms.
constexpr int64_t stretch = 1024;

RowScore score(float* logits, int64_t n, int64_t target, const float* grad) {
  const float most = maximum(logits, n);
  const auto top_token = static_cast<int64_t>(hn::Find(floats, most, logits, n));
  const float target_logit = logits[target] - most;

  double sum = 0;
  double weighted_sum = 0;
  double logit_sum = 0;
  double square_sum = 0;
  for (int64_t done = 0; done < n; done += stretch) {
    Vector weighted = all(0);
    Vector plain = all(0);
    Vector squared = all(0);
    sum += sum_chunks(std::min(stretch, n - done), [&](auto at) HWY_ATTR {
      plain += at.load(logits + done);
      const Vector logit = at.load(logits + done) - all(most);
      const Vector weight = decay(logit);
      weighted += at.inside_or(weight * logit, all(0));
      squared += at.inside_or(weight * weight, all(0));
      at.store(logits + done, weight);
      return weight;
    });
    weighted_sum += hn::ReduceSum(floats, weighted);
    logit_sum += hn::ReduceSum(floats, plain);
    square_sum += hn::ReduceSum(floats, squared);
  }

  if (grad != nullptr) {
    scale(logits, n, static_cast<float>(-*grad / sum));
    logits[target] += *grad;
  }
  return {.log_prob = static_cast<float>(target_logit - std::log(sum)),
          .entropy = static_cast<float>(std::log(sum) - weighted_sum / sum),
          .top_token = top_token,
          .mean_logit = static_cast<float>(logit_sum / static_cast<double>(n)),
          .collision = static_cast<float>(std::log(square_sum / (sum * sum)))};
}

/// The sums of the terms that `summands` gives for each chunk of a vocabulary.
template <size_t count, class Summands>
HWY_INLINE std::array<double, count> sum_vocabulary(int64_t n, const Summands& summands) {
  std::array<double, count> totals{};
  for (int64_t done = 0; done < n; done += stretch) {
    Vector sums[count];
    std::fill_n(sums, count, all(0));
    for_chunks(std::min(stretch, n - done), [&](auto at) HWY_ATTR {
      at.offset += done;
      Vector terms[count];
      summands(at, terms);
      for (size_t i = 0; i < count; ++i) sums[i] += at.inside_or(terms[i], all(0));
    });
    for (size_t i = 0; i < count; ++i) totals[i] += hn::ReduceSum(floats, sums[i]);
  }
  return totals;
}

/// Maps a row's logits to log-probs. The greatest logit comes off first, so that the likeliest keep their digits.
struct LogSoftmax {
  Vector most;
  Vector log_sum;

  HWY_INLINE LogSoftmax(const float* logits, int64_t n) : most(all(maximum(logits, n))) {
    const auto weight = [&](auto at, Vector* terms) HWY_ATTR { terms[0] = decay(at.load(logits) - most); };
    log_sum = all(std::log(sum_vocabulary<1>(n, weight)[0]));
  }

  HWY_INLINE Vector operator()(Vector logit) const { return logit - most - log_sum; }
};

RowDivergence diverge(float* logits, float* teacher, int64_t n, double beta, const float* grad) {
  const LogSoftmax of_own(logits, n);
  const LogSoftmax of_taught(teacher, n);
  const bool mixes = beta > 0 && beta < 1;
  const Vector own_weight = all(mixes ? std::log1p(-beta) : 0);
  const Vector taught_weight = all(mixes ? std::log(beta) : 0);
  // Each side's divergence from a third distribution: the student, the teacher, or their mixture.
  const auto [own_part, taught_part, negentropy] = sum_vocabulary<3>(n, [&](auto at, Vector* terms) HWY_ATTR {
    const Vector own = of_own(at.load(logits));
    const Vector taught = of_taught(at.load(teacher));
    Vector third = beta == 0 ? own : taught;
    if (mixes) {
      const Vector a = own + own_weight;
      const Vector b = taught + taught_weight;
      third = hn::Max(a, b) + hn::Log1p(floats, decay(hn::Neg(hn::Abs(a - b))));
    }
    const Vector share = decay(own);
    const Vector taught_share = decay(taught);
    terms[0] = share * (own - third);
    terms[1] = taught_share * (taught - third);
    terms[2] = share * own;
    at.store(logits, share);
    at.store(teacher, beta == 0 ? share - taught_share : terms[0]);
  });
  const double weight = mixes ? 1 - beta : 1;
  if (grad != nullptr) {
    const Vector mean = all(own_part);
    const Vector factor = all(*grad * weight);
    for_chunks(n, [&](auto at)
                      HWY_ATTR { at.store(logits, hn::NegMulAdd(at.load(logits), mean, at.load(teacher)) * factor); });
  }
  return {static_cast<float>(weight * own_part + (mixes ? beta : 1) * taught_part), static_cast<float>(-negentropy)};
}

void adamw(float* weight, const float* gradient, float* mean, float* variance, int64_t n, const AdamWStep& step) {
  const Vector clip = all(step.gradient_scale);
  const Vector mean_rate = all(1 - step.beta1);
  const Vector variance_rate = all(1 - step.beta2);
  const Vector unbias = all(1 / std::sqrt(1 - std::pow(step.beta2, step.number)));
  const Vector epsilon = all(step.epsilon);
  const Vector shrink = all(1 - step.learning_rate * step.weight_decay);
  const Vector rate = all(step.learning_rate / (1 - std::pow(step.beta1, step.number)));
  for_chunks(n, [&](auto at) HWY_ATTR {
    const Vector clipped = at.load(gradient) * clip;
    const Vector m = hn::MulAdd(clipped - at.load(mean), mean_rate, at.load(mean));
    const Vector v = hn::MulAdd(hn::MulSub(clipped, clipped, at.load(variance)), variance_rate, at.load(variance));
    at.store(mean, m);
    at.store(variance, v);
    at.store(weight, hn::NegMulAdd(rate, m / hn::MulAdd(hn::Sqrt(v), unbias, epsilon), at.load(weight) * shrink));
  });
}

}  // namespace

const Rows* rows_table() {
  static constexpr Rows table{.normalize = normalize,
                              .normalize_backward = normalize_backward,
                              .rotate = rotate,
                              .exact = factor_rows<float>,
                              .rounded = factor_rows<Bf16>,
                              .add = add,
                              .scale = scale,
                              .dot = dot,
                              .maximum = maximum,
                              .exponentiate = exponentiate,
                              .score = score,
                              .diverge = diverge,
                              .adamw = adamw};
  return &table;
}

}  // namespace burnish::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::simd {

HWY_EXPORT(rows_table);

const Rows& rows() { return *HWY_DYNAMIC_DISPATCH(rows_table)(); }

}  // namespace burnish::simd
#endif
