#pragma once

#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/sources/sources.h"

namespace burnish {

/// An entry of TRL's or Axolotl's `datasets`. What it does not say is as in `source`. Throws InputError for a bad one.
Source source_of(Json entry, Source source);

/// Several data sets, and their shares of the rows.
struct Mixture {
  std::vector<Source> sources;
  /// One for each source; or none, to take every row once.
  std::vector<double> weights;

  /// Adds an entry of TRL's `datasets`, which is JSON. What it does not say is as in `defaults`.
  void add_entry(const std::string& entry, const Source& defaults);
  /// Throws InputError unless the weights can be used.
  void check() const;
};

/// The first rows of each set, one set after another. As in TRL, there are as many as the weights allow without using a
/// row twice; or, with `oversamples`, as few as leave none out. The last set's origins must include the others'.
Dataset mix(std::vector<Dataset> sets, const std::vector<double>& weights, bool oversamples);

}  // namespace burnish
