#include <map>

#include <fmt/format.h>
#include <zlib.h>

#include "data/row_lines.h"

namespace burnish::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// A zip archive without compression.
std::string zipped(const std::map<std::string, std::string>& files) {
  const auto bytes = [](uint64_t number, size_t count) { return std::string(reinterpret_cast<char*>(&number), count); };
  std::string entries;
  std::string list;
  for (const auto& [name, content] : files) {
    const uint64_t sum = crc32(0, reinterpret_cast<const Bytef*>(content.data()), content.size());
    const std::string header = bytes(20, 2) + bytes(0, 8) + bytes(sum, 4) + bytes(content.size(), 4) +
                               bytes(content.size(), 4) + bytes(name.size(), 4);
    list += fmt::format("PK\x01\x02{}{}{}{}{}{}", bytes(20, 2), header, bytes(0, 8), bytes(0, 2),
                        bytes(entries.size(), 4), name);
    entries += fmt::format("PK\x03\x04{}{}{}", header, name, content);
  }
  return entries + list + "PK\x05\x06" + bytes(0, 4) + bytes(files.size(), 2) + bytes(files.size(), 2) +
         bytes(list.size(), 4) + bytes(entries.size(), 4) + bytes(0, 2);
}

std::string inline_text(std::string_view place, std::string_view text) {
  return fmt::format(R"(<c r="{}" t="inlineStr"><is><t>{}</t></is></c>)", place, text);
}

struct Workbooks : ::testing::Test {
  void SetUp() override {
    if (!exists(std::filesystem::read_symlink("/proc/self/exe").replace_filename("burnish-xlsx"))) GTEST_SKIP();
  }

  /// Its sheets are "Rows", with these rows under a header, and "Notes". As after a move, their files are in the other
  /// order.
  static std::string workbook(const std::string& rows, const std::string& properties = "") {
    const auto sheet = [](const std::string& data) {
      return "<worksheet><sheetData>" + data + "</sheetData></worksheet>";
    };
    return zipped(
        {{"xl/workbook.xml", "<workbook>" + properties +
                                 R"(<sheets><sheet name="Rows" sheetId="7" r:id="b"/>)"
                                 R"(<sheet name="Notes" sheetId="1" r:id="a"/></sheets></workbook>)"},
         {"xl/_rels/workbook.xml.rels",
          R"(<Relationships><Relationship Id="a" Type="x/worksheet" Target="worksheets/sheet1.xml"/>)"
          R"(<Relationship Id="b" Type="x/worksheet" Target="/xl/worksheets/sheet2.xml"/>)"
          R"(<Relationship Id="c" Type="x/sharedStrings" Target="sharedStrings.xml"/>)"
          R"(<Relationship Id="d" Type="x/styles" Target="styles.xml"/></Relationships>)"},
         {"xl/styles.xml", R"(<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>)"},
         {"xl/sharedStrings.xml", R"(<sst><si><t>prompt</t></si><si><r><t xml:space="preserve">a </t></r>)"
                                  R"(<r><rPr><b/></rPr><t>bold</t></r><r><t> &amp; "é"</t></r></si></sst>)"},
         {"xl/worksheets/sheet1.xml",
          sheet("<row>" + inline_text("A1", "text") + "</row><row>" + inline_text("A2", "n") + "</row>")},
         {"xl/worksheets/sheet2.xml",
          sheet(R"(<row r="1"><c r="A1" t="s"><v>0</v></c>)" + inline_text("B1", "Completion") + "</row>" + rows)}});
  }

  [[nodiscard]] RowLines read(const std::string& bytes, const std::string& sheet = "") const {
    const Path file = folder.write("rows.xlsx", bytes);
    return RowLines({.name = file, .files = {file}, .options = {.field = sheet}});
  }

  TempFolder folder;
};

TEST_F(Workbooks, EveryKindOfCellIsReadAsItIsShown) {
  const RowLines sheet =
      read(workbook(R"(<row r="2"><c r="A2" t="s"><v>1</v></c>)" + inline_text("B2", "two\nlines_x0009_") + "</row>" +
                    R"(<row r="4"><c r="A4"><v>42</v></c><c r="B4"><v>0.30000000000000004</v></c></row>)"
                    R"(<row r="5"><c r="A5" t="str"><f>A2</f><v>made</v></c><c r="B5" t="b"><v>1</v></c></row>)"
                    R"(<row r="6"><c r="A6" s="1"><v>45351</v></c><c r="B6" t="e"><v>#N/A</v></c></row>)"
                    R"(<row r="7"><c r="A7"><v>12345678901</v></c><c r="B7"><v>1E-3</v></c></row>)"));
  EXPECT_EQ(sheet.rows, Json::parse(R"([{"prompt": "a bold & \"é\"", "completion": "two\nlines\t"},
      {"prompt": "42", "completion": "0.3"}, {"prompt": "made", "completion": "TRUE"},
      {"prompt": "2024-02-29", "completion": null}, {"prompt": "12345678901", "completion": "0.001"}])"));
  EXPECT_THAT(sheet.lines, ElementsAre(2, 4, 5, 6, 7));
}

TEST_F(Workbooks, DatesMayBeCountedFrom1904) {
  const std::string row = R"(<row><c r="A2" s="1"><v>43889</v></c><c r="B2"><v>43889</v></c></row>)";
  EXPECT_EQ(read(workbook(row, R"(<workbookPr date1904="1"/>)")).rows[0],
            Json({{"prompt", "2024-02-29"}, {"completion", "43889"}}));
}

TEST_F(Workbooks, TheOtherSheetsAreNamedAndCanBeChosen) {
  const std::string bytes = workbook("<row>" + inline_text("A2", "a") + "</row>");
  EXPECT_THAT(read(bytes).notes, ElementsAre(HasSubstr("left out \"Notes\"")));
  EXPECT_EQ(read(bytes, "Notes").rows, Json::parse(R"([{"text": "n"}])"));
  EXPECT_THAT([&] { return read(bytes, "Data"); }, refuses("rows.xlsx", "no sheet \"Data\"", "\"Rows\", \"Notes\""));
}

TEST_F(Workbooks, ADamagedOneIsRefused) {
  std::string bytes = workbook("<row>" + inline_text("A2", "intact") + "</row>");
  EXPECT_THAT([&] { return read(bytes.substr(0, bytes.size() - 30)); }, refuses("rows.xlsx", "cut short"));
  bytes[bytes.find("intact")] = 'x';
  EXPECT_THAT([&] { return read(bytes); }, refuses("rows.xlsx", "damaged"));
}

TEST_F(Workbooks, AFormulaThatWasNeverCalculatedIsRefused) {
  EXPECT_THAT([&] { return read(workbook(R"(<row><c r="A2"><f>1+1</f><v/></c></row>)")); }, refuses("A2", "formula"));
}

}  // namespace
}  // namespace burnish::testing
