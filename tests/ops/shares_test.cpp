#include "ops/kernels/cpu/shares.h"

#include <algorithm>
#include <array>

#include <ATen/Parallel.h>
#include <gtest/gtest.h>

namespace burnish::cpu {
namespace {

/// The stretches of 1,000 after some rounds of ten milliseconds or so on threads of these speeds.
std::vector<int64_t> settled(Shares& shares, const std::array<double, 3>& speeds) {
  for (int round = 0; round < 30; ++round) {
    const std::vector<int64_t> marks = shares.cut(1000);
    std::array<double, 3> seconds{};
    for (size_t i = 0; i < seconds.size(); ++i)
      seconds[i] = 3e-5 * static_cast<double>(marks[i + 1] - marks[i]) / speeds[i];
    shares.learn(seconds);
  }
  return shares.cut(1000);
}

TEST(Shares, FollowTheThreadsSpeedsAndRecoverFromAStall) {
  Shares shares(3);
  EXPECT_EQ(shares.cut(900), (std::vector<int64_t>{0, 300, 600, 900}));
  const std::vector<int64_t> uneven = settled(shares, {1, 0.5, 1});
  EXPECT_NEAR(uneven[1], 400, 2);
  EXPECT_NEAR(uneven[2], 600, 2);
  EXPECT_NEAR(settled(shares, {1e-3, 1, 1})[1], 111, 2);
  EXPECT_NEAR(settled(shares, {1, 1, 1})[1], 333, 2);
}

TEST(Shares, CoverTheAmountOnceOnAnyThreads) {
  for (const int threads : {1, 2, 5}) {
    at::set_num_threads(threads);
    for (const int64_t amount : {0, 3, 11, 1009}) {
      std::vector<int> visits(amount);
      share_out(amount, 2, [&](int64_t from, int64_t to) {
        for (int64_t i = from; i < to; ++i) ++visits[i];
      });
      EXPECT_EQ(std::ranges::count(visits, 1), amount);
    }
  }
}

}  // namespace
}  // namespace burnish::cpu
