#include "cli/case_space.h"

#include <algorithm>
#include <array>
#include <set>

namespace burnish::testing {
namespace {

/// Two axes, and a value of each.
using Pair = std::array<size_t, 4>;

std::vector<Pair> pairs_in(const CaseSpace::Case& choice) {
  std::vector<Pair> pairs;
  for (size_t a = 0; a < choice.size(); ++a) {
    for (size_t b = a + 1; b < choice.size(); ++b) pairs.push_back({a, b, choice[a], choice[b]});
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

CaseSpace::Case CaseSpace::random_case(RandomKey key) const {
  Case choice(axes_.size());
  uint64_t draws = 0;
  do {
    for (size_t i = 0; i < axes_.size(); ++i) choice[i] = key.bits(draws++) % axes_[i].values.size();
  } while (!allowed_(*this, choice));
  return choice;
}

std::vector<CaseSpace::Case> CaseSpace::all_pairs() const {
  // So many draws that no pair is missed: the rarest has a chance of about 1 in 100.
  constexpr uint64_t pool_size = 1500;
  std::vector<Case> pool;
  std::set<Pair> open;
  for (uint64_t i = 0; i < pool_size; ++i) {
    const std::vector<Pair> pairs = pairs_in(pool.emplace_back(random_case(RandomKey(i))));
    open.insert(pairs.begin(), pairs.end());
  }

  std::vector<Case> chosen;
  while (!open.empty()) {
    std::vector<int64_t> gains(pool.size());
    std::ranges::transform(pool, gains.begin(), [&](const Case& choice) {
      return std::ranges::count_if(pairs_in(choice), [&](const Pair& pair) { return open.contains(pair); });
    });
    chosen.push_back(pool[std::ranges::max_element(gains) - gains.begin()]);
    for (const Pair& pair : pairs_in(chosen.back())) open.erase(pair);
  }
  return chosen;
}

}  // namespace burnish::testing
