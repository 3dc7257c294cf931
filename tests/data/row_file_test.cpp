#include <fmt/format.h>

#include "data/readers/row_stream.h"
#include "support/files.h"

namespace burnish {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::refuses;

struct Read {
  std::vector<std::string> rows;
  std::vector<std::string> notes;
};

class RowFiles : public ::testing::Test {
 protected:
  /// Each row as "LINE:VALUE", from its text field "v".
  Read read(std::string_view content, BadRows policy = BadRows::fail_and_offer_skip,
            std::string_view name = "rows.jsonl") const {
    const Path file = folder.write(name, content);
    RowStream stream({.name = file, .files = {file}, .bad_rows = policy, .options = options});
    std::vector<std::string> rows;
    stream.convert(
        [](const Json& row, int64_t line) { return fmt::format("{}:{}", line, field<std::string>(row, "v")); },
        [&](std::string row) { rows.push_back(std::move(row)); });
    return {rows, stream.finish().notes};
  }

  testing::TempFolder folder;
  FileOptions options;
};

TEST_F(RowFiles, EveryLayoutOfJsonReadsUnderEitherExtension) {
  for (const char* name : {"rows.json", "rows.jsonl"}) {
    const auto rows = [&](std::string_view content) { return read(content, BadRows::fail, name).rows; };
    EXPECT_THAT(rows("{\"v\":\"a\"}\n{\"v\":\"}\\\"{\\\\\"}"), ElementsAre("1:a", "2:}\"{\\"));
    EXPECT_THAT(rows(R"([{"v":"a"},{"v":"b"}])"), ElementsAre("1:a", "2:b"));
    EXPECT_THAT(rows("[\n  {\n    \"v\": \"a\"\n  },\n  {\"v\": \"b\"},\n]\n"), ElementsAre("2:a", "5:b"));
    EXPECT_THAT(rows("{\n\"v\": \"a\",\n\"w\": [\n{},\n{}\n]\n}\n{\"v\":\"b\"}{\"v\":\"c\"}"),
                ElementsAre("1:a", "8:b", "8:c"));
  }
}

TEST_F(RowFiles, AFileAsWindowsSavesItReadsLikeTheCleanOne) {
  const std::string text = "\r\n{\"v\":\"a\"}\r\n \r\n\r\n{\"v\":\"b\"}\r\n";
  std::string utf16 = "\xff\xfe";
  for (const char letter : text) utf16 += {letter, '\0'};
  for (const std::string& content : {text, "\xef\xbb\xbf" + text, utf16, text + "\x1a"}) {
    EXPECT_THAT(read(content).rows, ElementsAre("2:a", "5:b"));
  }
  EXPECT_THAT(read("{\"v\":\"a\"}\r{\"v\":\"b\"}\r").rows, ElementsAre("1:a", "2:b"));
  EXPECT_THAT(read("\xef\xbb\xbf{\"v\":\"a\"}\n\xef\xbb\xbf{\"v\":\"b\"}\n").rows, ElementsAre("1:a", "2:b"));
}

TEST_F(RowFiles, CommentLinesAndMarkdownFencesAreNoRows) {
  EXPECT_THAT(read("```json\n// exported\n{\"v\":\"# a\"}\n# {\"v\":\"b\"}\n```").rows, ElementsAre("3:# a"));
}

TEST_F(RowFiles, ABrokenLine60000IsReportedAsLine60000) {
  std::string lines;
  std::string array = "[";
  for (int line = 1; line <= 70'000; ++line) {
    const char* row = line == 60'000 || line == 60'001 || line == 69'999 ? R"({"v": "cut)" : R"({"v": "whole"})";
    lines += fmt::format("{}\n", row);
    array += fmt::format("{},\n", row);
  }
  EXPECT_THAT([&] { read(lines); }, refuses("rows.jsonl:60000: not valid JSON", "--skip_bad_rows"));
  EXPECT_THAT([&] { read(array + "]"); }, refuses("rows.jsonl:60000: not valid JSON"));
}

TEST_F(RowFiles, ErrorsInAnArrayNameTheLineAndColumn) {
  EXPECT_THAT([&] { read("[\n  {\"v\": \"a\"},\n  {\n    \"v\": oops\n  }\n]"); }, refuses(":4:", "column 10"));
  EXPECT_THAT([&] { read(R"([{"v": "a"}, {"v": oops}])"); }, refuses(":1:", "column 20"));
  EXPECT_THAT([&] { read("[\n  {\"v\": \"a\"},\n  {\n    \"v\": 3\n  }\n]"); }, refuses(":3: \"v\" is 3"));
  EXPECT_THAT([&] { read("[{\"v\": \"a\"},\n null]"); }, refuses(":2: the row is null"));
}

TEST_F(RowFiles, ARowOfAnArrayOnOneLineIsNamedByItsIndex) {
  EXPECT_THAT([&] { read(R"([{"v": "a"}, {"v": "b"}, {"v": 3}])"); }, refuses("rows.jsonl[2]: \"v\" is 3"));
  EXPECT_THAT([&] { read(R"([{"v": "a"}, {"v": oops}])"); }, refuses("rows.jsonl[1]:1: not valid JSON"));
  EXPECT_THAT([&] { read(R"([{"v": "a}, {"v": "b"}])"); }, refuses("rows.jsonl[0]:1: not valid JSON"));
  EXPECT_THAT([&] { read(R"({"data": [{"v": "a"}, null]})"); }, refuses("rows.jsonl[1]: the row is null"));
  const Origins origins{.files = {{"a.json", 0, /*is_indexed=*/true}}};
  EXPECT_EQ(origins.describe(std::vector<int64_t>{1, 8}), "indices 0, 7");
}

TEST_F(RowFiles, RowsMayBeUnderOneKey) {
  const std::string wrapped =
      "{\n\"tags\": [\"]\"], \"about\": {\"a\": [{}]},\n\"rows\": [\n{\"v\": \"a\"},\n{\"v\": \"b\"}\n], \"n\": 2}\n";
  EXPECT_THAT(read(wrapped).rows, ElementsAre("4:a", "5:b"));
  EXPECT_THAT(read("```json\n" + wrapped + "```").rows, ElementsAre("5:a", "6:b"));
  EXPECT_THAT(read(wrapped).notes, ElementsAre("The rows are the list under \"rows\"."));
  EXPECT_THAT(read(R"({"v": "a", "messages": [{"v": "b"}]})").rows, ElementsAre("1:a"));
  EXPECT_THAT(read("{\"v\": \"a\", \"w\": [{}]}\n{\"v\": \"b\"}").rows, ElementsAre("1:a", "2:b"));
  EXPECT_THAT([&] { read(wrapped.substr(0, wrapped.find("\n]"))); }, refuses("not valid JSON"));

  EXPECT_THAT([&] { read(R"({"rows": [{"w": 1}]})"); }, refuses("\"v\" is missing", "the list under \"rows\""));

  const std::string both = R"({"train": [{"v": "a"}], "test": [{"v": "b"}]})";
  EXPECT_THAT([&] { read(both); }, refuses(R"(under "train", "test")", "--dataset_field"));
  options.field = "test";
  EXPECT_THAT(read(both).rows, ElementsAre("1:b"));
  EXPECT_THAT([&] { read(wrapped); }, refuses("a list under \"test\"", "\"rows\""));
  EXPECT_THAT([&] { read("v\na\n", BadRows::fail, "rows.csv"); }, refuses("has no field \"test\""));
}

TEST_F(RowFiles, WhatPythonWritesForAFloatIsRead) {
  EXPECT_THAT(read(R"({"v": "NaN \" NaN", "w": [NaN, -Infinity, -1], "x": Infinity})").rows,
              ElementsAre("1:NaN \" NaN"));
  EXPECT_THAT([&] { read(R"({"v": NaN})"); }, refuses(":1: \"v\" is null"));
  EXPECT_THAT([&] { read(R"({"v": "a", "w": Nan})"); }, refuses("not valid JSON"));
}

TEST_F(RowFiles, AKeyThatIsThereTwiceMakesABadRow) {
  const std::string good = "{\"v\": \"a:\", \"w\": [{\"v\": 1}, {\"v\": 2}]}\n";
  const std::string rows = good + R"({"v": "b", "w": [{"role": "user", "x": {}, "role": "assistant"}]})";
  EXPECT_THAT([&] { read(rows); }, refuses("rows.jsonl:2:", "\"role\" twice", "--skip_bad_rows"));
  EXPECT_THAT(read(rows, BadRows::skip).rows, ElementsAre("1:a:"));
}

TEST_F(RowFiles, ALegacyEncodingIsReadOnlyWhenItIsNamed) {
  const std::string western = "{\"v\": \"a\"}\n{\"v\": \"caf\xe9 \x80\"}";
  EXPECT_THAT([&] { read(western); }, refuses("rows.jsonl:2: byte 0xe9", "legacy encoding", "--dataset_encoding"));
  options.encoding = "cp1252";
  EXPECT_THAT(read(western).rows, ElementsAre("1:a", "2:café €"));
  EXPECT_THAT(read("\xef\xbb\xbf{\"v\": \"é\"}").rows, ElementsAre("1:é"));
  // The second byte of this character is a backslash. Python's shift_jis, unlike iconv's, has one of its own too.
  options.encoding = "shift_jis";
  EXPECT_THAT(read("{\"v\": \"\x95\x5c\\n\"}").rows, ElementsAre("1:表\n"));
  EXPECT_THAT([&] { read(western); }, refuses("rows.jsonl:2: the text is not shift_jis", "dataset_encoding"));
  for (const char* name : {"klingon", "ascii//IGNORE"}) {
    options.encoding = name;
    EXPECT_THAT([&] { read(western); }, refuses("not the name of an encoding"));
  }

  std::string wide;
  for (const char letter : std::string(R"({"v": "a"})")) wide += {letter, '\0'};
  options.encoding = "";
  EXPECT_THAT([&] { read(wide); }, refuses("UTF-16 without", "--dataset_encoding"));
  options.encoding = "utf-16";
  EXPECT_THAT(read(wide).rows, ElementsAre("1:a"));
}

TEST_F(RowFiles, ABrokenRowTakesNoOtherRowWithIt) {
  for (const char* broken :
       {R"({"v": "open)", R"({"v": "open\)", R"({"v": "a")", R"({"v": "a",)", R"({"v":)", R"({"v": [)",
        R"({"v": "a"}})", R"({"v": "a"}"b"})", "{\"v\": \"two\nlines\"}", "{'v': 'a'}", "title, date", "7", "]"}) {
    const auto [rows, notes] =
        read(fmt::format("{{\"v\":\"a\"}}\n{}\n{{\"v\":\"b\"}}\n{{\"v\":\"c\"}}", broken), BadRows::skip);
    EXPECT_THAT(rows, ElementsAre("1:a", ::testing::EndsWith(":b"), ::testing::EndsWith(":c"))) << broken;
    EXPECT_THAT(notes, ElementsAre("Skipped 1 bad row.", HasSubstr("rows.jsonl:2:"))) << broken;
  }
}

TEST_F(RowFiles, SkippingListsTheEarliestRowsAndNeedsOneGoodOne) {
  std::string lines;
  for (int line = 1; line <= 500; ++line) lines += "{\"v\": null}\n";
  EXPECT_THAT([&] { read(lines, BadRows::skip); }, refuses("rows.jsonl:1:", "No row"));

  const auto [rows, notes] = read(lines + R"({"v": "a"})", BadRows::skip);
  EXPECT_THAT(rows, ElementsAre("501:a"));
  ASSERT_EQ(notes.size(), 21);
  EXPECT_THAT(notes.front(), HasSubstr("500 bad rows"));
  EXPECT_THAT(notes.back(), HasSubstr("rows.jsonl:20:"));
}

TEST_F(RowFiles, AnArrayThatIsCutShortCannotBeSkippedOver) {
  EXPECT_THAT([&] { read("[\n{\"v\": \"a\"},\n", BadRows::skip); }, refuses("ends inside the array"));
  EXPECT_THAT([&] { read(R"([{"v": "a"}, {"v": "b}, {"v": "c"}])", BadRows::skip); }, refuses("not valid JSON"));
}

TEST_F(RowFiles, EmptyAndEndlesslyNestedFilesAreRefused) {
  for (const char* content : {"", " \n", "[]"}) EXPECT_THAT([&] { read(content); }, refuses("has no rows"));
  EXPECT_THAT([&] { read("{\"v\":" + std::string(1'000'000, '[')); }, refuses(":1:", "levels deep"));
}

}  // namespace
}  // namespace burnish
