#include <zlib.h>
#include <zstd.h>

#include "core/random.h"
#include "data/row_lines.h"
#include "data/sources/sources.h"

namespace burnish::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct Formats : ::testing::Test {
  [[nodiscard]] RowLines read(std::string_view content, std::string_view name = "rows.csv") const {
    return RowLines(folder.write(name, content));
  }

  TempFolder folder;
};

std::string utf16(std::string_view ascii) {
  std::string wide = "\xff\xfe";
  for (const char letter : ascii) wide += {letter, '\0'};
  return wide;
}

TEST_F(Formats, ATableAsPeopleSaveItReadsLikeTheCleanOne) {
  const Json clean =
      Json::parse(R"([{"prompt": "a, b; c", "completion": " \"d\"\ne"}, {"prompt": "#f", "completion": null}])");
  const std::string comma = "\"a, b; c\",\" \"\"d\"\"\ne\"\n#f,\n";
  const std::string semicolon = "\"a, b; c\";\" \"\"d\"\"\r\ne\"\r\n#f;\"\"";
  const std::string tab = "prompt\tcompletion\r\na, b; c\t\" \"\"d\"\"\ne\"\r\n#f\t\r\n";
  for (const std::string& content :
       {"prompt,completion\n" + comma, "\xef\xbb\xbf\"Prompt\",\" COMPLETION \"\n\n,\n" + comma + "\n\n",
        "Export of May,\nby the team\n\nprompt,completion\n" + comma, "```csv\nprompt,completion\n" + comma + "```\n",
        "prompt;completion\r\n" + semicolon, "sep=;\r\nprompt;completion\r\n" + semicolon, tab, utf16(tab),
        std::string("prompt, completion\n\"a, b; c\", \" \"\"d\"\"\ne\"\n#f, \n"),
        std::string(",prompt,completion\n0,\"a, b; c\",\" \"\"d\"\"\ne\",\n,prompt,completion\n1,#f,\n")}) {
    EXPECT_EQ(read(content).rows, clean) << content;
  }
  // Excel's "Unicode Text".
  EXPECT_EQ(read(utf16(tab), "rows.txt").rows, clean);
  EXPECT_THAT(read("Title\nprompt,completion\n" + comma).notes, ElementsAre(HasSubstr("Line 2 is the header")));
  EXPECT_THAT(read("Title\nprompt,completion\n" + comma).lines, ElementsAre(3, 5));
}

TEST_F(Formats, AnyQuotedCellsComeBackAsTheyWere) {
  constexpr std::string_view letters = "ab ,;\t|\"\n#'";
  for (uint64_t trial = 0; trial < 200; ++trial) {
    const RandomKey key(trial);
    const char separator = ",;\t|"[trial % 4];
    std::string text = std::string("prompt") + separator + "completion\n";
    Json rows;
    for (uint64_t cell = 0; cell < 8; ++cell) {
      std::string value;
      for (uint64_t i = 0; i < key.bits(cell) % 9; ++i) value += letters[key.with(cell).bits(i) % letters.size()];
      rows[cell / 2][cell % 2 == 0 ? "prompt" : "completion"] = value += 'z';
      text += '"';
      for (const char letter : value) text.append(letter == '"' ? 2 : 1, letter);
      text += {'"', cell % 2 == 0 ? separator : '\n'};
    }
    EXPECT_EQ(read(text).rows, rows) << text;
  }
}

TEST_F(Formats, TheHeaderTellsWhetherASpaceBeforeAnUnquotedCellIsText) {
  const std::string rows = "a,\" b\"\nc, d\n";
  EXPECT_EQ(read("prompt, completion\n" + rows).rows,
            Json::parse(R"([{"prompt": "a", "completion": " b"}, {"prompt": "c", "completion": "d"}])"));
  EXPECT_EQ(read("\"prompt\",\"completion\"\n" + rows).rows[1]["completion"], " d");
}

TEST_F(Formats, OneColumnNeedsNoQuotesAndNorDoesTsv) {
  EXPECT_EQ(read("text\na, b; c\n").rows[0]["text"], "a, b; c");
  EXPECT_EQ(read("prompt\tcompletion\n\"Hi\", he said\t5\" wide\n").rows[0],
            Json({{"prompt", "\"Hi\", he said"}, {"completion", "5\" wide"}}));
}

TEST_F(Formats, WhatATableLeavesInDoubtIsRefusedWithItsCause) {
  EXPECT_THAT([&] { return read("prompt,completion\n\"a\nb\",c\nd,e,f\n"); },
              refuses("rows.csv:4:", "3 cells", "double quotes"));
  EXPECT_THAT([&] { return read("text,id\nfirst\nsecond,1\n"); }, refuses("rows.csv:2:", "1 cell,"));
  EXPECT_THAT([&] { return read("prompt,completion\na,\"cut sh"); }, refuses("rows.csv:2:", "quote"));
  EXPECT_THAT([&] { return read("text,Text\na,b\n"); }, refuses("two columns are named \"text\""));
  EXPECT_THAT([&] { return read("text\ncaf\xe9\n"); }, refuses("rows.csv:2:", "UTF-8"));
  EXPECT_THAT([&] { return read("prompt,completion\n"); }, refuses("has no rows"));
  EXPECT_THAT([&] { return read("messages\n\"[{'role': 'user', 'content': 'a'}]\"\n"); }, refuses("as Python prints"));
}

TEST_F(Formats, TwoStrayQuotesInTsvNeverJoinRows) {
  const auto tsv = [&](const std::string& rows) { return read("prompt\tcompletion\n" + rows, "rows.tsv").rows; };
  EXPECT_THAT([&] { return tsv("a\tb\n\"Well, he said\tc\nd\te\nabout 3\"\tf\n"); },
              refuses("rows.tsv:3:", "over 3 lines"));
  EXPECT_THAT([&] { return tsv("a\t\"b\nc\td\"\n"); }, refuses("rows.tsv:2:", "a row of its own"));
  EXPECT_EQ(tsv("\"a\"\t\"b\nc\td\"\n")[0]["completion"], "b\nc\td");
  EXPECT_EQ(tsv("a\t\"all:\n\tmake\"\n")[0]["completion"], "all:\n\tmake");
  EXPECT_EQ(tsv("\"a\tb\nc\td\n").size(), 2);
}

TEST_F(Formats, AnArrayOfStringsIsTexts) {
  EXPECT_EQ(read(R"(["a]", "b"])", "rows.json").rows, Json::parse(R"([{"text": "a]"}, {"text": "b"}])"));
}

TEST_F(Formats, ACellMayHoldMessages) {
  const Json row = read("prompt,completion\n\"[{\"\"role\"\": \"\"user\"\"}]\",\"[{\"\"a\"\": 1}]\"\n").rows[0];
  EXPECT_EQ(row, Json::parse(R"({"prompt": [{"role": "user"}], "completion": "[{\"a\": 1}]"})"));
}

TEST_F(Formats, EachLineOfPlainTextIsARowAndJsonIsJsonUnderAnyName) {
  const RowLines text = read("# One, two\r\n\r\n  {three}\r\n", "book.TXT");
  EXPECT_EQ(text.rows, Json::parse(R"([{"text": "# One, two"}, {"text": "  {three}"}])"));
  EXPECT_THAT(text.lines, ElementsAre(1, 3));
  for (const char* name : {"a.txt", "a.csv", "a"}) EXPECT_EQ(read(R"({"text": "a"})", name).rows[0]["text"], "a");
}

TEST_F(Formats, CompressedFilesReadAsTheirContentUnlessTheyAreCutShort) {
  std::string text = "text\n";
  for (int i = 0; i < 200'000; ++i) text += "row " + std::to_string(i) + "\n";
  std::string zstd(ZSTD_compressBound(text.size()), ' ');
  zstd.resize(ZSTD_compress(zstd.data(), zstd.size(), text.data(), text.size(), 1));
  // Two members, as `cat` makes of two files.
  for (const std::string& part : {text.substr(0, 1000), text.substr(1000)}) {
    gzFile file = gzopen((folder / "made.gz").c_str(), "ab1");
    gzwrite(file, part.data(), part.size());
    gzclose(file);
  }
  const Json rows = read(text).rows;
  for (const auto& [name, bytes] : {std::pair("rows.csv.zst", zstd), {"rows.csv.gz", read_file(folder / "made.gz")}}) {
    EXPECT_TRUE(read(bytes, name).rows == rows) << name;
    EXPECT_THAT([&] { return read(bytes.substr(0, bytes.size() - 5), name); }, refuses(name, "cut short"));
  }
}

TEST_F(Formats, ParquetAndArrowReadAsTheJsonTheyWereMadeOf) {
  if (!exists(std::filesystem::read_symlink("/proc/self/exe").replace_filename("burnish-arrow"))) GTEST_SKIP();
  const nlohmann::json rows = RowLines(golden_path("tables/rows.jsonl")).rows;
  for (const char* name : {"datasets.parquet", "pyarrow.parquet", "feather.arrow", "saved"}) {
    EXPECT_EQ(nlohmann::json(RowLines({.files = Source{golden_path("tables") / name}.files()}).rows), rows) << name;
  }
  EXPECT_EQ(RowLines({.files = Source{.name = golden_path("tables/saved"), .split = "test"}.files()}).rows.size(), 1);
  const std::string whole = read_file(golden_path("tables/pyarrow.parquet"));
  EXPECT_THAT([&] { return read(whole.substr(0, whole.size() - 9), "rows.parquet"); },
              refuses("rows.parquet", "cut short"));
}

TEST_F(Formats, OthersAreRefusedByName) {
  EXPECT_THAT([&] { return read("PK\x03\x04", "rows.xlsx"); }, refuses("spreadsheet", "CSV UTF-8"));
  EXPECT_THAT([&] { return read("version https://git-lfs.github.com/spec/v1\n", "a.parquet"); },
              refuses("git lfs pull"));
}

TEST_F(Formats, ARowHasLimits) {
  EXPECT_THAT([&] { return read(std::string(max_row_bytes + 1, 'a'), "a.txt"); }, refuses("a.txt:1:", "limit is 64"));
  std::string keys = "{";
  for (int i = 0; i <= max_ordered_keys; ++i) keys += "\"" + std::to_string(i) + "\": 0,";
  EXPECT_THAT([&] { return read(keys + "\"text\": \"a\"}", "a.jsonl"); }, refuses("a.jsonl:1:", "10,000 keys"));
}

}  // namespace
}  // namespace burnish::testing
