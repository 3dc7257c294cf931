#pragma once

#include <string>
#include <vector>

#include "data/splits.h"

namespace burnish {

/// What the user is told of one set's files.
struct FileReport {
  std::string files_read;
  std::vector<std::string> warnings;

  void show(const DataRequest& request) const;
};

/// The files that a job reads.
struct JobFiles {
  std::vector<SplitInput> train;
  std::vector<double> weights;
  std::vector<SplitInput> eval;
  std::vector<FileReport> reports;
};

/// Finds and downloads the files of the splits that the request needs. `columns` are
/// those that the method's options name.
JobFiles find_job_files(const SplitOptions& options, const std::vector<std::string>& columns,
                        const DataRequest& request);

/// The same for one split, whose report it shows at once.
SplitInput find_split_input(const Source& source, const DataRequest& request);

}  // namespace burnish
