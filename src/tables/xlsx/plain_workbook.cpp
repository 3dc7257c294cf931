#include "tables/xlsx/plain_workbook.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <regex>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

// Text is only moved from one element to another, still escaped. FreeXL's parser checks and decodes it.

namespace burnish {
namespace {

constexpr size_t npos = std::string_view::npos;
/// Column ZZ. Beyond it, FreeXL loses its place.
constexpr int most_columns = 702;

struct Element {
  std::string_view start_tag;
  std::string_view content;

  /// Empty when there is none. The name may have any prefix.
  [[nodiscard]] std::string_view attribute(std::string_view name) const {
    for (size_t equals = start_tag.find('='); equals != npos;) {
      const size_t open = start_tag.find_first_of("\"'", equals);
      const size_t close = open == npos ? npos : start_tag.find(start_tag[open], open + 1);
      if (close == npos) break;
      const std::string_view before = start_tag.substr(0, start_tag.find_last_not_of(' ', equals - 1) + 1);
      if (before.substr(before.find_last_of(" \t\r\n:") + 1) == name)
        return start_tag.substr(open + 1, close - open - 1);
      equals = start_tag.find('=', close);
    }
    return {};
  }
};

/// The elements of a name, under any prefix. None of those that are asked for holds another of its kind.
std::vector<Element> elements(std::string_view xml, std::string_view name) {
  std::vector<Element> found;
  for (size_t at = xml.find('<'); at != npos; at = xml.find('<', at + 1)) {
    const std::string_view whole_name = xml.substr(at + 1, xml.find_first_of(" \t\r\n/>", at) - at - 1);
    if (whole_name.substr(whole_name.find(':') + 1) != name) continue;
    size_t end = xml.find_first_of("\"'>", at);
    while (end != npos && xml[end] != '>') {
      end = xml.find(xml[end], end + 1);
      if (end != npos) end = xml.find_first_of("\"'>", end + 1);
    }
    const size_t close = end == npos || xml[end - 1] == '/' ? end : xml.find(fmt::format("</{}>", whole_name), end);
    if (close == npos) throw InputError(fmt::format("its element {} has no end.", in_quotes(name)));
    found.push_back({xml.substr(at, end - at), xml.substr(end + 1, close == end ? 0 : close - end - 1)});
    at = close;
  }
  return found;
}

std::string_view content_of(std::string_view xml, std::string_view name) {
  const std::vector<Element> found = elements(xml, name);
  return found.empty() ? std::string_view() : found[0].content;
}

/// All runs of a string, without the reading aids that follow them in Japanese text.
std::string joined_runs(std::string_view item) {
  const std::vector<Element> aids = elements(item, "rPh");
  if (!aids.empty()) item = item.substr(0, aids[0].start_tag.data() - item.data());
  std::string text;
  for (const Element& run : elements(item, "t")) text += run.content;
  return text;
}

int number_in(std::string_view text, int fallback) {
  std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), fallback);
  return fallback;
}

/// From 1, for a reference such as "AB7".
int column_in(std::string_view reference, int fallback) {
  int column = 0;
  for (const char letter : reference.substr(0, 3)) {
    if (letter >= 'A' && letter <= 'Z') column = column * 26 + letter - 'A' + 1;
  }
  return column > 0 ? column : fallback;
}

std::string column_name(int column) {
  return column == 0 ? "" : column_name((column - 1) / 26) + static_cast<char>('A' + (column - 1) % 26);
}

/// What the cells of all sheets refer to.
struct Shared {
  /// The workbook's own, and then those that stood in cells.
  std::vector<std::string> strings;
  int own_strings = 0;
  /// For each style, the days to add to a number. FreeXL counts every date from 1900, and old Macs did from 1904.
  std::vector<int> day_offsets;
};

std::string plain_number(const Element& cell, std::string_view value, const Shared& shared) {
  const auto style = static_cast<size_t>(std::max(number_in(cell.attribute("s"), 0), 0));
  const int offset = style < shared.day_offsets.size() ? shared.day_offsets[style] : 0;
  if (offset == 0) return fmt::format(R"(s="{}"><v>{}</v>)", style, value);
  return fmt::format(R"(s="{}"><v>{}</v>)", style, std::stod(std::string(value)) + offset);
}

/// The type and value of a cell, which close its start tag; nothing for an empty one. New text joins the strings.
std::string plain_value(const Element& cell, Shared& shared) {
  std::vector<std::string>& strings = shared.strings;
  const std::string_view type = cell.attribute("t");
  const std::string_view value = content_of(cell.content, "v");
  // openpyxl takes any text that starts with "=" for a formula, and stores no value for it.
  if (value.empty() && type != "str" && !elements(cell.content, "f").empty()) {
    throw InputError(
        fmt::format("its cell {} is a formula that was never calculated. Open and save it in a spreadsheet.",
                    in_quotes(cell.attribute("r"))));
  }
  // As in pandas, an error such as #N/A is a missing value.
  if (type == "e" || (value.empty() && type != "inlineStr")) return "";
  if (type.empty() || type == "n") return plain_number(cell, value, shared);
  if (type == "s") {
    const int index = number_in(value, -1);
    if (index < 0 || index >= shared.own_strings) throw InputError("a cell names a string that it does not have.");
    return fmt::format(R"(t="s"><v>{}</v>)", index);
  }
  if (type == "b") {
    strings.emplace_back(value == "0" || value == "false" ? "FALSE" : "TRUE");
  } else {
    strings.push_back(type == "inlineStr" ? joined_runs(cell.content) : std::string(value));
  }
  return fmt::format(R"(t="s"><v>{}</v>)", strings.size() - 1);
}

std::string plain_sheet(std::string_view sheet, Shared& shared) {
  constexpr int most_rows = 1 << 20;
  std::string rows;
  int number = 0;
  for (const Element& row : elements(content_of(sheet, "sheetData"), "row")) {
    const int previous = std::exchange(number, number_in(row.attribute("r"), number + 1));
    if (number <= previous || number > most_rows) throw InputError("the rows of a sheet are out of order.");
    std::string cells;
    int column = 0;
    for (const Element& cell : elements(row.content, "c")) {
      column = column_in(cell.attribute("r"), column + 1);
      const std::string value = plain_value(cell, shared);
      if (value.empty()) continue;
      if (column > most_columns) throw InputError("a sheet has cells beyond column ZZ.");
      cells += fmt::format(R"(<c r="{}{}" {}</c>)", column_name(column), number, value);
    }
    if (!cells.empty()) rows += fmt::format(R"(<row r="{}">{}</row>)", number, cells);
  }
  return rows.empty() ? "" : fmt::format("<worksheet><sheetData>{}</sheetData></worksheet>", rows);
}

/// FreeXL knows no built-in format, and takes any for a date that has a "d" in it, be it that of "[Red]".
std::string plain_styles(std::string_view styles, int days_after_1900, Shared& shared) {
  static const std::regex literals(R"(&quot;.*?&quot;|&\w+;|\[[^\]]*\]|[\\_*].|[<"])");
  constexpr size_t longest_code = 255;
  std::map<int, std::string> codes = {{22, "ydh"}, {45, "s"}, {46, "s"}, {47, "s"}};
  for (int id = 14; id <= 21; ++id) codes[id] = id <= 17 ? "yd" : "h";
  for (const Element& format : elements(content_of(styles, "numFmts"), "numFmt")) {
    const std::string whole(format.attribute("formatCode").substr(0, longest_code));
    std::string& code = codes[number_in(format.attribute("numFmtId"), 0)];
    code = lower_case(std::regex_replace(whole, literals, ""));
    // Beside hours or seconds, "m" stands for minutes.
    const std::string_view letters = code.find_first_of("hs") == npos ? "ymd" : "ydhs";
    std::erase_if(code, [&](char letter) { return letters.find(letter) == npos; });
  }
  std::string formats;
  for (const auto& [id, code] : codes) formats += fmt::format(R"(<numFmt numFmtId="{}" formatCode="{}"/>)", id, code);
  const std::vector<Element> cell_styles = elements(content_of(styles, "cellXfs"), "xf");
  std::string uses;
  for (const Element& style : cell_styles) {
    const int id = std::max(number_in(style.attribute("numFmtId"), 0), 0);
    uses += fmt::format(R"(<xf numFmtId="{}"/>)", id);
    shared.day_offsets.push_back(codes.contains(id) && codes[id].find_first_of("ymd") != npos ? days_after_1900 : 0);
  }
  return fmt::format(R"(<styleSheet><numFmts count="{}">{}</numFmts><cellXfs count="{}">{}</cellXfs></styleSheet>)",
                     codes.size(), formats, cell_styles.size(), uses);
}

}  // namespace

WorkbookParts plain_workbook(const WorkbookParts& parts) {
  const auto part = [&](const std::string& name) -> std::string_view {
    if (!parts.contains(name)) throw InputError(fmt::format("it has no {}.", in_quotes(name)));
    return parts.at(name);
  };
  const std::string_view workbook = part("xl/workbook.xml");
  const std::vector<Element> relations = elements(part("xl/_rels/workbook.xml.rels"), "Relationship");
  /// The part of this kind, and of this id if one is given. Empty when there is none.
  const auto related = [&](std::string_view kind, std::string_view id = {}) -> std::string_view {
    const auto found = std::ranges::find_if(relations, [&](const Element& relation) {
      return relation.attribute("Type").ends_with(kind) && (id.empty() || relation.attribute("Id") == id);
    });
    if (found == relations.end()) return {};
    return part((std::filesystem::path("/xl") / found->attribute("Target")).lexically_normal().relative_path());
  };

  Shared shared;
  for (const Element& item : elements(related("/sharedStrings"), "si"))
    shared.strings.push_back(joined_runs(item.content));
  shared.own_strings = static_cast<int>(shared.strings.size());
  const bool counts_from_1904 = std::ranges::any_of(elements(workbook, "workbookPr"), [](const Element& properties) {
    return properties.attribute("date1904") == "1" || properties.attribute("date1904") == "true";
  });

  WorkbookParts plain = {{"xl/styles.xml", plain_styles(related("/styles"), counts_from_1904 ? 1462 : 0, shared)}};
  std::string sheets;
  for (const Element& sheet : elements(workbook, "sheet")) {
    std::string cells = plain_sheet(related("/worksheet", sheet.attribute("id")), shared);
    if (cells.empty()) continue;
    const size_t id = plain.size();
    plain[fmt::format("xl/worksheets/sheet{}.xml", id)] = std::move(cells);
    sheets += fmt::format(R"(<sheet name="{}" sheetId="{}"/>)", sheet.attribute("name"), id);
  }
  if (sheets.empty()) throw InputError("all its sheets are empty.");
  plain["xl/workbook.xml"] = fmt::format("<workbook><sheets>{}</sheets></workbook>", sheets);
  std::string& items = plain["xl/sharedStrings.xml"] = fmt::format(R"(<sst uniqueCount="{}">)", shared.strings.size());
  for (const std::string& text : shared.strings) items += fmt::format("<si><t>{}</t></si>", text);
  items += "</sst>";
  return plain;
}

}  // namespace burnish
