#include "method/tasks/comparison.h"

#include <map>

#include <fmt/format.h>

#include "core/strings.h"
#include "method/tasks/estimates.h"

namespace burnish {
namespace {

std::string verdict_on(const PairedDifference& found, const std::string& name, const std::string& first) {
  const std::string rows = counted(found.gain.rows, "row");
  if (found.is_clear()) {
    return fmt::format("{} is {} than {}. It wins on {} and loses on {} of {}.", name,
                       found.low > 0 ? "better" : "worse", first, with_commas(found.better_rows),
                       with_commas(found.worse_rows), rows);
  }
  const bool is_few = found.gain.rows < PairedDifference::least_rows;
  if (!is_few && found.better_rows + found.worse_rows == 0)
    return fmt::format("{} and {} have the same score on each of {}, so the task does not tell them apart.", name,
                       first, rows);
  std::string text = fmt::format("{} {} too few to tell whether {} differs from {}.", rows,
                                 found.gain.rows == 1 ? "is" : "are", name, first);
  const double needed = found.rows_needed();
  if (is_few) return fmt::format("{} The interval needs {} or more to be trusted.", text, PairedDifference::least_rows);
  if (std::isnan(needed) || needed <= static_cast<double>(found.gain.rows) || needed > 1e9) return text;
  // It rests on the same few rows, so one digit is all that it has.
  const double unit = std::pow(10, std::floor(std::log10(needed)));
  return fmt::format("{} A difference of this size would need about {}.", text,
                     with_commas(std::llround(std::ceil(needed / unit) * unit)));
}

}  // namespace

Comparison::Comparison(std::vector<std::string> names, std::vector<std::vector<JudgedRow>> rows, Origins origins)
    : names_(std::move(names)), rows_(std::move(rows)), origins_(std::move(origins)) {
  std::map<int64_t, size_t> models_with;
  for (std::vector<JudgedRow>& own : rows_) {
    // A row that a mixture repeats would otherwise count as independent evidence.
    std::ranges::stable_sort(own, {}, &JudgedRow::line);
    own.erase(std::ranges::unique(own, {}, &JudgedRow::line).begin(), own.end());
    for (const JudgedRow& row : own) ++models_with[row.line];
  }
  for (std::vector<JudgedRow>& own : rows_)
    std::erase_if(own, [&](const JudgedRow& row) { return models_with[row.line] < rows_.size(); });
  if (rows_[0].empty()) throw InputError("no row suits all of the models.", "Raise max_length, or leave out val_size.");
}

std::vector<double> Comparison::scores_of(size_t model) const {
  std::vector<double> scores;
  for (const JudgedRow& row : rows_[model]) scores.push_back(row.score());
  return scores;
}

Json Comparison::summary() const {
  Json models = Json::array();
  for (size_t i = 0; i < names_.size(); ++i) {
    const auto [rows, mean, error] = estimate_mean(scores_of(i));
    Json model = {{"name", names_[i]}, {"mean", mean}, {"standard_error", error}, {"rows", rows}};
    for (const auto& [name, value] : mean_scores(rows_[i])) {
      if (name != "reward") model["metrics"][name] = value;
    }
    if (i > 0) {
      const PairedDifference found = estimate_difference(scores_of(0), scores_of(i));
      model["difference"] = {{"mean", found.gain.mean},
                             {"low", found.low},
                             {"high", found.high},
                             {"better_rows", found.better_rows},
                             {"worse_rows", found.worse_rows},
                             {"is_clear", found.is_clear()},
                             {"verdict", verdict_on(found, names_[i], names_[0])}};
    }
    models.push_back(std::move(model));
  }
  // JSON has null for NaN.
  return Json::parse(to_line({{"rows", rows_[0].size()}, {"models", models}}));
}

std::vector<Json> Comparison::answers() const {
  std::vector<Json> lines;
  for (size_t row = 0; row < rows_[0].size(); ++row) {
    Json line = {{"place", origins_.place(rows_[0][row].line)}, {"row", rows_[0][row].fields}};
    for (size_t model = 0; model < names_.size(); ++model) {
      const JudgedRow& own = rows_[model][row];
      line["models"].push_back({{"name", names_[model]},
                                {"score", std::isnan(own.score()) ? Json() : Json(own.score())},
                                {"samples", own.samples}});
    }
    lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace burnish
