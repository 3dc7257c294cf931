#include "data/steps.h"

#include "support/files.h"

namespace burnish {
namespace {

using ::testing::ElementsAre;

std::vector<int64_t> rows_of_steps(StepPlan& plan, int64_t first, int64_t last) {
  std::vector<int64_t> rows;
  for (int64_t step = first; step <= last; ++step) std::ranges::copy(plan.rows_of(step), std::back_inserter(rows));
  return rows;
}

TEST(StepPlan, AShortLastStepRepeatsNoRow) {
  StepPlan plan({.batch_size = 2, .accumulation = 2, .epochs = 2}, 5, 0);
  EXPECT_EQ(plan.total_steps(), 4);
  EXPECT_EQ(plan.rows_of(2).size(), 1);
  EXPECT_THAT(rows_of_steps(plan, 1, 2), ::testing::UnorderedElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT(rows_of_steps(plan, 3, 4), ::testing::UnorderedElementsAre(0, 1, 2, 3, 4));
}

TEST(StepPlan, TheOrderFollowsFromSeedAndEpochAlone) {
  StepPlan plan({.batch_size = 10}, 30, 1);
  const auto second_epoch = rows_of_steps(plan, 4, 6);
  EXPECT_NE(rows_of_steps(plan, 1, 3), second_epoch);
  StepPlan other_batch({.batch_size = 5}, 30, 1);
  EXPECT_EQ(rows_of_steps(other_batch, 7, 12), second_epoch);
  StepPlan other_seed({.batch_size = 10}, 30, 2);
  EXPECT_NE(rows_of_steps(other_seed, 4, 6), second_epoch);
}

TEST(StepPlan, CountsStepsAsTransformersDoes) {
  EXPECT_EQ(StepPlan({.batch_size = 4, .epochs = 1.5}, 10, 0).total_steps(), 5);
  EXPECT_EQ(StepPlan({.batch_size = 4, .max_steps = 50}, 10, 0).total_steps(), 50);
  StepPlan dropping({.batch_size = 4, .shuffled = false, .drop_last = true}, 10, 0);
  EXPECT_EQ(dropping.total_steps(), 6);
  EXPECT_THAT(dropping.rows_of(3), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT([] { StepPlan({.drop_last = true}, 7, 0); }, testing::refuses("dataloader_drop_last"));
}

}  // namespace
}  // namespace burnish
