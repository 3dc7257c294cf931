// Prints how many fp32 GFLOP/s all cores reach on nothing but multiply-adds: the limit that benchmarks are held to.

#include <algorithm>
#include <chrono>
#include <vector>

#include <fmt/format.h>

#include "core/parallel.h"
#include "ops/cpu/simd_targets.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fma_peak.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/nanobenchmark.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace burnish::HWY_NAMESPACE {

/// Returns the number of operations done.
double spin() {
  namespace hn = hwy::HWY_NAMESPACE;
  // Enough independent chains to hide the latency, and few enough for sixteen registers.
  constexpr int chains = 12;
  constexpr int rounds = 100'000'000;
  const hn::ScalableTag<float> floats;
  const auto half = hn::Set(floats, 0.5F * static_cast<float>(hwy::Unpredictable1()));
  hn::Vec<decltype(floats)> sums[chains];
  for (int i = 0; i < chains; ++i) sums[i] = hn::Set(floats, static_cast<float>(i));
  for (int round = 0; round < rounds; ++round) {
    HWY_UNROLL(12)
    for (auto& sum : sums) sum = hn::MulAdd(sum, half, half);
  }
  for (const auto& sum : sums) hwy::PreventElision(hn::ReduceSum(floats, sum));
  return 2.0 * chains * rounds * static_cast<double>(hn::Lanes(floats));
}

}  // namespace burnish::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish {

HWY_EXPORT(spin);

double measure() {
  std::vector<double> operations(usable_cores());
  const auto start = std::chrono::steady_clock::now();
  parallel_for_each(std::ssize(operations), [&](int64_t core) { operations[core] = HWY_DYNAMIC_DISPATCH(spin)(); });
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return operations[0] * static_cast<double>(operations.size()) / elapsed.count() / 1e9;
}

}  // namespace burnish

int main() { fmt::print("{:.1f}\n", std::max({burnish::measure(), burnish::measure(), burnish::measure()})); }
#endif
