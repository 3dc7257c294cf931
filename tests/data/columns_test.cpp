#include "data/forms/columns.h"

#include "support/files.h"

namespace burnish::testing {
namespace {

Json applied(const char* row) { return Columns().apply(Json::parse(row)); }

TEST(Columns, ANumberAsTheAnswerIsItsText) {
  EXPECT_EQ(applied(R"({"prompt": "1 - 7 =", "completion": -6, "id": 3})"),
            Json::parse(R"({"prompt": "1 - 7 =", "completion": "-6", "id": 3})"));
  EXPECT_EQ(applied(R"({"instruction": "Halve 5.", "output": 2.5})")["completion"][0]["content"], "2.5");
}

TEST(Columns, OpenAisPreferenceFormIsAPair) {
  EXPECT_EQ(
      applied(R"({"input": {"messages": [1], "tools": [2]}, "preferred_output": [3], "non_preferred_output": [4]})"),
      Json::parse(R"({"prompt": [1], "tools": [2], "chosen": [3], "rejected": [4]})"));
  EXPECT_THAT([] { applied(R"({"input": {"messages": []}, "preferred_output": []})"); },
              refuses("non_preferred_output"));
}

}  // namespace
}  // namespace burnish::testing
