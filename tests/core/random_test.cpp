#include "core/random.h"

#include <algorithm>
#include <set>

#include <gtest/gtest.h>

namespace burnish {
namespace {

TEST(RandomKey, DrawsDependOnSeedLabelsAndTheirOrder) {
  const RandomKey key(7);
  const std::set<uint64_t> draws = {key.bits(),
                                    key.bits(1),
                                    RandomKey(8).bits(),
                                    key.with(1).with(2).bits(),
                                    key.with(2).with(1).bits(),
                                    key.with("ab").with("c").bits(),
                                    key.with("a").with("bc").bits()};
  EXPECT_EQ(draws.size(), 7);
  EXPECT_EQ(key.with("shuffle").bits(3), RandomKey(7).with("shuffle").bits(3));
}

TEST(RandomKey, DrawsHaveTheirDistributionsMoments) {
  constexpr int count = 100'000;
  const RandomKey key(1);
  double uniform_sum = 0;
  double normal_sum = 0;
  double normal_squares = 0;
  for (int i = 0; i < count; ++i) {
    uniform_sum += key.uniform(i);
    normal_sum += key.normal(i);
    normal_squares += key.normal(i) * key.normal(i);
  }
  EXPECT_NEAR(uniform_sum / count, 0.5, 0.005);
  EXPECT_NEAR(normal_sum / count, 0, 0.015);
  EXPECT_NEAR(normal_squares / count, 1, 0.02);
}

TEST(RandomKey, PermutationHoldsEveryIndexOnce) {
  auto order = RandomKey(3).permutation(101);
  EXPECT_FALSE(std::ranges::is_sorted(order));
  std::ranges::sort(order);
  for (int64_t i = 0; i < 101; ++i) EXPECT_EQ(order[i], i);
}

}  // namespace
}  // namespace burnish
