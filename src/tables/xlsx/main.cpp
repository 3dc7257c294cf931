// burnish-xlsx FILE [SHEET] prints a sheet of a workbook as CSV, with a record for each of its rows. What it has to say
// to the user goes to standard error. See data/readers/converters.h.

#include <algorithm>
#include <charconv>
#include <iostream>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <freexl.h>

#include "core/error.h"
#include "core/strings.h"
#include "io/files/encoding.h"
#include "tables/xlsx/plain_workbook.h"

namespace burnish {
namespace {

void check(int status) {
  if (status != FREEXL_OK) throw InputError(fmt::format("FreeXL fails with code {}.", status));
}

/// A workbook spells a character that XML cannot hold, such as a carriage return, as "_x000D_".
std::string unescaped(std::string_view text) {
  constexpr size_t length = 7;
  std::string result;
  while (!text.empty()) {
    uint16_t code = 0;
    const bool is_escape = text.size() >= length && text.starts_with("_x") && text[length - 1] == '_' &&
                           std::from_chars(&text[2], &text[length - 1], code, 16).ptr == &text[length - 1];
    if (is_escape) {
      append_utf8(result, code);
    } else {
      result += text[0];
    }
    text.remove_prefix(is_escape ? length : 1);
  }
  return result;
}

std::string text_of(const FreeXL_CellValue& cell) {
  if (cell.type == FREEXL_CELL_NULL) return "";
  if (cell.type == FREEXL_CELL_INT) return std::to_string(cell.value.int_value);
  // Excel keeps 15 digits.
  if (cell.type == FREEXL_CELL_DOUBLE) return fmt::format("{:.15g}", cell.value.double_value);
  return unescaped(cell.value.text_value);
}

/// Returns what the user is to be told of the choice.
std::string select_sheet(const void* book, const std::string& wanted) {
  unsigned count = 0;
  check(freexl_get_worksheets_count(book, &count));
  std::vector<std::string> names;
  for (unsigned i = 0; i < count; ++i) {
    const char* name = nullptr;
    check(freexl_get_worksheet_name(book, i, &name));
    names.push_back(fmt::format(R"("{}")", name));
  }
  const auto chosen = wanted.empty() ? names.begin() : std::ranges::find(names, '"' + wanted + '"');
  if (chosen == names.end()) {
    throw InputError(
        fmt::format("it has no sheet {} with cells, but only {}.", in_quotes(wanted), fmt::join(names, ", ")));
  }
  check(freexl_select_active_worksheet(book, chosen - names.begin()));
  if (!wanted.empty() || names.size() == 1) return "";
  return fmt::format("Read the sheet {}, and left out {}. Name another with --dataset_field.", names[0],
                     fmt::join(names.begin() + 1, names.end(), ", "));
}

void print_sheet(const std::string& path, const std::string& sheet) {
  const void* book = nullptr;
  check(freexl_open_xlsx(write_parts(plain_workbook(read_parts(path))).c_str(), &book));
  const std::string note = select_sheet(book, sheet);
  unsigned rows = 0;
  unsigned short columns = 0;
  check(freexl_worksheet_dimensions(book, &rows, &columns));
  for (unsigned row = 0; row < rows; ++row) {
    std::string record;
    for (unsigned short column = 0; column < columns; ++column) {
      FreeXL_CellValue cell{};
      check(freexl_get_cell_value(book, row, column, &cell));
      record += column == 0 ? "\"" : ",\"";
      for (const char letter : text_of(cell)) record.append(letter == '"' ? 2 : 1, letter);
      record += '"';
    }
    std::cout << record << '\n';
  }
  freexl_close(book);
  std::cerr << note;
}

}  // namespace
}  // namespace burnish

int main(int count, char** words) {
  try {
    if (count != 2 && count != 3) throw burnish::InputError("usage: burnish-xlsx FILE [SHEET]");
    std::ios::sync_with_stdio(false);
    burnish::print_sheet(words[1], count == 3 ? words[2] : "");
    return std::cout.flush() ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what();
    return 1;
  }
}
