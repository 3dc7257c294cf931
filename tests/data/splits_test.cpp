#include <future>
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
    return load_sft_data(options, with, {.note = [&](std::string_view) { ++preparations; }});
  }
  Splits prepare() { return prepare(formatter()); }
  /// Each row's text.
  std::string names(const Dataset& data) const {
    const Tokenizer tokenizer = formatter().tokenizer();
    std::string all;
    for (const Row& row : data.rows) all += tokenizer.decode(row[0].tokens, Specials::without);
    return all;
  }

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
  for (const std::string& row : show(*splits.eval)) EXPECT_THAT(show(splits.train), ::testing::Not(Contains(row)));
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
  const Path old = folder.write("cache/" + std::string(64, 'a') + ".lock", "");
  const Path foreign = folder.write("cache/notes.txt", "");
  for (const Path& file : {old, foreign}) last_write_time(file, last_write_time(file) - std::chrono::days(31));
  const Row row = prepare().train.rows[7];
  EXPECT_FALSE(exists(old));
  EXPECT_TRUE(exists(foreign));

  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder / "cache")) {
    if (entry.path().extension() == ".records") std::filesystem::resize_file(entry, 100);
  }
  EXPECT_EQ(prepare().train.rows[7], row);
  EXPECT_EQ(preparations, 2);
}

}  // namespace
}  // namespace burnish::testing
