#include "data/sources.h"

#include <cstdlib>

#include "support/files.h"
#include "support/hub_server.h"

namespace burnish::testing {
namespace {

using ::testing::ElementsAre;

struct Sources : ::testing::Test {
  void add(std::initializer_list<const char*> names) const {
    for (const char* name : names) folder.write(name, "");
  }
  [[nodiscard]] std::vector<std::string> files(const std::string& split, const std::string& config = "") const {
    std::vector<std::string> names;
    for (const Path& file : Source{.name = folder.path(), .config = config, .split = split}.files()) {
      names.push_back(file.lexically_relative(folder.path()));
    }
    return names;
  }

  TempFolder folder;
};

TEST_F(Sources, ASplitIsAWordOfTheFileName) {
  add({"latest.jsonl", "README.txt", "old/train.csv"});
  EXPECT_THAT(files("train"), ElementsAre("latest.jsonl"));
  EXPECT_THAT([&] { return files("test"); }, refuses("no file for the split \"test\"", "latest.jsonl"));
  add({"chats-train.json", "test.csv.gz"});
  EXPECT_THAT(files("train"), ElementsAre("chats-train.json"));
  EXPECT_THAT(files("test"), ElementsAre("test.csv.gz"));
  add({"train_2.json"});
  EXPECT_THAT([&] { return files("train"); }, refuses("several files", "chats-train.json", "train_2.json"));
}

TEST_F(Sources, AFolderWithAnotherSplitHasNoTrainingRows) {
  add({"test.jsonl"});
  EXPECT_THAT([&] { return files("train"); }, refuses("no file for the split"));
}

TEST_F(Sources, ShardsAreOneSplitAndNoneMayBeMissing) {
  add({"data/train_sft-00000-of-00002-ab12.parquet", "data/train_gen-00000-of-00001.parquet",
       "data/test-00000-of-00001.parquet", "data/test_hard-00000-of-00001.parquet"});
  EXPECT_THAT([&] { return files("train"); }, refuses("several files", "train_gen", "train_sft"));
  EXPECT_THAT([&] { return files("train_sft"); }, refuses("1 of the 2 shards"));
  add({"data/train_sft-00001-of-00002-cd34.parquet"});
  EXPECT_EQ(files("train_sft").size(), 2);
  EXPECT_THAT(files("test"), ElementsAre("data/test-00000-of-00001.parquet"));
}

TEST_F(Sources, AConfigurationIsAFolder) {
  add({"main/train-00000-of-00001.parquet", "socratic/train-00000-of-00001.parquet"});
  EXPECT_THAT([&] { return files("train"); }, refuses("\"main\", \"socratic\"", "--dataset_config"));
  EXPECT_THAT(files("train", "main"), ElementsAre("main/train-00000-of-00001.parquet"));
  EXPECT_THAT([&] { return files("train", "man"); }, refuses("no folder for the configuration \"man\""));
}

TEST_F(Sources, APatternTakesItsFilesInOrder) {
  add({"b.jsonl", "a.jsonl", "c.txt"});
  EXPECT_THAT(Source{folder / "*.jsonl"}.files(), ElementsAre(folder / "a.jsonl", folder / "b.jsonl"));
  EXPECT_THAT([&] { return Source{folder / "*.csv"}.files(); }, refuses("no file matches"));
  for (const char* name : {"rows.jsonl", "data/rows.jsonl", "./a/b", "rows"}) {
    EXPECT_THAT([&] { return Source{name}.has_splits(); }, refuses("no data file", "Check the path"));
  }
}

TEST_F(Sources, OnlyTheSplitsFilesComeFromTheHubAndThenFromItsCache) {
  HubServer server;
  ::setenv("HF_HUB_CACHE", folder.path().c_str(), 1);
  ::setenv("HF_ENDPOINT", server.endpoint().c_str(), 1);
  ::setenv("no_proxy", "127.0.0.1", 1);
  ::setenv("HF_HUB_OFFLINE", "0", 1);
  server.files = {{"data/train-00000-of-00002.jsonl", "a"},
                  {"data/train-00001-of-00002.jsonl", "b"},
                  {"data/test-00000-of-00001.jsonl", "c"},
                  {"stats.json", "{}"},
                  {"load.py", "d"},
                  {"../train.jsonl", "e"}};
  const Path snapshot = folder / "datasets--org--rows/snapshots" / server.commit;
  const std::vector<Path> files = Source{"org/rows"}.files();
  ASSERT_THAT(files,
              ElementsAre(snapshot / "data/train-00000-of-00002.jsonl", snapshot / "data/train-00001-of-00002.jsonl"));
  EXPECT_EQ(read_file(files[1]), "b");
  EXPECT_FALSE(exists(snapshot / "data/test-00000-of-00001.jsonl") || exists(snapshot / "load.py") ||
               exists(snapshot / "../train.jsonl"));
  EXPECT_THAT([] { return Source{"org/other"}.files(); }, refuses("org/other"));

  server.take_requests();
  ::setenv("HF_HUB_OFFLINE", "1", 1);
  EXPECT_EQ(Source{"org/rows"}.files(), files);
  EXPECT_THAT([] { return Source({.name = "org/rows", .split = "test"}).files(); }, refuses("HF_HUB_OFFLINE"));
  EXPECT_TRUE(server.take_requests().empty());
}

}  // namespace
}  // namespace burnish::testing
