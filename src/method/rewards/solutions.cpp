#include "method/rewards/solutions.h"

#include <fmt/format.h>

#include "core/strings.h"
#include "data/forms/row_fields.h"

namespace burnish {
namespace {

void check_split(const Dataset& data, const std::string& column, std::string_view reward) {
  bool any = data.rows.empty();
  for (const Row& row : data.rows) {
    try {
      any = solution_of(Json::parse(row[0].record), column) || any;
    } catch (const InputError& error) {
      throw error.at(data.origins.place(row[0].line));
    }
  }
  if (any) return;
  throw InputError(
      fmt::format("{}: no row has {}, which the reward {} needs.", data.source,
                  column.empty() ? R"("solution", "answer" or "ground_truth")" : in_quotes(column), reward),
      "Name the column of right answers with --answer_column.");
}

}  // namespace

std::optional<std::string> solution_of(const Json& row, const std::string& column) {
  for (const std::string& key :
       column.empty() ? std::vector<std::string>{"solution", "answer", "ground_truth"} : std::vector{column}) {
    if (!has(row, key)) continue;
    if (!row[key].is_string() && !row[key].is_number()) throw wrong_field(row, key, "text or a number");
    return row[key].is_string() ? row[key].get<std::string>() : row[key].dump();
  }
  return std::nullopt;
}

void check_solutions(const Splits& data, const std::string& column, std::string_view reward) {
  check_split(data.train, column, reward);
  if (data.eval) check_split(*data.eval, column, reward);
}

}  // namespace burnish
