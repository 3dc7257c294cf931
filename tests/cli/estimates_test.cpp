#include "method/tasks/estimates.h"

#include <functional>

#include <gmock/gmock.h>

#include "core/random.h"

namespace burnish {
namespace {

/// The share of trials whose interval holds the true difference. `score` gets a row's difficulty and a model's luck,
/// both uniform, and 0 or 1 for the model.
double coverage_of(int rows, double truth, const std::function<double(double, double, int)>& score) {
  constexpr int trials = 4000;
  const RandomKey key(rows);
  uint64_t draws = 0;
  const auto uniform = [&] { return static_cast<double>(key.bits(draws++) >> 11) * 0x1p-53; };
  int covered = 0;
  for (int trial = 0; trial < trials; ++trial) {
    std::vector<double> first;
    std::vector<double> second;
    for (int row = 0; row < rows; ++row) {
      const double difficulty = uniform();
      first.push_back(score(difficulty, uniform(), 0));
      second.push_back(score(difficulty, uniform(), 1));
    }
    const PairedDifference found = estimate_difference(first, second);
    covered += found.low <= truth && truth <= found.high ? 1 : 0;
  }
  return static_cast<double>(covered) / trials;
}

TEST(Estimates, TheIntervalCoversTheTrueDifferenceNineteenTimesInTwenty) {
  for (const int rows : {20, 50, 200}) {
    for (const double gain : {0.0, 0.1, 0.3}) {
      const auto is_right = [&](double hard, double luck, int model) {
        return luck < 0.7 * (1 - hard) + gain * model ? 1 : 0;
      };
      const auto skewed = [&](double hard, double luck, int model) {
        return gain * model - 3 * hard - std::log1p(-luck);
      };
      for (const double share : {coverage_of(rows, gain, is_right), coverage_of(rows, gain, skewed)}) {
        EXPECT_NEAR(share, 0.95, 0.02) << rows << " rows, " << gain;
        RecordProperty(std::to_string(share), rows);
      }
    }
  }
}

TEST(Estimates, FewRowsAndRowsWithoutAScoreDecideNothing) {
  const PairedDifference found =
      estimate_difference(std::vector{0.0, 0.0, 0.0, 0.0}, std::vector<double>{1, 1, 1, NAN});
  EXPECT_EQ(found.gain.rows, 3);
  EXPECT_FALSE(found.is_clear());
  EXPECT_TRUE(estimate_difference(std::vector(10, 0.0), std::vector(10, 1.0)).is_clear());
  EXPECT_DOUBLE_EQ(pass_at(2, 1, 4), 0.5);
}

}  // namespace
}  // namespace burnish
