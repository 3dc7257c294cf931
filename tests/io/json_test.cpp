#include "io/formats/json.h"

#include "support/files.h"

namespace burnish {
namespace {

using testing::refuses;

TEST(Json, SyntaxErrorsNameTheTrueLine) {
  EXPECT_THAT([] { parse_json("{\n\"a\": 1,\n}", "rows.json", 10); }, refuses("rows.json:12", "column 1"));
}

TEST(Json, DeepNestingIsRefusedButBracketsInTextAreNot) {
  EXPECT_THAT([] { parse_json(std::string(100'000, '['), "deep.json"); }, refuses("deep.json:1", "200 levels"));
  EXPECT_EQ(parse_json("\"\\\"" + std::string(1000, '[') + "\"", "text.json").get<std::string>().size(), 1001);
}

TEST(Json, FieldsAreCheckedByType) {
  const Json config = parse_json(R"({"width": 8.0, "name": "x", "none": null, "half": 0.5})", "config.json");
  EXPECT_EQ(field<int64_t>(config, "width"), 8);
  EXPECT_EQ(field<int64_t>(config, "none", 3), 3);
  EXPECT_THAT([&] { field<int64_t>(config, "half"); }, refuses("\"half\" is 0.5", "an integer"));
  EXPECT_THAT([&] { field<bool>(config, "name", false); }, refuses("\"name\" is \"x\"", "true or false"));
  EXPECT_THAT([&] { field<double>(config, "depth"); }, refuses("\"depth\" is missing"));
}

}  // namespace
}  // namespace burnish
