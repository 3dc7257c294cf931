#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/random.h"

namespace burnish::testing {

/// The space of jobs and layouts. A case picks one value on each axis.
class CaseSpace {
 public:
  struct Axis {
    std::string name;
    std::vector<std::string> values;
  };
  using Case = std::vector<size_t>;
  using Rule = bool (*)(const CaseSpace& space, const Case& choice);

  /// `allowed` says which cases exist.
  CaseSpace(std::vector<Axis> axes, Rule allowed) : axes_(std::move(axes)), allowed_(allowed) {}

  [[nodiscard]] const std::string& value(const Case& choice, const std::string& axis) const;
  [[nodiscard]] Case with(Case choice, const std::string& axis, const std::string& value) const;
  [[nodiscard]] std::string describe(const Case& choice) const;

  /// An axis that is left out keeps its first value.
  [[nodiscard]] Case random_case(RandomKey key, std::optional<size_t> left_out = std::nullopt) const;
  /// Few cases, among which every two values of the other axes that can occur together do.
  [[nodiscard]] std::vector<Case> all_pairs_without(const std::string& axis) const;
  /// The rest: each further value of that axis, with every value that it can occur with.
  [[nodiscard]] std::vector<Case> all_pairs_with(const std::string& axis) const;

 private:
  [[nodiscard]] std::vector<Case> all_pairs(uint64_t pool_size, std::optional<size_t> left_out) const;
  [[nodiscard]] size_t index_of(const std::string& axis) const;

  std::vector<Axis> axes_;
  Rule allowed_;
};

}  // namespace burnish::testing
