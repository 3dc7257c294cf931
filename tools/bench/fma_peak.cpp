// Prints how many GFLOP/s all cores reach on nothing but multiply-adds, in bf16 if they have that, and how many GB/s on
// nothing but reads: the limits that benchmarks are held to.

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <vector>

#include <fmt/format.h>

#include "core/parallel.h"

#define BURNISH_SIMD_BF16
#include "ops/kernels/cpu/simd_targets.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fma_peak.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/nanobenchmark.h>
#include "ops/kernels/cpu/simd_pairs-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace burnish::HWY_NAMESPACE {

/// Returns the number of operations done.
double spin(bool in_bf16) {
  namespace hn = hwy::HWY_NAMESPACE;
  // Enough independent chains to hide the latency, and few enough for sixteen registers.
  constexpr int chains = HWY_NATIVE_DOT_BF16 ? 16 : 12;
  constexpr int rounds = 100'000'000;
  const hn::ScalableTag<float> floats;
  const auto half = hn::Set(floats, 0.5F * static_cast<float>(hwy::Unpredictable1()));
  hn::Vec<decltype(floats)> sums[chains];
  for (int i = 0; i < chains; ++i) sums[i] = hn::Set(floats, static_cast<float>(i));
  for (int round = 0; round < rounds; ++round) {
    HWY_UNROLL(16)
    for (auto& sum : sums)
      sum = in_bf16 ? simd::HWY_NAMESPACE::add_pair_products(half, half, sum) : hn::MulAdd(sum, half, half);
  }
  for (const auto& sum : sums) hwy::PreventElision(hn::ReduceSum(floats, sum));
  return (in_bf16 ? 4.0 : 2.0) * chains * rounds * static_cast<double>(hn::Lanes(floats));
}

bool has_bf16() { return HWY_NATIVE_DOT_BF16 != 0; }

/// Returns the number of bytes read.
double sweep(const std::vector<float>& values) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<float> floats;
  auto bits = hn::Zero(floats);
  for (size_t i = 0; i < values.size(); i += hn::Lanes(floats)) bits = hn::Or(bits, hn::LoadU(floats, &values[i]));
  hwy::PreventElision(hn::ReduceSum(floats, bits));
  return static_cast<double>(values.size() * sizeof(float));
}

}  // namespace burnish::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish {

HWY_EXPORT(spin);
HWY_EXPORT(sweep);
HWY_EXPORT(has_bf16);

/// The best of three, in billions of what `work(core)` counts.
template <class Work>
double rate_of(const Work& work) {
  double best = 0;
  for (int attempt = 0; attempt < 3; ++attempt) {
    std::vector<double> counts(usable_cores());
    const auto start = std::chrono::steady_clock::now();
    parallel_for_each(std::ssize(counts), [&](int64_t core) { counts[core] = work(core); });
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    best = std::max(best, counts[0] * static_cast<double>(counts.size()) / elapsed.count() / 1e9);
  }
  return best;
}

void print_peaks() {
  // Together about 2 GiB, which no cache holds, in whole vectors.
  const std::vector parts(usable_cores(), std::vector<float>((size_t{1} << 25) / usable_cores() * 16, 1));
  const bool in_bf16 = HWY_DYNAMIC_DISPATCH(has_bf16)() && std::getenv("BURNISH_NO_BF16") == nullptr;
  fmt::print("{{\"in_bf16\": {}, \"gflops\": {:.1f}, \"gigabytes\": {:.1f}}}\n", in_bf16,
             rate_of([&](int64_t) { return HWY_DYNAMIC_DISPATCH(spin)(in_bf16); }),
             rate_of([&](int64_t core) { return HWY_DYNAMIC_DISPATCH(sweep)(parts[core]); }));
}

}  // namespace burnish

int main() { burnish::print_peaks(); }
#endif
