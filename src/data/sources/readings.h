#pragma once

#include <string>
#include <vector>

#include "data/splits.h"

namespace burnish {

/// What the user is told of one set's files.
struct Account {
  std::string files_read;
  std::vector<std::string> warnings;

  void give(const DataRequest& request) const;
};

/// The files that a job reads.
struct Readings {
  std::vector<Reading> train;
  std::vector<double> weights;
  std::vector<Reading> eval;
  std::vector<Account> accounts;
};

/// Finds and downloads the files of the splits that the request needs. `columns` are
/// those that the method's options name.
Readings find_readings(const SplitOptions& options, const std::vector<std::string>& columns,
                       const DataRequest& request);

/// The same for one split, whose account it gives at once.
Reading find_reading(const Source& source, const DataRequest& request);

}  // namespace burnish
