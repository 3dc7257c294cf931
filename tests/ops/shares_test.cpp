#include "ops/kernels/cpu/shares.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <set>
#include <thread>

#include <ATen/Parallel.h>
#include <gtest/gtest.h>

#include "ops/kernels/cpu/work_stealing.h"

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

TEST(Shares, AThreadThatEndsEarlyTakesTurnsOfAnothersLoop) {
  at::set_num_threads(2);
  std::vector<std::thread::id> takers(100);
  std::atomic<bool> has_begun = false;
  std::atomic<bool> is_helped = false;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  const auto await = [&](const std::atomic<bool>& flag) {
    while (!flag && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  };
  share_out(100, 1, [&](int64_t from, int64_t /*to*/) {
    if (from > 0) return await(has_begun);
    const std::thread::id owner = std::this_thread::get_id();
    stealable_loop(std::ssize(takers), [&](int64_t turn) {
      takers[turn] = std::this_thread::get_id();
      (takers[turn] == owner ? has_begun : is_helped) = true;
      await(is_helped);
    });
  });
  EXPECT_EQ(std::ranges::count(takers, std::thread::id()), 0);
  EXPECT_EQ(std::set(takers.begin(), takers.end()).size(), 2);
}

TEST(Shares, EveryTurnIsTakenOnceAndHasEndedWithItsLoop) {
  for (const int threads : {1, 2, 5}) {
    at::set_num_threads(threads);
    std::atomic<int64_t> faults = 0;
    share_out(100, 1, [&](int64_t from, int64_t /*to*/) {
      for (int64_t loop = 0; from == 0 && loop < 20000; ++loop) {
        std::vector<int> visits(loop % 61);
        stealable_loop(std::ssize(visits), [&](int64_t turn) { ++visits[turn]; });
        faults += std::ssize(visits) - std::ranges::count(visits, 1);
      }
    });
    EXPECT_EQ(faults, 0) << threads;
  }
}

}  // namespace
}  // namespace burnish::cpu
