// How work is divided: examples among replicas, blocks among stages, and a stage's time among micro-batches.

#include <gmock/gmock.h>

#include "engine/stages.h"
#include "engine/tiny_policy.h"

namespace burnish {
namespace {

using testing::random_example;

TEST(MicroBatching, GivesEachExampleOnceAndEachReplicaAsManyMicroBatches) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const RandomKey key(seed);
    std::vector<Example> rows;
    for (uint64_t i = 0; i <= key.bits(999) % 40; ++i) {
      rows.push_back(random_example(i, 2 + static_cast<int64_t>(key.bits(i) % 130), 1));
    }
    const auto examples = pointers_to(rows);
    const auto hands =
        deal({examples}, {.per_pair = 1}, {100, static_cast<int>(1 + seed % 4), 1 + static_cast<int64_t>(seed % 3)});

    std::vector<int> times(rows.size());
    for (const auto& hand : hands) {
      EXPECT_EQ(hand.size(), hands[0].size());
      for (const MicroBatch& batch : hand) {
        EXPECT_TRUE(batch.size() <= 1 || SegmentTree({examples}, batch).lay_out().tokens_T.size(0) <= 100);
        for (const size_t index : batch) ++times[index];
      }
    }
    EXPECT_THAT(times, ::testing::Each(1));
  }
}

TEST(MicroBatching, GoesByWorkAndNotByCount) {
  std::vector<Example> rows(6, random_example(0, 21, 1));
  rows.push_back(random_example(1, 121, 1));
  const auto sizes = [&](const Workload& workload) {
    const auto hands = deal({pointers_to(rows)}, workload, {.replicas = 2});
    return std::pair(hands[0].at(0).size(), hands[1].at(0).size());
  };
  EXPECT_THAT(sizes({}), ::testing::Pair(1, 6));
  EXPECT_THAT(sizes({.per_target = 10'000}), ::testing::Pair(4, 3)) << "all have one target";
}

TEST(Stages, BalanceCost) {
  const auto ends = [](const std::vector<int64_t>& costs, int count) {
    const Stages stages(costs, count);
    std::vector<size_t> all(count);
    for (int stage = 0; stage < count; ++stage) all[stage] = stages.end_block(stage);
    return all;
  };
  EXPECT_THAT(ends({0, 1, 1, 1, 1, 1, 1, 4}, 2), ::testing::ElementsAre(6, 8));
  EXPECT_THAT(ends({0, 1, 1, 1, 1, 1, 1, 9}, 3), ::testing::ElementsAre(4, 7, 8));
  EXPECT_THAT(ends({0, 5, 1}, 3), ::testing::ElementsAre(1, 2, 3));
}

TEST(Stages, HoldNoMoreMicroBatchesThanThereAreStagesLeft) {
  for (const size_t count : {0, 1, 2, 7}) {
    for (int stage = 0; stage < 4; ++stage) {
      size_t started = 0;
      size_t finished = 0;
      size_t most = 0;
      for (const Move& move : one_forward_one_backward(stage, 4, count)) {
        EXPECT_EQ(move.micro_batch, move.backward ? finished++ : started++);
        ASSERT_LE(finished, started);
        most = std::max(most, started - finished);
      }
      EXPECT_EQ(finished, count);
      EXPECT_EQ(most, std::min<size_t>(count, 4 - stage));
    }
  }
}

}  // namespace
}  // namespace burnish
