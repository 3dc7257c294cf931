#include "data/readers/table_rows.h"

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "data/readers/cells.h"
#include "data/readers/row_json.h"

namespace burnish {
namespace {

constexpr std::string_view separators = ",;\t|";
/// The header is looked for in so many lines, and as many rows tell whether cells are padded.
constexpr int lines_looked_at = 20;
constexpr size_t bytes_looked_at = 1 << 20;

std::string plain_heading(std::string text) {
  for (const std::string_view space : {byte_order_mark, std::string_view("\u00a0")}) {
    for (size_t at = 0; (at = text.find(space, at)) != std::string::npos;) text.replace(at, space.size(), " ");
  }
  text.erase(text.find_last_not_of(" \t\n") + 1);
  return text.erase(0, text.find_first_not_of(" \t\n"));
}

std::string folded(std::string name) {
  std::ranges::replace(name, ' ', '_');
  return lower_case(std::move(name));
}

struct Header {
  TableSyntax syntax;
  /// Those that are known have their usual spelling.
  std::vector<std::string> names;
  int known = 0;
  std::string_view line;
};

Header header_of(std::string_view line, TableSyntax syntax, std::span<const std::string> columns) {
  Header header{.syntax = syntax, .line = line};
  for (const std::string_view cell : take_record(line, syntax).cells) {
    const std::string name = plain_heading(cell_text(plain_heading(std::string(cell))));
    auto known = std::ranges::find(columns, name);
    if (known == columns.end()) known = std::ranges::find(columns, folded(name), folded);
    header.known += known != columns.end() ? 1 : 0;
    header.names.push_back(known != columns.end() ? *known : name);
  }
  return header;
}

/// A line as a header, with the separator that suits it best.
Header best_header(std::string_view line, std::string_view choices, std::span<const std::string> columns) {
  Header best;
  for (const char separator : choices) {
    Header header = header_of(line, {separator}, columns);
    if (std::pair(header.known, header.names.size()) > std::pair(best.known, best.names.size()))
      best = std::move(header);
  }
  // Whoever wrote one column quoted only the separator that they had in mind, which the file does not show.
  if (best.names.size() == 1) best.syntax.separator = '\n';
  return best;
}

std::string_view take_line(std::string_view& rest) {
  const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
  rest.remove_prefix(std::min(line.size() + (rest.substr(line.size()).starts_with("\r\n") ? 2 : 1), rest.size()));
  return line;
}

bool is_padded(std::string_view rest, char separator) {
  for (int i = 0; i < lines_looked_at && !rest.empty(); ++i) {
    const Record record = take_record(rest, {separator, /*is_padded=*/true});
    for (const std::string_view cell : std::span(record.cells).subspan(1)) {
      // Some writers pad only the cells that they do not quote. Within quotes, a space is text either way.
      if (cell.empty() || (i > 0 && cell.starts_with('"'))) continue;
      if (record.text[cell.data() - record.text.data() - 1] != ' ') return false;
    }
  }
  return separator != '\n';
}

/// Whether a record of TSV that goes on over several lines reads as well as one row on each. Two stray quotes then make
/// one cell of all between them. A writer that quotes every cell leaves no such doubt, nor does a line indented by a
/// tab.
bool may_be_several_rows(const Record& record, size_t columns) {
  const auto is_quoted = [](std::string_view cell) { return cell.starts_with('"'); };
  if (record.text.find('\n') == std::string_view::npos || std::ranges::all_of(record.cells, is_quoted)) return false;
  for (std::string_view rest = record.text; !rest.empty();) {
    const std::string_view line = take_line(rest);
    if (line.empty()) continue;
    if (line.starts_with('\t') || std::cmp_not_equal(std::ranges::count(line, '\t') + 1, columns)) return false;
  }
  return true;
}

/// A table holds messages as JSON, in a cell that may also be plain text.
Json value_of(const std::string& name, std::string text) {
  static const std::set<std::string> lists = {"messages", "conversations", "history"};
  static const std::set<std::string> either = {"prompt", "completion", "chosen", "rejected"};
  if (text.empty()) return nullptr;
  const size_t key = text.find_first_not_of("[{ \n");
  const auto opens_message = [&](char quote) {
    return key != std::string::npos && text.find('{') < key &&
           std::ranges::any_of(
               std::array{"role", "content", "from", "value"},
               [&](const char* word) {
                 return std::string_view(text).substr(key).starts_with(fmt::format("{0}{1}{0}:", quote, word));
               });
  };
  if (!lists.contains(name) && !(either.contains(name) && (opens_message('"') || opens_message('\'')))) return text;
  if (opens_message('\'')) {
    throw InputError(fmt::format("{} holds messages as Python prints them, which is not JSON.", in_quotes(name)),
                     "Write that column with json.dumps, or save the rows as JSON Lines or Parquet.");
  }
  return parse_row_json(text, fmt::format("in {}", in_quotes(name)), 1);
}

class TableReader final : public RowReader {
 public:
  TableReader(std::string_view text, std::string file, std::span<const std::string> columns, Numbering numbering)
      : rest_(text), file_(std::move(file)), numbering_(numbering) {
    find_header(columns);
    std::set<std::string> seen;
    for (const std::string& name : header_.names) {
      if (name.empty() || seen.insert(name).second) continue;
      throw InputError(fmt::format("{}:{}: two columns are named {}.", file_, line_, in_quotes(name)), "Rename one.");
    }
    header_.syntax.is_padded = is_padded(rest_.substr(0, bytes_looked_at), header_.syntax.separator);
    if (header_.syntax.is_padded) notes.emplace_back("A space follows every separator, and is taken as part of it.");
    advance();
  }

  std::optional<RowSpan> next() override {
    while (!rest_.empty()) {
      const int64_t line = line_;
      const Record record = advance();
      // Files joined with `cat` repeat their header.
      const std::string_view text = record.text.substr(record.text.starts_with(byte_order_mark) ? 3 : 0);
      if (record.is_blank() || text == header_.line || (is_fenced_ && text == "```")) continue;
      return RowSpan{record.text, line};
    }
    return std::nullopt;
  }

  [[nodiscard]] Json parse(const RowSpan& span) const override {
    std::string_view text = span.text;
    try {
      return row_of(take_record(text, header_.syntax));
    } catch (const InputError& error) {
      throw error.at(fmt::format("{}:{}", file_, span.line));
    }
  }

 private:
  Record advance() {
    const std::string_view before = rest_;
    Record record = take_record(rest_, header_.syntax);
    const int64_t breaks = std::ranges::count(before.substr(0, before.size() - rest_.size()), '\n');
    line_ += numbering_ == Numbering::lines ? std::max<int64_t>(breaks, 1) : 1;
    return record;
  }

  /// Without a known name, it is the first line with text, whose columns the error for the rows then lists.
  void find_header(std::span<const std::string> columns) {
    std::string_view choices = separators;
    std::string_view rest = rest_.substr(0, bytes_looked_at);
    int64_t first_text = 0;
    for (int64_t number = 1, tried = 0; tried < lines_looked_at && header_.known == 0 && !rest.empty(); ++number) {
      const std::string_view line = take_line(rest);
      is_fenced_ = is_fenced_ || line.starts_with("```");
      if (line.size() == 5 && line.starts_with("sep=")) {
        choices = line.substr(4);
      } else if (!line.starts_with("```") && line.find_first_not_of(" \t,;|\"") != std::string_view::npos) {
        Header header = best_header(line, choices, columns);
        if (tried++ == 0) first_text = number;
        if (header.known == 0 && tried > 1) continue;
        header_ = std::move(header);
        line_ = number;
      }
    }
    if (first_text == 0) {
      rest_ = {};
      return;
    }
    if (line_ > first_text)
      notes.push_back(fmt::format("Line {} is the header, and the text above it is no row.", line_));
    rest_.remove_prefix(header_.line.data() - rest_.data());
  }

  [[nodiscard]] Json row_of(Record record) const {
    const std::vector<std::string>& names = header_.names;
    // TSV is often written with no regard for quotes.
    if (record.has_loose_quote && header_.syntax.separator != '\t') {
      throw InputError("a cell opens a quote that does not close at its end.",
                       R"(Inside a quoted cell, write " as "". If the file is cut short, copy it again.)");
    }
    if (header_.syntax.separator == '\t' && may_be_several_rows(record, names.size())) {
      throw InputError(
          fmt::format("a quote opens a cell that goes on over {}, each of which also reads as a row of its own.",
                      counted(std::ranges::count(record.text, '\n') + 1, "line")),
          R"(If the quote is text, put its cell in quotes and write it as "". If not, put every cell of the row in quotes.)");
    }
    while (record.cells.size() > names.size() && cell_text(record.cells.back()).empty()) record.cells.pop_back();
    if (record.cells.size() != names.size()) {
      throw InputError(
          fmt::format("the row has {}, but the header has {}.", counted(std::ssize(record.cells), "cell"),
                      names.size()),
          fmt::format("Put a cell in double quotes when it holds {} or a line break.",
                      header_.syntax.separator == '\t' ? "a tab" : in_quotes({&header_.syntax.separator, 1})));
    }
    Json row = Json::object();
    for (size_t i = 0; i < names.size(); ++i) {
      if (!names[i].empty()) row[names[i]] = value_of(names[i], cell_text(record.cells[i]));
    }
    return row;
  }

  std::string_view rest_;
  std::string file_;
  Numbering numbering_;
  int64_t line_ = 1;
  Header header_;
  bool is_fenced_ = false;
};

}  // namespace

std::unique_ptr<RowReader> table_rows(std::string_view text, std::string file, std::span<const std::string> columns,
                                      Numbering numbering) {
  return std::make_unique<TableReader>(text, std::move(file), columns, numbering);
}

bool starts_like_table(std::string_view text, std::span<const std::string> columns) {
  constexpr size_t longest_name = 24;
  text = text.substr(0, bytes_looked_at);
  const Header header = best_header(take_line(text), separators, columns);
  return header.known > 0 && header.names.size() > 1 &&
         std::ranges::all_of(header.names, [](const std::string& name) { return name.size() <= longest_name; });
}

}  // namespace burnish
