#include <future>
#include <map>
#include <set>

#include <fmt/format.h>

#include "tiny_model.h"

namespace burnish::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct DataSets : RowsTest {
  /// The rows "a0", "a1" and so on, for the name "a".
  std::string texts(const std::string& name, int count, size_t padding = 0) const {
    std::string lines;
    for (int i = 0; i < count; ++i) lines += fmt::format("{}{}{}\n", name, i, std::string(padding, '.'));
    return folder.write(name + ".txt", lines);
  }
  Splits prepare(const Formatter& with) {
    return load_sft_data(options, with, {.need = need, .note = [&](std::string_view) { ++preparations; }});
  }
  Splits prepare() { return prepare(formatter()); }
  /// Each row's text.
  std::string names(const Dataset& data) const {
    const Tokenizer tokenizer = formatter().tokenizer();
    std::string all;
    for (const Row& row : data.rows) all += tokenizer.decode(row[0].tokens, Specials::without);
    return all;
  }

  /// What the job says of its files.
  std::vector<std::string> told() const {
    std::vector<std::string> lines;
    const auto say = [&](std::string_view text) { lines.emplace_back(text); };
    load_sft_data(options, formatter(), {.need = need, .tell = say, .warn = say});
    return lines;
  }
  void expect_apart(const Splits& splits) const {
    for (const std::string& row : show(*splits.eval)) EXPECT_THAT(show(splits.train), ::testing::Not(Contains(row)));
  }

  Need need = Need::training;
  std::atomic<int> preparations = 0;
};

TEST_F(DataSets, AlpacaRowsAreChats) {
  EXPECT_THAT(show(R"({"instruction": "Add", "input": "1 1", "output": "2", "system": "S", "history": [["q", "a"]]}
                      {"instruction": "Hi", "input": "", "output": "Ho"}
                      {"instruction": "Hi", "output": "Ho", "text": "whole"})"),
              ElementsAre("<turn>system:S<end>\n<turn>user:q<end>\n<turn>assistant:a<end>\n<turn>user:Add\n1 "
                          "1<end>\n<turn>assistant:[2<end>\n]",
                          "<turn>user:Hi<end>\n<turn>assistant:[Ho<end>\n]", "w[hole</s>]"));
  EXPECT_THAT([&] { load(R"({"instruction": "Hi", "output": null})"); }, refuses(":1: \"output\" is null"));
}

TEST_F(DataSets, ColumnsCanBeRenamedAndAnUnknownFormListsThem) {
  const std::string rows = "Frage;Antwort;text\nwas;das;other\n";
  EXPECT_THAT([&] { load(R"({"q": "a", "r": "b"})"); }, refuses(R"("q", "r")", "\"messages\"", "--dataset_columns"));
  options.splits.dataset_columns = {"prompt=frage", R"({"completion": "Antwort"})"};
  EXPECT_THAT(show(rows), ElementsAre("was[das</s>]"));
  options.splits.dataset_columns = {"prompt=Fage"};
  EXPECT_THAT([&] { load(rows); }, refuses("no \"Fage\"", "\"Frage\""));
  options.splits.dataset_columns = {"prompt"};
  EXPECT_THAT([&] { load(rows); }, refuses("OURS=THEIRS"));
}

TEST_F(DataSets, WeightsAreSharesOfTheMixture) {
  options.splits.dataset_name = {texts("a", 6), texts("b", 2)};
  EXPECT_EQ(names(prepare().train), "a0a1a2a3a4a5b0b1");
  set("dataset_weights", "2 1");
  EXPECT_EQ(names(prepare().train), "a0a1a2a3b0b1");
  EXPECT_THAT(prepare().train.notes, ElementsAre(HasSubstr("take 4 rows from the 6")));
  set("dataset_oversampling", "true");
  EXPECT_EQ(names(prepare().train), "a0a1a2a3a4a5b0b1b0");
  set("dataset_weights", "1");
  EXPECT_THAT([&] { prepare(); }, refuses("1 weight for 2 data sets"));
}

TEST_F(DataSets, TrlsListOfSetsIsRead) {
  const Path pairs =
      folder.write("pairs/dev.jsonl", R"({"text": "c", "prompt": "p", "completion": "q"})").parent_path();
  options.splits.datasets = {to_line({{"path", "text"}, {"data_files", texts("a", 5)}, {"fraction", 0.75}}),
                             to_line({{"path", pairs}, {"split", "dev"}, {"columns", {"text"}}, {"fraction", 0.25}})};
  EXPECT_EQ(names(prepare().train), "a0a1a2c");
  options.splits.datasets = {R"({"path": "a", "weight": 1})"};
  EXPECT_THAT([&] { prepare(); }, refuses("\"weight\" is no key", "fraction"));
}

TEST_F(DataSets, ARepeatedRowIsNeverHeldOutToo) {
  options.splits = {.dataset_name = {texts("a", 9), texts("b", 3)},
                    .dataset_weights = {1, 1},
                    .dataset_oversampling = true,
                    .val_size = 4};
  const Splits splits = prepare();
  EXPECT_EQ(splits.train.rows.size(), 12);
  ASSERT_EQ(splits.eval->rows.size(), 4);
  expect_apart(splits);
}

TEST_F(DataSets, NumSamplesRepeatsOnlyTheRowsThatAreNotHeldOut) {
  for (const auto& [samples, trained, held] : {std::tuple(40, 38, 2), std::tuple(5, 4, 1)}) {
    options.splits = {.datasets = {to_line({{"path", texts("a", 10)}, {"num_samples", samples}})}, .val_size = 0.2};
    const Splits splits = prepare();
    EXPECT_EQ(splits.train.rows.size(), trained);
    EXPECT_EQ(splits.eval->rows.size(), held);
    expect_apart(splits);
  }
}

TEST_F(DataSets, AFileThatIsReadTwiceLeavesNoCopyOfAHeldOutRow) {
  options.splits = {.dataset_name = {texts("a", 20)}, .dataset_train_split = "train+train[:15]", .val_size = 6};
  expect_apart(prepare());
}

TEST_F(DataSets, AFolderIsEvaluatedOnItsTestSplit) {
  folder.write("set/train.txt", "a\n");
  options.splits = {.dataset_name = {folder / "set"}, .eval_datasets = {folder / "set/."}};
  EXPECT_THAT([&] { prepare(); }, refuses("no file for the split \"test\""));
  folder.write("set/test.txt", "b\n");
  EXPECT_EQ(names(*prepare().eval), "b");

  options.splits.eval_datasets = {folder.write("other/rows.txt", "c\n").parent_path()};
  EXPECT_EQ(names(*prepare().eval), "c");
  options.splits.dataset_name = {folder / "other/"};
  EXPECT_THAT([&] { prepare(); }, refuses("no file for the split \"test\""));
}

TEST_F(DataSets, TheEvaluationsFileIsLeftOutOfAFolderOrPattern) {
  texts("set/a", 1);
  for (const char* name : {"set", "set/*.txt"}) {
    options.splits = {.dataset_name = {folder / name}, .eval_dataset_name = texts("set/b", 1)};
    EXPECT_EQ(names(prepare().train), "set/a0");
    EXPECT_THAT(told(), Contains(::testing::ContainsRegex("Left out as evaluated on: .*b.txt")));
  }
  options.splits = {.dataset_name = {folder.write("one/train_test.txt", "a\n").parent_path()}};
  need = Need::both;
  EXPECT_THAT([&] { prepare(); }, refuses("train and test are both \"train_test.txt\"", "--val_size"));
}

TEST_F(DataSets, EvaluationRowsThatAreTrainedOnAreCounted) {
  options.splits = {.dataset_name = {texts("a", 3)}, .eval_dataset_name = folder.write("b.txt", "b\na2\nc\na0\n")};
  EXPECT_THAT(prepare().eval->notes, ElementsAre(HasSubstr("also hold 2 rows (lines 2, 4)")));
  folder.write("b.txt", "b\n");
  EXPECT_THAT(prepare().eval->notes, ElementsAre());
}

TEST_F(DataSets, ASliceRunsAcrossFiles) {
  folder.write("set/train-0.txt", "0\n1\n2\n");
  folder.write("set/train-1.txt", "3\n4\n5\n6\n7\n8\n9\n");
  folder.write("set/test.txt", "x\ny\n");
  options.splits.dataset_name = {folder / "set"};
  // A quarter of ten rows is two, since Python rounds a half to the even side.
  for (const auto& [split, rows] : std::map<std::string, std::string>{{"train[:50%]", "01234"},
                                                                      {"train[25%:75%]", "234567"},
                                                                      {"train[-20%:]", "89"},
                                                                      {"train[4:-3]", "456"},
                                                                      {"train[8:1_000] + test[:1]", "89x"},
                                                                      {"all", "0123456789xy"}}) {
    set("dataset_train_split", split);
    EXPECT_EQ(names(prepare().train), rows) << split;
  }
  for (const char* split : {"train[5]", "train[:101%]", "train[::2]", "train+"}) {
    options.splits.dataset_train_split = split;
    EXPECT_THAT([&] { prepare(); }, refuses("neither a split nor a slice")) << split;
  }
  set("dataset_train_split", "train[6:2]");
  EXPECT_THAT([&] { prepare(); }, refuses("no rows in that slice"));
}

TEST_F(DataSets, OneFileIsSlicedAsTheSplitTrain) {
  options.splits = {
      .dataset_name = {texts("a", 5)}, .dataset_train_split = "train[:-2]", .dataset_test_split = "train[-2:]"};
  need = Need::both;
  const Splits splits = prepare();
  EXPECT_EQ(names(splits.train), "a0a1a2");
  EXPECT_EQ(names(*splits.eval), "a3a4");
  EXPECT_EQ(splits.eval->origins.describe(splits.eval->rows[0][0].line), "line 4");
}

TEST_F(DataSets, EveryRunSaysWhichFilesItReadsEvenFromTheCache) {
  texts("set/train-0", 1100, 1000);
  for (const char* name : {"set/train-1", "set/test", "set/extra"}) texts(name, 1);
  const std::string name = folder / "set";
  options.splits = {.dataset_name = {name}, .dataset_cache_dir = folder / "cache"};
  need = Need::both;
  for (int run = 0; run < 2; ++run) {
    EXPECT_THAT(told(), ElementsAre("Training rows from " + name +
                                        R"(, split train, in 2 files: "train-0.txt", "train-1.txt".)",
                                    name + R"(: Left out as in no split: "extra.txt".)",
                                    "Evaluation rows from " + name + R"(, split test, in 1 file: "test.txt".)"));
  }
}

TEST_F(DataSets, AnEntryMayListFilesForEachSplit) {
  const Json files = {{"train", {texts("b", 1), texts("a", 1)}}, {"test", texts("c", 1)}};
  options.splits.datasets = {to_line({{"path", "text"}, {"data_files", files}})};
  need = Need::both;
  const Splits splits = prepare();
  EXPECT_EQ(names(splits.train), "b0a0");
  EXPECT_EQ(names(*splits.eval), "c0");
}

TEST_F(DataSets, ARowOfALaterFileIsNamedByThatFile) {
  options.splits.dataset_name = {texts("a", 3), folder.write("b.jsonl", "\n{\"text\": \"longer\"}\n")};
  options.max_length = 4;
  EXPECT_THAT(prepare().train.notes, Contains(HasSubstr("b.jsonl:2) to max_length 4")));
  folder.write("b.jsonl", "\n{\"text\": 1}\n");
  EXPECT_THAT([&] { prepare(); }, refuses("b.jsonl:2: \"text\" is 1"));
}

TEST_F(DataSets, LocalInputsAreAllThatTheOptionsName) {
  const std::string held = texts("held", 1);
  const Path shards = folder.write("shards/train.jsonl", "").parent_path();
  const std::string a = texts("part-a", 1);
  const std::string b = texts("part-b", 1);
  EXPECT_THAT(
      local_inputs({.dataset_name = {folder / "part-*", "org/rows", folder / "typo"}, .eval_dataset_name = held}),
      ElementsAre(held, a, b));
  EXPECT_THAT(local_inputs({.datasets = {to_line({{"path", "text"}, {"data_files", a}})}, .eval_datasets = {shards}}),
              ElementsAre(a, shards));
}

TEST_F(DataSets, TheCacheIsKeyedByAllThatRowsDependOn) {
  options.splits = {.dataset_name = {texts("a", 1100, 1000)}, .val_size = 3, .dataset_cache_dir = folder / "cache"};
  options.max_length = 900;
  const Formatter shared = formatter();
  auto other_job = std::async(std::launch::async, [&] { return prepare(shared); });
  const Splits first = prepare(shared);
  const Splits second = other_job.get();
  EXPECT_EQ(preparations, 1);
  EXPECT_TRUE(std::ranges::equal(first.train.rows, second.train.rows));
  EXPECT_EQ(first.eval->fingerprint(), second.eval->fingerprint());
  EXPECT_THAT(second.train.notes, Contains(HasSubstr("Truncated 1,097 rows (lines 1, 2")));

  std::set<std::string> seen = {first.train.fingerprint()};
  const std::vector<std::function<void()>> changes = {
      [&] { options.max_length = 1024; }, [&] { set("eos_token", "<end>"); }, [&] { tiny.layout = {"<s>", "$A"}; },
      [&] {
        const Path file = options.splits.dataset_name[0];
        const auto time = last_write_time(file);
        write_file(file, read_file(file).replace(500'000, 20, 20, 'x'));
        last_write_time(file, time);
      }};
  for (const auto& change : changes) {
    change();
    EXPECT_TRUE(seen.insert(prepare().train.fingerprint()).second);
  }
}

TEST_F(DataSets, ADamagedEntryIsMadeAgainAndAnOldOneRemoved) {
  options.splits = {.dataset_name = {texts("a", 1100, 1000)}, .dataset_cache_dir = folder / "cache"};
  const auto hash = [](char digit) { return std::string(64, digit); };
  const auto aged = [&](const std::string& name) {
    const Path top = folder / "cache" / *Path(name).begin();
    folder.write("cache/" + name, "");
    last_write_time(top, last_write_time(top) - std::chrono::days(31));
    return top;
  };
  const std::vector<Path> old = {aged(hash('a') + ".burnish-lock"), aged(hash('a') + "/train.records"),
                                 aged("." + hash('b') + ".partial/.train.json.partial")};
  folder.write("cache/" + hash('e') + "/train.records", "");
  const std::vector<Path> foreign = {aged("notes.txt"),
                                     aged(hash('c')),
                                     aged(hash('c') + ".lock"),
                                     aged(hash('c') + ".json"),
                                     aged(hash('d') + "/train.json"),
                                     aged(hash('e') + "/notes.txt")};
  const Row row = prepare().train.rows[7];
  for (const Path& path : old) EXPECT_FALSE(exists(path)) << path;
  for (const Path& path : foreign) EXPECT_TRUE(exists(path)) << path;

  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder / "cache")) {
    if (entry.path().extension() == ".records") std::filesystem::resize_file(entry, 100);
  }
  EXPECT_EQ(prepare().train.rows[7], row);
  EXPECT_EQ(preparations, 2);
}

}  // namespace
}  // namespace burnish::testing
