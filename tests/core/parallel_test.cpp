#include "core/parallel.h"

#include <stdexcept>

#include <gmock/gmock.h>

namespace burnish {
namespace {

TEST(ParallelForEach, VisitsEachIndexOnce) {
  std::vector<int> visits(10'000);
  parallel_for_each(std::ssize(visits), [&](int64_t i) { ++visits[i]; });
  EXPECT_THAT(visits, ::testing::Each(1));
}

TEST(ParallelForEach, RethrowsTheFirstFailureByIndex) {
  const auto work = [](int64_t i) {
    if (i >= 700) throw std::runtime_error(std::to_string(i));
  };
  EXPECT_THAT([&] { parallel_for_each(10'000, work); }, ::testing::ThrowsMessage<std::runtime_error>("700"));
}

}  // namespace
}  // namespace burnish
