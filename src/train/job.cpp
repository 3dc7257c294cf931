#include "train/job.h"

#include <numeric>

#include <fmt/format.h>

#include "core/strings.h"
#include "data/row_tally.h"

namespace burnish {

std::vector<Example> examples_of(const Dataset& data, const std::vector<int64_t>& rows) {
  std::vector<Example> examples;
  for (const int64_t row : rows) std::ranges::move(data.rows[row], std::back_inserter(examples));
  return examples;
}

std::vector<Example> examples_of(const Dataset& data) {
  std::vector<int64_t> all(data.rows.size());
  std::iota(all.begin(), all.end(), 0);
  return examples_of(data, all);
}

void for_each_example(const Splits& data, const std::function<void(const Example&)>& use) {
  for (const Rows& rows : {data.train.rows, data.eval ? data.eval->rows : Rows()}) {
    for (const Row& row : rows) std::ranges::for_each(row, use);
  }
}

void check_rows_fit(const Dataset& data, const DecoderConfig& config) {
  for (const Row& row : data.rows) {
    for (const Example& example : row) {
      try {
        config.check_fits(example);
      } catch (const InputError& error) {
        throw error.at(data.origins.place(example.line));
      }
    }
  }
}

void check_rows_fit(const Splits& data, const DecoderConfig& config) {
  check_rows_fit(data.train, config);
  if (data.eval) check_rows_fit(*data.eval, config);
}

void warn_of_long_rows(const Dataset& data, const DecoderConfig& config, Console& console) {
  const int64_t positions = config.context_length();
  RowTally too_long;
  for (const Row& row : data.rows) {
    const auto found = std::ranges::find_if(row, [&](const Example& example) { return example.length() > positions; });
    if (found != row.end()) too_long.add(found->line);
  }
  if (!too_long) return;
  console.warn(
      fmt::format("{}: the model is made for {}, which is too few for {}.\nLower max_length, or stretch RoPE further "
                  "with --rope_scaling.",
                  data.source, counted(positions, "position"), too_long.describe(data.origins)));
}

}  // namespace burnish
