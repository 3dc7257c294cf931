#pragma once

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace burnish {

/// Named numbers, in the order in which they were first added. Adding to a name that is there sums.
class Metrics {
 public:
  using Entry = std::pair<std::string, double>;

  Metrics() = default;
  Metrics(std::initializer_list<Entry> entries) : entries_(entries) {}

  void add(std::string_view name, double value) {
    const auto found = std::ranges::find(entries_, name, &Entry::first);
    if (found == entries_.end()) {
      entries_.emplace_back(name, value);
    } else {
      found->second += value;
    }
  }

  Metrics& operator+=(const Metrics& other) {
    for (const auto& [name, value] : other) add(name, value);
    return *this;
  }

  friend Metrics operator+(Metrics left, const Metrics& right) { return left += right; }

  [[nodiscard]] std::optional<double> find(std::string_view name) const {
    const auto found = std::ranges::find(entries_, name, &Entry::first);
    return found == entries_.end() ? std::nullopt : std::optional(found->second);
  }

  [[nodiscard]] std::vector<Entry>::const_iterator begin() const { return entries_.begin(); }
  [[nodiscard]] std::vector<Entry>::const_iterator end() const { return entries_.end(); }

 private:
  std::vector<Entry> entries_;
};

/// Means over steps, each of which may lack some names.
struct MeanMetrics {
  Metrics sums;
  Metrics counts;

  void add(const Metrics& step) {
    sums += step;
    for (const auto& [name, value] : step) counts.add(name, 1);
  }

  [[nodiscard]] Metrics means() const {
    Metrics all;
    for (const auto& [name, sum] : sums) all.add(name, sum / counts.find(name).value_or(1));
    return all;
  }
};

}  // namespace burnish
