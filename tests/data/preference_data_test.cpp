#include "preference_fixture.h"

namespace burnish {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::labelled_line;
using testing::pair_line;
using testing::refuses;
using ::testing::SizeIs;

class PreferenceData : public testing::PreferenceTest {
 protected:
  std::vector<std::string> show_mismatched(const Dataset& dataset) {
    const std::vector<Row> rows = testing::listed(dataset.rows);
    std::vector<const Example*> examples;
    examples.reserve(rows.size());
    for (const Row& row : rows) examples.push_back(&row.front());
    std::vector<Row> result;
    for (const Example& example : mismatched(examples, preference.max_length)) {
      EXPECT_EQ(example.line, examples[result.size()]->line);
      result.push_back({example});
    }
    return show(Dataset{.rows = Rows(result)});
  }
};

TEST_F(PreferenceData, APromptOfMaxLengthIsDroppedAndCounted) {
  set("max_length", "4");
  const std::string too_long = pair_line("long", "a", "b");
  for (const PreferenceForm form : {PreferenceForm::pairs, PreferenceForm::labelled}) {
    preference.form = form;
    const Dataset dataset = load(too_long + pair_line("qq", "a", "b"));
    EXPECT_EQ(dataset.token_count(), 8);
    EXPECT_THAT(dataset.notes, ElementsAre(::testing::ContainsRegex("Dropped .*1\\) with no target .* max_length 4")));
    EXPECT_THAT([&] { load(too_long); }, refuses("train.jsonl", "max_length 4", "6 tokens", "Raise max_length"));
  }
}

TEST_F(PreferenceData, APairWithNoTargetOnOneSideIsDropped) {
  const Dataset dataset = load(pair_line("", "ab", "") + pair_line("q", "a", ""));
  EXPECT_THAT(show(dataset), ElementsAre("q[a</s>]|q[</s>]"));
  EXPECT_THAT(dataset.notes, ElementsAre(HasSubstr("Dropped 1 row (line 1) with no target")));
}

TEST_F(PreferenceData, AContextThatWouldBeLostIsRefused) {
  EXPECT_THAT([&] { load(R"({"context": "c", "prompt": "q", "chosen": "a", "rejected": "b"})"); },
              refuses("the column \"context\"", "--ignore_fields context"));
}

TEST_F(PreferenceData, EachSideIsTruncatedByItself) {
  set("max_length", "4");
  const Dataset dataset = load(pair_line("pq", "a", "bcd"));
  EXPECT_THAT(show(dataset), ElementsAre("pq[a</s>]|pq[bc]"));
  EXPECT_THAT(dataset.rows[0][1].cut_off, IsEmpty());
  EXPECT_THAT(dataset.notes, ElementsAre("Truncated 1 row (line 1) to max_length 4; the longest row has 6 tokens.",
                                         HasSubstr("cut the EOS or end of turn off 1 row")));

  set("truncation_mode", "keep_end");
  EXPECT_THAT(show(pair_line("a long one", "a", "bcdef")), ElementsAre("ne[a</s>]|d[ef</s>]"));
}

TEST_F(PreferenceData, PromptAndCompletionAreCutBeforeTheWhole) {
  set("max_prompt_length", "2");
  set("max_completion_length", "3");
  const std::string lines = pair_line("a long one", "a", "bcde") + pair_line("pq", "ab", "cd");
  const Dataset dataset = load(lines);
  EXPECT_THAT(show(dataset), ElementsAre("ne[a</s>]|ne[bcd]", "pq[ab</s>]|pq[cd</s>]"));
  EXPECT_THAT(dataset.notes, ElementsAre(HasSubstr("1 row (line 1), to max_prompt_length 2"),
                                         HasSubstr("1 row (line 1), to max_completion_length 3"),
                                         HasSubstr("cut the EOS or end of turn off 1 row")));
  set("max_length", "3");
  EXPECT_THAT(show(lines), ElementsAre("ne[a]|ne[b]", "pq[a]|pq[c]"));
}

TEST_F(PreferenceData, IdenticalSidesAreKeptAndNoted) {
  set("max_length", "3");
  const Dataset dataset = load(pair_line("q", "a", "a") + pair_line("q", "a", "b") + pair_line("q", "abc", "abd"));
  EXPECT_THAT(dataset.rows, SizeIs(3));
  EXPECT_THAT(dataset.notes.back(), HasSubstr("identical in 2 rows (lines 1, 3)"));
}

TEST_F(PreferenceData, AWholePairWithALongSideIsDroppedNotCut) {
  preference.form = PreferenceForm::whole_pairs;
  set("max_length", "3");
  const std::string too_long = pair_line("q", "a", "bc") + pair_line("q", "abc", "b");
  const Dataset dataset = load(too_long + pair_line("q", "a", "b"));
  EXPECT_THAT(show(dataset), ElementsAre("qa[</s>]|qb[</s>]"));
  EXPECT_THAT(dataset.notes,
              ElementsAre(HasSubstr("Dropped 2 rows (lines 1, 2) with a side longer than max_length 3")));
  EXPECT_THAT([&] { load(too_long); }, refuses("train.jsonl", "max_length 3", "5 tokens", "Raise max_length"));
  set("max_length", "null");
  EXPECT_THAT(load(too_long).rows, SizeIs(2));
}

TEST_F(PreferenceData, PairsAreHeldOutBeforeTheyAreUnpaired) {
  preference.form = PreferenceForm::labelled;
  set("val_size", "3");
  std::string lines;
  for (int i = 0; i < 10; ++i) lines += pair_line(std::to_string(i), "a", "b");
  const Splits both = splits(lines, Need::both);
  EXPECT_THAT(both.train.rows, SizeIs(14));
  const std::vector<Row> rows = testing::listed(both.eval->rows);
  ASSERT_THAT(rows, SizeIs(6));
  for (size_t i = 0; i < rows.size(); i += 2) {
    EXPECT_EQ(rows[i][0].line, rows[i + 1][0].line);
    EXPECT_TRUE(rows[i][0].desirable && rows[i][0].tokens[1] == 'a');
    EXPECT_FALSE(rows[i + 1][0].desirable);
  }

  const Splits alone = splits(lines, Need::evaluation);
  EXPECT_THAT(alone.train.rows, IsEmpty());
  EXPECT_EQ(testing::listed(alone.eval->rows), rows);
}

TEST_F(PreferenceData, OneLabelThroughoutIsNoted) {
  preference.form = PreferenceForm::labelled;
  const std::string bad = labelled_line("q", "a", false);
  EXPECT_THAT(load(bad + bad).notes, ElementsAre(HasSubstr("Every label is false")));
  EXPECT_THAT(load(bad + labelled_line("q", "b", true)).notes, IsEmpty());
}

TEST_F(PreferenceData, AMismatchedCompletionIsCutForItsNewPrompt) {
  preference.form = PreferenceForm::labelled;
  set("max_length", "5");
  const std::string lines =
      labelled_line("long", "abcdefghij", true) + labelled_line("p", "xy", false) + labelled_line("qr", "z", true);
  const Dataset dataset = load(lines);
  EXPECT_THAT(show(dataset), ElementsAre("long[a]", "p[xy</s>]", "qr[z</s>]"));
  EXPECT_TRUE(dataset.rows[0][0].desirable);
  EXPECT_THAT(dataset.rows[0][0].cut_off, ElementsAre('b', 'c', 'd', 'e', 'f'));
  EXPECT_THAT(show_mismatched(dataset), ElementsAre("long[z]", "p[abcd]", "qr[xy</s>]"));
  EXPECT_THAT(show_mismatched({}), IsEmpty());

  set("max_completion_length", "2");
  EXPECT_THAT(show_mismatched(load(lines)), ElementsAre("long[z]", "p[ab]", "qr[xy]"));
}

TEST(PreferenceDataOptions, EachFormDeclaresOnlyItsOwn) {
  const auto declares = [](PreferenceForm form, std::string_view name) {
    PreferenceDataOptions options{.form = form};
    OptionTable table;
    options.declare(table);
    return table.find(name) != nullptr;
  };
  EXPECT_TRUE(declares(PreferenceForm::whole_pairs, "val_size"));
  EXPECT_FALSE(declares(PreferenceForm::whole_pairs, "max_prompt_length"));
  EXPECT_TRUE(declares(PreferenceForm::labelled, "max_prompt_length"));
}

TEST(PreferenceDataOptions, ALabelledRowCannotKeepItsEnd) {
  PreferenceDataOptions options{.form = PreferenceForm::labelled};
  OptionTable table;
  options.declare(table);
  EXPECT_EQ(table.find("truncation_mode")->choices, (std::vector<std::string>{"keep_start", "balanced", "drop"}));
}

}  // namespace
}  // namespace burnish
