#include "train/schedule.h"

#include "io/formats/json.h"
#include "support/files.h"

namespace burnish {
namespace {

using testing::refuses;

TEST(Schedule, MatchesTransformers) {
  const Json cases = parse_json(read_file(testing::golden_path("schedules.json")), "schedules.json");
  ASSERT_FALSE(cases.empty());
  for (const Json& expected : cases) {
    const std::vector<double> rates = expected["rates"];
    const Schedule schedule({expected["peak"], expected["type"], expected["kwargs"].dump(), expected["warmup"]},
                            std::ssize(rates));
    for (int64_t i = 0; i < std::ssize(rates); ++i) EXPECT_NEAR(schedule.rate(i + 1), rates[i], 1e-15) << expected;
  }
}

TEST(Schedule, AWarmUpGivenAsAShareIsRoundedUp) {
  EXPECT_DOUBLE_EQ(Schedule({.learning_rate = 3, .warmup_steps = 0.21}, 10).rate(2), 1);
  EXPECT_DOUBLE_EQ(Schedule({.learning_rate = 3, .warmup_ratio = 0.21}, 10).rate(2), 1);
}

TEST(Schedule, SettingsThatWouldBeIgnoredAreRefused) {
  EXPECT_THAT([] { Schedule({.type = "cosine", .arguments = R"({"min_lr": 1})"}, 9); }, refuses("min_lr", "cosine"));
  EXPECT_THAT([] { Schedule({.type = "cosine_with_min_lr"}, 9); }, refuses("min_lr_rate"));
  EXPECT_THAT([] { Schedule({.type = "cosine_with_min_lr", .arguments = R"({"min_lr": 0, "min_lr_rate": 0})"}, 9); },
              refuses("one of"));
  EXPECT_THAT([] { Schedule({.type = "inverse_sqrt", .arguments = R"({"timescale": 0})"}, 9); }, refuses("at least 1"));
}

}  // namespace
}  // namespace burnish
