#include "report/model_card.h"

#include "support/files.h"

namespace burnish::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(ModelCard, OnlyNamesOnTheHubAreMetadata) {
  const TempFolder folder;
  ModelCard card{"a: `b`\n---", "dpo", "org/base", true, false, {"org/pairs", folder.write("rows.jsonl", "")}};
  card.write(folder.path());
  EXPECT_THAT(
      read_file(folder / "README.md"),
      AllOf(::testing::StartsWith("---\nlibrary_name: peft\npipeline_tag: text-generation\n"
                                  "model_name: \"a: `b`\\n---\"\nbase_model: org/base\ndatasets: [org/pairs]\n"),
            HasSubstr("# `` a: `b` --- ``\n"), HasSubstr("`rows.jsonl`")));
  card.base = folder / "base";
  card.write(folder.path());
  EXPECT_THAT(read_file(folder / "README.md"), AllOf(Not(HasSubstr("base_model")), Not(HasSubstr(folder.path()))));
}

TEST(ModelCard, AReadmeThatTheUserWroteOrEditedStays) {
  const TempFolder folder;
  const ModelCard card{"name", "sft", "base"};
  card.write(folder.path());
  const std::string written = read_file(folder / "README.md");
  for (const std::string& text : {std::string("Mine."), std::string(), written + "More.", "Before. " + written}) {
    folder.write("README.md", text);
    card.write(folder.path());
    EXPECT_EQ(read_file(folder / "README.md"), text);
  }
}

}  // namespace
}  // namespace burnish::testing
