#include "core/random.h"

#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

namespace burnish {

RandomKey::RandomKey(uint64_t seed) : state_(mix(seed + golden_ratio)) {}

RandomKey RandomKey::with(uint64_t label) const { return RandomKey(state_ ^ mix(~label)); }

RandomKey RandomKey::with(std::string_view label) const {
  RandomKey key = with(label.size());
  for (const char letter : label) key = key.with(static_cast<unsigned char>(letter));
  return key;
}

double RandomKey::normal(uint64_t counter) const {
  const double radius = std::sqrt(-2 * std::log(1 - uniform(2 * counter)));
  return radius * std::cos(2 * std::numbers::pi * uniform(2 * counter + 1));
}

std::vector<int64_t> RandomKey::permutation(int64_t size) const {
  std::vector<int64_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t last = size - 1; last > 0; --last) std::swap(order[last], order[bits(last) % (last + 1)]);
  return order;
}

}  // namespace burnish
