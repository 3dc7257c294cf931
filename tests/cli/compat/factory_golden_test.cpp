// LLaMA-Factory jobs against that tool's own results. `./dev factory golden` makes them.

#include "cli/support/factory_job.h"
#include "io/files/digest.h"

namespace burnish::testing {
namespace {

std::vector<Json> cases_in(const std::string& name) {
  std::vector<Json> cases = Outcome{.out = read_file(golden_path("factory") / name)}.lines();
  EXPECT_GT(cases.size(), 5);
  return cases;
}

TEST_F(FactoryJobs, TokensAndMasksAreItsOwn) {
  for (const Json& expected : cases_in("rows.jsonl")) {
    const Json actual = rows(expected["keys"]);
    Digest digest(Digest::Kind::sha256);
    digest.add(actual.dump());
    EXPECT_EQ(actual.size(), expected["rows"]) << expected["keys"];
    EXPECT_EQ(std::move(digest).finish(), expected["sha256"].get<std::string>()) << expected["keys"];
  }
}

TEST_F(FactoryJobs, LossesAndNormsAreItsOwn) {
  for (const Json& expected : cases_in("steps.jsonl")) {
    const std::vector<Json> actual = logged(train("out", expected["keys"], {"overwrite_output_dir=true"}));
    ASSERT_EQ(actual.size(), expected["steps"].size());
    for (size_t step = 0; step < actual.size(); ++step) {
      for (const auto& [name, value] : expected["steps"][step].items()) {
        EXPECT_NEAR(actual[step][name].get<double>() / value.get<double>(), 1, 1e-4)
            << name << " of step " << step + 1 << " in " << expected["keys"];
      }
    }
  }
}

}  // namespace
}  // namespace burnish::testing
