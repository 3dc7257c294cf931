#include "method/job.h"

#include <numeric>

#include <fmt/format.h>

namespace burnish {

std::vector<const Example*> examples_of(const Dataset& data, const std::vector<int64_t>& rows) {
  std::vector<const Example*> examples;
  for (const int64_t row : rows) {
    for (const Example& example : data.rows[row]) examples.push_back(&example);
  }
  return examples;
}

std::vector<const Example*> examples_of(const Dataset& data) {
  std::vector<int64_t> all(data.rows.size());
  std::iota(all.begin(), all.end(), 0);
  return examples_of(data, all);
}

std::vector<const Example*> examples_of(const Splits& data) {
  std::vector<const Example*> examples = examples_of(data.train);
  if (data.eval) std::ranges::copy(examples_of(*data.eval), std::back_inserter(examples));
  return examples;
}

void check_rows_fit(const Dataset& data, const DecoderConfig& config) {
  for (const Example* example : examples_of(data)) {
    try {
      config.check_fits(*example);
    } catch (const InputError& error) {
      throw error.at(fmt::format("{}:{}", data.source.string(), example->line));
    }
  }
}

void check_rows_fit(const Splits& data, const DecoderConfig& config) {
  check_rows_fit(data.train, config);
  if (data.eval) check_rows_fit(*data.eval, config);
}

}  // namespace burnish
