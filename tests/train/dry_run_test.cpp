#include "train/planning/dry_run.h"

#include <gtest/gtest.h>

namespace burnish {
namespace {

class DryRuns : public ::testing::Test {
 protected:
  /// What a listener is told of a call.
  struct Heard {
    PlannedCall::Verb verb;
    size_t model;
    double times;

    bool operator==(const Heard&) const = default;
  };

  DryRun dry_run(bool trains) {
    return {trains, [this](const PlannedCall& call, double times) { heard.push_back({call.verb, call.model, times}); }};
  }

  const std::vector<Example> rows = {{.tokens = {1, 2, 3}, .is_target = {0, 1, 1}},
                                     {.tokens = {4, 5, 6, 7, 8}, .is_target = {0, 0, 0, 1, 1}}};
  const std::vector<const Example*> examples = pointers_to(rows);
  const Objective objective = {
      .metrics = [](const Scores& scores) { return Metrics{{"positions", scores.lengths_S().sum().item<double>()}}; }};
  std::vector<Heard> heard;
};

TEST_F(DryRuns, DrawCompletionsAsLongAsTheyMayBeAndLikeNoOther) {
  const std::vector<Completion> completions =
      dry_run(true).sample(examples, 2, {.max_new_tokens = 4, .max_length = 8}, RandomKey(0), nullptr);
  ASSERT_EQ(completions.size(), 4);
  EXPECT_EQ(completions[1].tokens.size(), 4);
  EXPECT_EQ(completions[2].tokens.size(), 3);
  EXPECT_NE(completions[0].tokens[0], completions[1].tokens[0]);
}

TEST_F(DryRuns, RunOneOfManyRepeatsAndCountThemAll) {
  DryRun run = dry_run(true);
  run.repeat(1'000'000, [&](int64_t /*index*/) {
    EXPECT_EQ(run.forward_backward({examples}, objective, ModelId::policy).find("positions"), 2);
    return true;
  });
  run.score({examples}, ModelId{2}, std::nullopt);
  EXPECT_EQ(heard, (std::vector<Heard>{{PlannedCall::Verb::train, 0, 1e6}, {PlannedCall::Verb::score, 2, 1}}));
}

TEST_F(DryRuns, OfAnEvaluationOnlyScore) {
  dry_run(false).forward_backward({examples}, objective, ModelId::policy);
  EXPECT_EQ(heard, (std::vector<Heard>{{PlannedCall::Verb::score, 0, 1}}));
}

}  // namespace
}  // namespace burnish
