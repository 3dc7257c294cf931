#include <set>

#include "tiny_model.h"

namespace burnish {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::refuses;
using ::testing::SizeIs;

using SftData = testing::RowsTest;

std::string texts(const std::vector<std::string>& values) {
  std::string lines;
  for (const std::string& value : values) lines += to_line({{"text", value}}) + "\n";
  return lines;
}

std::string numbered_rows(int count) {
  std::string lines;
  for (int i = 0; i < count; ++i) lines += texts({std::to_string(i)});
  return lines;
}

std::vector<int64_t> lines_of(const Dataset& dataset) {
  std::vector<int64_t> lines;
  for (const Row& row : dataset.rows) {
    for (const Example& example : row) lines.push_back(example.line);
  }
  return lines;
}

TEST_F(SftData, APromptLongerThanMaxLengthIsDroppedAndCounted) {
  const std::string too_long = "{\"prompt\": \"a long one\", \"completion\": \"a\"}\n";
  set("max_length", "4");
  for (const char* packing : {"false", "true"}) {
    set("packing", packing);
    const Dataset dataset = load(too_long + R"({"prompt": "q", "completion": "a"})");
    EXPECT_THAT(show(dataset), ElementsAre("q[a</s>]"));
    EXPECT_THAT(dataset.notes, ElementsAre("Dropped 1 row (line 1) with no target within max_length 4."));
    EXPECT_THAT([&] { load(too_long); }, refuses("train.jsonl", "max_length 4", "12 tokens", "Raise max_length"));
  }
}

TEST_F(SftData, TruncationIsCountedAndALostEndOfTurnIsNoted) {
  set("max_length", "4");
  const Dataset dataset = load(texts({"abc", "abcd", "abcdefg"}));
  EXPECT_THAT(show(dataset), ElementsAre("a[bc</s>]", "a[bcd]", "a[bcd]"));
  EXPECT_THAT(dataset.notes, ElementsAre("Truncated 2 rows (lines 2, 3) to max_length 4; the longest row has 8 tokens.",
                                         HasSubstr("cut the EOS or end of turn off 2 rows")));

  set("truncation_mode", "keep_end");
  EXPECT_THAT(show(texts({"abcdefg"})), ElementsAre("e[fg</s>]"));
  EXPECT_THAT(load(texts({"abcdefg"})).notes, SizeIs(1));
}

TEST_F(SftData, MaxLengthIs1024OrNone) {
  const std::string row = texts({std::string(2000, 'a')});
  EXPECT_EQ(load(row).token_count(), 1024);
  set("max_length", "null");
  EXPECT_EQ(load(row).token_count(), 2001);
  EXPECT_EQ(load(row).target_count(), 2000);
}

TEST_F(SftData, PackingFillsRowsByEachStrategy) {
  const std::string lines = texts({"a", "bbbbbbb", "ccc", "dd", "e"});
  set("max_length", "6");
  set("packing", "true");
  EXPECT_THAT(show(lines), ElementsAre("b[bbbbb]", "c[cc</s>]|a[</s>]", "d[d</s>]|e[</s>]"));
  set("packing_strategy", "bfd_split");
  EXPECT_THAT(show(lines), ElementsAre("b[bbbbb]", "c[cc</s>]|a[</s>]", "d[d</s>]|b[</s>]", "e[</s>]"));
  set("packing_strategy", "wrapped");
  EXPECT_THAT(show(lines), ElementsAre("a[</s>]|b[bbb]", "b[bb</s>]|c[c]", "c[</s>]|d[d</s>]"));
}

TEST_F(SftData, PackingStartsAfreshEveryThousandExamples) {
  set("max_length", "6");
  set("packing", "true");
  const Dataset dataset = load(texts(std::vector<std::string>(1001, "a")));
  ASSERT_THAT(dataset.rows, SizeIs(335));
  EXPECT_THAT(dataset.rows[333], SizeIs(1));
}

TEST_F(SftData, ValSizeHoldsOutRowsChosenByTheSeedBeforePacking) {
  options.splits.dataset_name = {folder.write("rows.jsonl", numbered_rows(100))};
  set("val_size", "0.07");
  const auto held_out = [&](uint64_t seed) {
    return lines_of(*load_sft_data(options, formatter(), {seed, Need::training}).eval);
  };
  const std::vector<int64_t> first = held_out(1);
  EXPECT_THAT(first, SizeIs(7));
  EXPECT_NE(held_out(2), first);

  set("val_size", "7");
  set("packing", "true");
  set("eval_packing", "false");
  const Splits splits = load_sft_data(options, formatter(), {1, Need::both});
  EXPECT_EQ(lines_of(*splits.eval), first);
  EXPECT_THAT(splits.eval->rows, SizeIs(7));
  ASSERT_THAT(splits.train.rows, SizeIs(1));
  EXPECT_THAT(splits.train.rows[0], SizeIs(93));
  EXPECT_THAT(lines_of(splits.train), ::testing::Each(::testing::Not(::testing::AnyOfArray(first))));

  set("val_size", "100");
  EXPECT_THAT([&] { held_out(1); }, refuses("val_size 100 leaves none"));
}

TEST_F(SftData, EvaluationRowsComeFromASplitOrAFile) {
  const auto splits = [&](Need need) { return load_sft_data(options, formatter(), {0, need}); };
  options.splits.dataset_name = {folder.write("set/train.jsonl", texts({"ab"}))};
  EXPECT_THAT([&] { splits(Need::both); }, refuses("evaluation needs rows", "--eval_dataset_name", "--val_size"));

  options.splits.dataset_name = {folder / "set"};
  folder.write("set/test.json", texts({"cd"}));
  EXPECT_FALSE(splits(Need::training).eval);
  EXPECT_THAT(show(*splits(Need::both).eval), ElementsAre("c[d</s>]"));
  set("eval_dataset", folder.write("other.jsonl", texts({"ef"})));
  set("dataset_train_split", "test");
  EXPECT_THAT(show(*splits(Need::training).eval), ElementsAre("e[f</s>]"));
  EXPECT_EQ(splits(Need::training).train.source, folder / "set/test.json");
}

TEST_F(SftData, EvaluationAloneReadsNoTrainingRows) {
  const auto rows = [&] {
    const Splits splits = load_sft_data(options, formatter(), {0, Need::evaluation});
    EXPECT_THAT(splits.train.rows, SizeIs(0));
    return show(*splits.eval);
  };
  EXPECT_THAT(rows, refuses("no data set is named"));
  options.splits.dataset_name = {folder.write("one.jsonl", texts({"ab"}))};
  EXPECT_THAT(rows(), ElementsAre("a[b</s>]"));

  options.splits.dataset_name = {folder.write("set/train.jsonl", "broken").parent_path()};
  EXPECT_THAT(rows, refuses("has no split \"test\". It holds \"train.jsonl\"."));
  folder.write("set/test.jsonl", texts({"cd"}));
  EXPECT_THAT(rows(), ElementsAre("c[d</s>]"));

  options.splits = {.eval_dataset_name = folder.write("other.jsonl", texts({"ef"}))};
  EXPECT_THAT(rows(), ElementsAre("e[f</s>]"));
}

TEST_F(SftData, EvaluationAloneHoldsOutTheRowsThatTrainingDid) {
  options.splits = {
      .dataset_name = {folder.write("rows.jsonl", numbered_rows(50) + "{}")}, .val_size = 5, .skip_bad_rows = true};
  const Dataset alone = *load_sft_data(options, formatter(), {3, Need::evaluation}).eval;
  EXPECT_EQ(testing::listed(alone.rows),
            testing::listed(load_sft_data(options, formatter(), {3, Need::training}).eval->rows));
  EXPECT_THAT(alone.notes, ::testing::Contains("Skipped 1 bad row."));
}

TEST_F(SftData, ShufflingReordersRowsTheSameWayEachTime) {
  const Dataset ordered = load(numbered_rows(50));
  set("shuffle_dataset", "true");
  const Dataset shuffled = load(numbered_rows(50));
  EXPECT_NE(lines_of(shuffled), lines_of(ordered));
  EXPECT_THAT(lines_of(shuffled), ::testing::UnorderedElementsAreArray(lines_of(ordered)));
  EXPECT_EQ(load(numbered_rows(50)).fingerprint(), shuffled.fingerprint());
}

TEST_F(SftData, SkippedRowsAreListedInTheNotes) {
  set("skip_bad_rows", "true");
  const Dataset dataset = load("{\"text\": null}\n" + texts({"ab"}));
  EXPECT_THAT(lines_of(dataset), ElementsAre(2));
  EXPECT_THAT(dataset.notes, ElementsAre("Skipped 1 bad row.", HasSubstr("train.jsonl:1: \"text\" is null")));
}

TEST_F(SftData, OptionsThatCannotBeHonouredAreRefused) {
  const auto with = [&](const std::vector<std::pair<std::string, std::string>>& settings) {
    return [this, settings] {
      options = {};
      for (const auto& [name, value] : settings) set(name, value);
      load(texts({"ab"}));
    };
  };
  EXPECT_THAT(with({{"packing", "true"}, {"max_length", "null"}}), refuses("packing", "max_length"));
  EXPECT_THAT(with({{"packing", "true"}, {"truncation_mode", "keep_end"}}), refuses("keep_end", "packing"));
  EXPECT_THAT(with({{"val_size", "0.1"}, {"eval_dataset", "x"}}), refuses("val_size", "eval_dataset_name"));
  EXPECT_THAT(with({{"val_size", "1.5"}}), refuses("neither a share nor a count"));
  EXPECT_THAT(with({{"dataset_train_split", "dev"}}), refuses("dataset_train_split", "has no splits"));
  EXPECT_THAT(with({{"dataset_kwargs", "skip"}}), refuses("dataset_kwargs"));
}

std::string fingerprint_of(const std::vector<Row>& rows) { return Rows(rows).summary().fingerprint; }

TEST(Dataset, TheFingerprintSeesTokensTargetsAndBoundariesButNotLines) {
  const Example a{.tokens = {1, 2}, .is_target = {0, 1}};
  const std::vector<std::vector<Row>> variants = {{{a}, {a}},
                                                  {{a, a}},
                                                  {{{.tokens = {1, 2, 1, 2}, .is_target = {0, 1, 0, 1}}}},
                                                  {{a}, {{.tokens = {1, 3}, .is_target = {0, 1}}}},
                                                  {{a}, {{.tokens = {1, 2}, .is_target = {0, 0}}}}};
  std::set<std::string> fingerprints;
  for (const auto& rows : variants) fingerprints.insert(fingerprint_of(rows));
  EXPECT_THAT(fingerprints, SizeIs(variants.size()));

  Example moved = a;
  moved.line = 9;
  EXPECT_EQ(fingerprint_of({{a}, {moved}}), fingerprint_of(variants[0]));
}

TEST(Dataset, TheFingerprintSeesMarginsLabelsAndCutOffTokensOnlyWhenSet) {
  std::vector<Example> variants(6, {.tokens = {1, 2}, .is_target = {0, 1}});
  variants[1].margin = 1;
  variants[2].margin = 2;
  variants[3].desirable = true;
  variants[4].cut_off = {3};
  variants[5].cut_off = {4};
  std::set<std::string> fingerprints;
  for (const Example& example : variants) fingerprints.insert(fingerprint_of({{example}}));
  EXPECT_THAT(fingerprints, SizeIs(variants.size()));
  // Checkpoints hold this.
  EXPECT_EQ(fingerprint_of({{variants[0]}}), "118e4b0ba3d093a8ae948333329b5ec3dbb86cf8dc8dbcfdd1ea74cbaf3e56ea");
}

}  // namespace
}  // namespace burnish
