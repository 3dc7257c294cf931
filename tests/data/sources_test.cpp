#include "data/sources/sources.h"

#include <cstdlib>

#include <fmt/ranges.h>

#include "support/files.h"
#include "support/hub_server.h"

namespace burnish::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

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
  [[nodiscard]] std::vector<std::string> left_out() const {
    std::vector<std::string> lines;
    for (const auto& [reason, names] : Source{folder.path()}.select().left_out) {
      if (!names.empty()) lines.push_back(fmt::format("{}: {}", reason, fmt::join(names, " ")));
    }
    return lines;
  }
  void use(const HubServer& server) const {
    ::setenv("HF_HUB_CACHE", folder.path().c_str(), 1);
    ::setenv("HF_ENDPOINT", server.endpoint().c_str(), 1);
    ::setenv("no_proxy", "127.0.0.1", 1);
    ::setenv("HF_HUB_OFFLINE", "0", 1);
  }

  TempFolder folder;
};

TEST_F(Sources, ASplitIsAWordOfTheFileName) {
  add({"latest.jsonl", "README.txt"});
  EXPECT_THAT(files("train"), ElementsAre("latest.jsonl"));
  EXPECT_THAT([&] { return files("test"); }, refuses("no file for the split \"test\"", "latest.jsonl"));
  add({"chats-train.json", "test.csv.gz", "dev.json"});
  EXPECT_THAT(files("train"), ElementsAre("chats-train.json"));
  EXPECT_THAT(files("test"), ElementsAre("test.csv.gz"));
  EXPECT_THAT(left_out(), ElementsAre("in no split: latest.jsonl", "metadata: README.txt"));
  for (const char* split : {"validation", "dev"}) EXPECT_THAT(files(split), ElementsAre("dev.json"));
  add({"train_2.json"});
  EXPECT_THAT(files("train"), ElementsAre("train_2.json", "chats-train.json"));
}

TEST_F(Sources, AFolderWithAnotherSplitHasNoTrainingRows) {
  add({"test.jsonl"});
  EXPECT_THAT([&] { return files("train"); }, refuses("no file for the split"));
}

TEST_F(Sources, NumberedShardsAreOneSplitInAnyCompressionAndAtAnyDepth) {
  add({"train-0.jsonl", "train-1.jsonl.gz", "train-2.json.zst", "train-3.jsonl.bz2", "a/b/c/d/e/train-4.jsonl",
       "train.csv", ".old/train.jsonl", "__MACOSX/train.jsonl"});
  std::filesystem::create_directory_symlink(folder.path(), folder / "a/loop");
  EXPECT_THAT(files("train"), ElementsAre("a/b/c/d/e/train-4.jsonl", "train-0.jsonl", "train-1.jsonl.gz",
                                          "train-2.json.zst", "train-3.jsonl.bz2"));
  EXPECT_THAT(left_out(), ElementsAre("of another format: train.csv"));
}

TEST_F(Sources, SamplesMetadataAndOutputAreLeftOutAndNamed) {
  add({"sample.jsonl"});
  EXPECT_THAT(files("train"), ElementsAre("sample.jsonl"));
  add({"algebra.jsonl", "statistics.jsonl", "stats.json", "metadata.jsonl", "algebra.jsonl.bak", "out/options.yaml",
       "out/metrics.jsonl"});
  EXPECT_THAT(files("train"), ElementsAre("algebra.jsonl", "statistics.jsonl"));
  EXPECT_THAT(left_out(), ElementsAre("a sample: sample.jsonl", "metadata: algebra.jsonl.bak metadata.jsonl stats.json",
                                      "the output of a job: out/metrics.jsonl"));
  add({"data/train-00000-of-00001.parquet"});
  EXPECT_THAT(files("train"), ElementsAre("data/train-00000-of-00001.parquet"));
  EXPECT_EQ(left_out().at(0), "in no split: algebra.jsonl sample.jsonl statistics.jsonl");
}

TEST_F(Sources, ShardsAreOneSplitAndNoneMayBeMissing) {
  add({"data/train_sft-00000-of-00002-ab12.parquet", "data/train_gen-00000-of-00001.parquet",
       "data/test-00000-of-00001.parquet", "data/test_hard-00000-of-00001.parquet"});
  EXPECT_THAT([&] { return files("train"); }, refuses("no file for the split", R"("train_gen", "train_sft".)"));
  EXPECT_THAT([&] { return files("train_sft"); }, refuses("1 of the 2 shards"));
  add({"data/train_sft-00001-of-00002-cd34.parquet"});
  EXPECT_EQ(files("train_sft").size(), 2);
  EXPECT_THAT(files("test"), ElementsAre("data/test-00000-of-00001.parquet"));
}

TEST_F(Sources, ATestSplitInCapitalsIsWarnedOf) {
  add({"Train.csv", "Test.csv"});
  EXPECT_THAT(files("train"), ElementsAre("Test.csv", "Train.csv"));
  EXPECT_THAT(Source{folder.path()}.select().warnings, ElementsAre(HasSubstr("lower case")));
}

TEST_F(Sources, WithoutAReadmeAConfigurationIsAFolder) {
  add({"main/train-00000-of-00001.parquet", "socratic/train-00000-of-00001.parquet"});
  EXPECT_EQ(files("train").size(), 2);
  EXPECT_THAT(files("train", "main"), ElementsAre("main/train-00000-of-00001.parquet"));
  EXPECT_THAT([&] { return files("train", "man"); }, refuses("no folder for the configuration \"man\""));
}

TEST_F(Sources, AReadmeListsTheConfigurations) {
  add({"train.jsonl", "en/a.jsonl", "en/b.jsonl", "en/deep/c.jsonl", "fr/dev.jsonl", "fr/train.jsonl"});
  const std::string configs = R"(---
configs:
- config_name: 2024
  data_files:
  - {split: train, path: [en/b.jsonl, ./en/*.jsonl]}
  - {split: hard, path: "en/**/c.*"}
- {config_name: gone, data_files: en/z.jsonl}
- {config_name: bare, data_files: train.jsonl, column_names: [text]}
- config_name: fr
  data_dir: fr
  encoding: cp1252
)";
  folder.write("README.md", configs + "---\n# Caf\xe9\n");
  EXPECT_THAT(files("train", "2024"), ElementsAre("en/b.jsonl", "en/a.jsonl"));
  EXPECT_THAT(files("hard", "2024"), ElementsAre("en/deep/c.jsonl"));
  EXPECT_THAT([&] { return files("train"); }, refuses("no default", R"("2024", "gone")", "--dataset_config"));
  EXPECT_THAT([&] { return files("train", "en"); }, refuses("no configuration \"en\""));
  EXPECT_THAT([&] { return files("train", "gone"); }, refuses("no file \"en/z.jsonl\""));
  EXPECT_THAT([&] { return files("train", "bare"); }, refuses("sets column_names"));

  folder.write("README.md", configs + "  default: true\n---\n");
  EXPECT_THAT(files("validation"), ElementsAre("fr/dev.jsonl"));
  EXPECT_EQ(Source{folder.path()}.select().options.encoding, "cp1252");
  folder.write("README.md", "---\nconfigs:\n- config_name: a\n- data_dir: fr\n---\n");
  EXPECT_THAT([&] { return files("train"); }, refuses("README.md:4:", "needs a config_name"));
}

TEST_F(Sources, APatternTakesItsFilesInOrder) {
  add({"b.jsonl", "a.jsonl", "c.txt"});
  EXPECT_THAT(Source{folder / "*.jsonl"}.files(), ElementsAre(folder / "a.jsonl", folder / "b.jsonl"));
  EXPECT_THAT([&] { return Source{folder / "*.csv"}.files(); }, refuses("no file matches"));
  add({"x/y/d.jsonl"});
  EXPECT_THAT(Source{folder / "**/[ad].jsonl"}.files(), ElementsAre(folder / "a.jsonl", folder / "x/y/d.jsonl"));
  for (const char* name : {"rows.jsonl", "data/rows.jsonl", "./a/b", "rows"}) {
    EXPECT_THAT([&] { return Source{name}.has_splits(); }, refuses("no data file", "Check the path"));
  }
}

TEST_F(Sources, OnlyTheSplitsFilesComeFromTheHubAndThenFromItsCache) {
  HubServer server;
  use(server);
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

TEST_F(Sources, ARevisionPinsADataSetAndItsReadmeHolds) {
  HubServer server;
  use(server);
  server.files = {{"README.md", "---\nconfigs:\n- {config_name: a, data_files: b.jsonl}\n---"},
                  {"b.jsonl", "old"},
                  {"train.jsonl", "other"}};
  const std::string old = Source{"org/rows"}.select().commit;
  EXPECT_EQ(old, server.commit);
  server.commit = std::string(40, 'b');
  server.files["b.jsonl"] = "new";
  const auto content = [](const std::string& revision) {
    return read_file(Source{.name = "org/rows", .revision = revision}.files().at(0));
  };
  EXPECT_EQ(content(""), "new");
  EXPECT_EQ(content(old), "old");
  EXPECT_THAT([&] { return content("v9"); }, refuses("no revision \"v9\""));
  EXPECT_THAT([&] { return Source({.name = folder.path(), .revision = old}).files(); }, refuses("not on the hub"));
}

TEST_F(Sources, WhatHuggingfaceHubDownloadedOpensWithoutTheHub) {
  HubServer server;
  use(server);
  const std::string snapshot = "datasets--org--rows/snapshots/" + server.commit;
  folder.write("datasets--org--rows/refs/main", server.commit);
  const Path file = folder.write(snapshot + "/data/train-00000-of-00001.jsonl", "a");
  folder.write(snapshot + "/data/test-00000-of-00002.jsonl", "b");
  for (const char* variable : {"HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE"}) {
    ::setenv(variable, "1", 1);
    const Selection selection = Source{"org/rows"}.select();
    EXPECT_THAT(selection.files, ElementsAre(file));
    EXPECT_THAT(selection.warnings, ElementsAre(HasSubstr("only the files that were downloaded")));
    EXPECT_THAT([] { return Source({.name = "org/rows", .split = "test"}).files(); }, refuses("1 of the 2 shards"));
    ::unsetenv(variable);
  }
  EXPECT_TRUE(server.take_requests().empty());
}

}  // namespace
}  // namespace burnish::testing
