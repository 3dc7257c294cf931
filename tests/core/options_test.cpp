#include "core/options.h"

#include "support/files.h"

namespace burnish {
namespace {

using ::testing::ElementsAre;
using testing::refuses;

struct Options : ::testing::Test {
  enum class Mode { automatic, on, off };

  Options() {
    table.option("save_steps", steps, "").alias("save_freq").at_least(1);
    table.option("learning_rate", rate, "").at_least(0).below(1);
    table.option("packing", packing, "");
    table.option("targets", targets, "");
    table.option("max_length", length, "");
    table.choice("mode", mode, {{"auto", Mode::automatic}, {"true", Mode::on}, {"false", Mode::off}}, "").or_bare();
    table.without_effect("flash_attn");
    table.refuse("use_dora", {"false"}, "Use LoRA.");
  }

  void set(const std::string& name, const std::vector<std::string>& values) { table.apply({name, values}); }

  OptionTable table;
  int64_t steps = 500;
  double rate = 0.1;
  bool packing = false;
  std::vector<std::string> targets;
  std::optional<int64_t> length = 1024;
  Mode mode = Mode::automatic;
};

TEST_F(Options, NumbersAreReadAsPeopleWriteThem) {
  for (const char* text : {"200_000", "2e5", "200000.0", "+200000"}) {
    steps = 0;
    set("save-freq", {text});
    EXPECT_EQ(steps, 200'000) << text;
  }
  set("learning_rate", {"1.4E-5"});
  EXPECT_EQ(rate, 1.4e-5);
}

TEST_F(Options, NoneLiftsALimitAndLeavesAnyOtherDefault) {
  for (const char* name : {"max_length", "save_steps", "mode", "packing", "use_dora"}) set(name, {"None"});
  EXPECT_FALSE(length);
  EXPECT_EQ(steps, 500);
  EXPECT_FALSE(table.given("save_steps"));
}

TEST_F(Options, ARegularExpressionInAListStaysWhole) {
  set("targets", {R"([a-z]+\.\d{1,2}\.[qv])"});
  EXPECT_THAT(targets, ElementsAre(R"([a-z]+\.\d{1,2}\.[qv])"));
}

TEST_F(Options, BooleansMayBeBare) {
  set("packing", {});
  EXPECT_TRUE(packing);
  set("packing", {"False"});
  EXPECT_FALSE(packing);
  set("mode", {});
  EXPECT_EQ(mode, Mode::on);
  set("mode", {"no"});
  EXPECT_EQ(mode, Mode::off);
}

TEST_F(Options, ListsAreCutAtSpacesAndCommas) {
  for (const std::vector<std::string>& values :
       std::vector<std::vector<std::string>>{{"q", "v"}, {"q,v"}, {"q, v"}, {"['q',", "'v']"}, {R"(["q","v"])"}}) {
    set("targets", values);
    EXPECT_THAT(targets, ElementsAre("q", "v")) << values[0];
  }
}

TEST_F(Options, BadValuesNamePlaceValueAndRule) {
  EXPECT_THAT([&] { table.apply({"save_steps", {"0"}, false, "job.yaml:3"}); },
              refuses("job.yaml:3: save_steps is \"0\"", "an integer, at least 1"));
  EXPECT_THAT([&] { set("save_steps", {"2.5"}); }, refuses("an integer"));
  EXPECT_THAT([&] { set("save_steps", {}); }, refuses("has no value"));
  EXPECT_THAT([&] { set("learning_rate", {"nan"}); }, refuses("at least 0 and below 1"));
  EXPECT_THAT([&] { set("learning_rate", {"0,5"}); }, refuses("a number"));
  EXPECT_THAT([&] { set("packing", {"job.yaml"}); }, refuses("true or false"));
  EXPECT_THAT([&] { set("mode", {"atuo"}); }, refuses("one of auto, true, false", "Did you mean auto?"));
}

TEST_F(Options, AnUnknownNameSuggestsTheNearest) {
  EXPECT_THAT([&] { set("lerning_rate", {"1"}); }, refuses("Did you mean learning_rate?"));
  EXPECT_THAT([&] { set("zzz", {}); }, refuses("--help"));
}

TEST_F(Options, NothingIsSilentlyIgnored) {
  set("flash_attn", {"fa2"});
  EXPECT_THAT(table.given_without_effect(), ElementsAre("flash_attn"));
  EXPECT_NO_THROW(set("use_dora", {"False"}));
  EXPECT_THAT([&] { set("use_dora", {}); }, refuses("use_dora", "Use LoRA."));
}

TEST_F(Options, OnlyTheLastSettingOfAnOptionCounts) {
  table.apply_all({{"use_dora", {"true"}}, {"save_steps", {"-1"}}, {"save_freq", {"7"}}, {"use_dora", {"false"}}});
  EXPECT_EQ(steps, 7);
  EXPECT_TRUE(table.given("save_steps"));
  EXPECT_FALSE(table.given("packing"));
}

}  // namespace
}  // namespace burnish
