#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/batch.h"
#include "io/files/files.h"

namespace burnish {

/// One model's log-probs for groups of examples, by a hash of their tokens and targets.
class LogProbCache {
 public:
  /// Reads what `bytes` gave. Anything else, such as a damaged file, gives an empty cache.
  explicit LogProbCache(std::string_view saved = {});

  [[nodiscard]] std::string bytes() const;
  [[nodiscard]] size_t size() const { return entries_.size(); }

  /// The examples of the groups that it lacks.
  [[nodiscard]] std::vector<const Example*> missing(const Batch& batch) const;
  void add(const Batch& batch, const Tensor& log_probs_N);
  /// It must have them all.
  [[nodiscard]] Tensor log_probs_N(const Batch& batch) const;

 private:
  std::map<std::string, std::vector<float>> entries_;
};

}  // namespace burnish
