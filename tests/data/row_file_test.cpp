#include <fmt/format.h>

#include "data/row_stream.h"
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
    RowStream stream({.name = file, .files = {file}, .bad_rows = policy});
    std::vector<std::string> rows;
    stream.convert(
        [](const Json& row, int64_t line) { return fmt::format("{}:{}", line, field<std::string>(row, "v")); },
        [&](std::string row) { rows.push_back(std::move(row)); });
    return {rows, stream.finish().notes};
  }

  testing::TempFolder folder;
};

TEST_F(RowFiles, EveryLayoutOfJsonReadsUnderEitherExtension) {
  for (const char* name : {"rows.json", "rows.jsonl"}) {
    const auto rows = [&](std::string_view content) { return read(content, BadRows::fail, name).rows; };
    EXPECT_THAT(rows("{\"v\":\"a\"}\n{\"v\":\"}\\\"{\\\\\"}"), ElementsAre("1:a", "2:}\"{\\"));
    EXPECT_THAT(rows(R"([{"v":"a"},{"v":"b"}])"), ElementsAre("1:a", "1:b"));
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
