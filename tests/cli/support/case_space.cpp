#include "cli/support/case_space.h"

#include <algorithm>
#include <array>
#include <set>

#include "core/error.h"

namespace burnish::testing {
namespace {

constexpr size_t most_values = 32;

/// A number for each two axes with their values.
std::vector<size_t> pairs_in(const CaseSpace::Case& choice) {
  std::vector<size_t> pairs;
  for (size_t a = 0; a < choice.size(); ++a) {
    for (size_t b = a + 1; b < choice.size(); ++b)
      pairs.push_back((pairs.size() * most_values + choice[a]) * most_values + choice[b]);
  }
  return pairs;
}

}  // namespace

size_t CaseSpace::index_of(const std::string& axis) const {
  return std::ranges::find(axes_, axis, &Axis::name) - axes_.begin();
}

const std::string& CaseSpace::value(const Case& choice, const std::string& axis) const {
  return axes_.at(index_of(axis)).values[choice[index_of(axis)]];
}

CaseSpace::Case CaseSpace::with(Case choice, const std::string& axis, const std::string& value) const {
  const std::vector<std::string>& values = axes_.at(index_of(axis)).values;
  choice[index_of(axis)] = std::ranges::find(values, value) - values.begin();
  return choice;
}

std::string CaseSpace::describe(const Case& choice) const {
  std::string text;
  for (const Axis& axis : axes_) text += axis.name + "=" + value(choice, axis.name) + " ";
  return text;
}

CaseSpace::Case CaseSpace::random_case(RandomKey key, std::optional<size_t> left_out) const {
  Case choice(axes_.size());
  uint64_t draws = 0;
  do {
    for (size_t i = 0; i < axes_.size(); ++i)
      choice[i] = i == left_out ? 0 : key.bits(draws++) % axes_[i].values.size();
  } while (!allowed_(*this, choice));
  return choice;
}

std::vector<CaseSpace::Case> CaseSpace::all_pairs_without(const std::string& axis) const {
  // So many draws that no pair is missed: the rarest has a chance of about 1 in 500.
  return all_pairs(5000, index_of(axis));
}

std::vector<CaseSpace::Case> CaseSpace::all_pairs_with(const std::string& axis) const {
  const size_t own = index_of(axis);
  std::set<std::array<size_t, 3>> seen;
  std::vector<Case> chosen;
  for (const Case& choice : all_pairs(15'000, std::nullopt)) {
    const size_t before = seen.size();
    for (size_t i = 0; i < choice.size() && choice[own] > 0; ++i) seen.insert({choice[own], i, choice[i]});
    if (seen.size() > before) chosen.push_back(choice);
  }
  return chosen;
}

std::vector<CaseSpace::Case> CaseSpace::all_pairs(uint64_t pool_size, std::optional<size_t> left_out) const {
  std::vector<Case> pool;
  std::vector<std::vector<size_t>> pairs;
  std::vector<uint8_t> is_open(axes_.size() * axes_.size() * most_values * most_values);
  for (const Axis& axis : axes_) require(axis.values.size() <= most_values, "each pair has a number of its own");
  for (uint64_t i = 0; i < pool_size; ++i) {
    Case paired = pool.emplace_back(random_case(RandomKey(i), left_out));
    if (left_out) paired.erase(paired.begin() + static_cast<ptrdiff_t>(*left_out));
    for (const size_t pair : pairs.emplace_back(pairs_in(paired))) is_open[pair] = 1;
  }

  std::vector<Case> chosen;
  while (true) {
    std::vector<int> gains(pool.size());
    for (size_t i = 0; i < pool.size(); ++i) {
      for (const size_t pair : pairs[i]) gains[i] += is_open[pair];
    }
    const size_t best = std::ranges::max_element(gains) - gains.begin();
    if (gains[best] == 0) break;
    chosen.push_back(pool[best]);
    for (const size_t pair : pairs[best]) is_open[pair] = 0;
  }
  return chosen;
}

}  // namespace burnish::testing
