#include "method/tasks/estimates.h"

#include <algorithm>
#include <vector>

namespace burnish {
namespace {

/// The 97.5th percentile of the normal distribution.
constexpr double z = 1.959963984540054;

/// That of Student's t, by the series in Abramowitz and Stegun, 26.7.5. From 3 degrees on, it is within 0.2%.
double student_percentile(int64_t degrees) {
  if (degrees < 3) return degrees == 1 ? 12.7062 : 4.3027;
  const double s = z * z;
  const double inverse = 1 / static_cast<double>(degrees);
  double sum = 0;
  for (const double term : {((((79 * s + 776) * s + 1482) * s - 1920) * s - 945) / 92160,
                            (((3 * s + 19) * s + 17) * s - 15) / 384, ((5 * s + 16) * s + 3) / 96, (s + 1) / 4})
    sum = (sum + term) * inverse;
  return z * (1 + sum);
}

}  // namespace

MeanEstimate estimate_mean(std::span<const double> scores) {
  std::vector<double> known(scores.begin(), scores.end());
  std::erase_if(known, [](double score) { return std::isnan(score); });
  if (known.empty()) return {};
  const auto count = static_cast<double>(known.size());
  double sum = 0;
  for (const double score : known) sum += score;
  double squares = 0;
  for (const double score : known) squares += (score - sum / count) * (score - sum / count);
  return {std::ssize(known), sum / count, count > 1 ? std::sqrt(squares / (count - 1) / count) : NAN};
}

PairedDifference estimate_difference(std::span<const double> first, std::span<const double> second) {
  PairedDifference found;
  std::vector<double> gains;
  bool is_binary = true;
  for (size_t i = 0; i < first.size(); ++i) {
    const double gain = gains.emplace_back(second[i] - first[i]);
    if (std::isnan(gain)) continue;
    found.better_rows += gain > 0 ? 1 : 0;
    found.worse_rows += gain < 0 ? 1 : 0;
    is_binary = is_binary && (first[i] == 0 || first[i] == 1) && (second[i] == 0 || second[i] == 1);
  }
  found.gain = estimate_mean(gains);
  if (found.gain.rows < 2) return found;
  if (!is_binary) {
    const double reach = student_percentile(found.gain.rows - 1) * found.gain.standard_error;
    found.low = found.gain.mean - reach;
    found.high = found.gain.mean + reach;
    return found;
  }
  // Each of the four outcomes gains half a row.
  const auto rows = static_cast<double>(found.gain.rows + 2);
  const double centre = static_cast<double>(found.better_rows - found.worse_rows) / rows;
  const double changed = static_cast<double>(found.better_rows + found.worse_rows + 1) / rows;
  const double reach = z * std::sqrt((changed - centre * centre) / rows);
  found.low = std::max(centre - reach, -1.0);
  found.high = std::min(centre + reach, 1.0);
  return found;
}

double PairedDifference::rows_needed() const {
  constexpr double for_power = 0.8416;
  if (gain.mean == 0) return NAN;
  return static_cast<double>(gain.rows) * std::pow((z + for_power) * gain.standard_error / gain.mean, 2);
}

double pass_at(int64_t k, int64_t passed, int64_t samples) {
  double all_fail = 1;
  for (int64_t i = 0; i < k; ++i)
    all_fail *= static_cast<double>(std::max<int64_t>(samples - passed - i, 0)) / static_cast<double>(samples - i);
  return 1 - all_fail;
}

}  // namespace burnish
