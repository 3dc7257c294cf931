// The translator on a small table of its own. The real tables are tested through their commands.

#include "compat/translator.h"

#include "cli/support/job.h"

namespace burnish::compat {
namespace {

struct KeyTables : ::testing::Test {
  /// The job's settings as "name=value", followed by the keys that had no effect.
  Words translate(std::vector<Setting> settings) {
    const auto halve = [](Translator& to, const Option& key) {
      if (key.value == "true") to.set(key, "width", std::to_string(std::stoll(to.read("size").value) / 2));
    };
    const KeyTable table = {input("mode", "plain").one_of({"plain", "deep"}),
                            implied("width", "7"),
                            convert("halve", false, halve),
                            input("size", 8).at_least(2),
                            rename("layers", "depth", 3).when("mode", {"deep"}).even_if_unset(),
                            no_effect("fast faster"),
                            refused("magic", {"0"}, "Do without.")};
    OptionTable keys;
    declare(table, keys);
    int64_t width = 0;
    int64_t depth = 0;
    OptionTable job;
    job.option("width", width, "");
    job.option("depth", depth, "");
    take_keys(settings, keys);
    apply_own_options(settings, keys, job);
    const Translation translation = Translator::translate(table, keys, job, Precedence::equal);
    job.apply_all(translation.settle(job));
    Words result = {"width=" + std::to_string(width), "depth=" + std::to_string(depth)};
    result.insert(result.end(), translation.without_effect.begin(), translation.without_effect.end());
    return result;
  }

  static Setting flag(const char* name, const char* value) { return {name, {value}}; }
  static Setting line(const char* name, const char* value) { return {name, {value}, false, "job.yaml:1"}; }
};

TEST_F(KeyTables, AKeyThatNoConversionReadsIsListed) {
  EXPECT_EQ(translate({line("size", "4"), line("layers", "2"), line("faster", "1"), line("magic", "0")}),
            (Words{"width=7", "depth=0", "size", "layers", "faster"}));
  EXPECT_EQ(translate({line("size", "4"), line("halve", "yes"), line("mode", "deep")}), (Words{"width=2", "depth=3"}));
}

TEST_F(KeyTables, TheCommandLineBeatsTheFileWhichBeatsTheOtherToolsDefaults) {
  EXPECT_EQ(translate({line("mode", "deep"), line("width", "1"), line("depth", "1")}), (Words{"width=1", "depth=1"}));
  EXPECT_EQ(translate({line("halve", "true"), flag("width", "1")})[0], "width=1");
  EXPECT_EQ(translate({flag("halve", "true"), line("width", "1")})[0], "width=4");
}

TEST_F(KeyTables, AnyOtherKeyOrValueIsRefused) {
  const auto reading = [&](const Setting& setting) { return [=, this] { translate({setting}); }; };
  EXPECT_THAT(reading(line("magic", "1")), testing::refuses("job.yaml:1", "Do without."));
  EXPECT_THAT(reading(line("size", "1")), testing::refuses("job.yaml:1", "at least 2"));
  EXPECT_THAT(reading(line("layer", "1")), testing::refuses("job.yaml:1", "Did you mean layers?"));
}

}  // namespace
}  // namespace burnish::compat
