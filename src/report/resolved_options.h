#pragma once

#include <string>

#include "core/options.h"
#include "io/formats/json.h"

namespace burnish {

constexpr const char* options_file_name = "options.yaml";

/// A job's options as typed values, once other tools' configs have become options. It has no secret, no option
/// without effect, and none that only says how this start treats the output folder.
struct ResolvedOptions {
  /// `ranks` is how many there are, whoever started them.
  ResolvedOptions(const OptionTable& table, int ranks);

  /// Writes the file that reruns the job. Throws Error rather than replace one that the user wrote.
  void write(const Path& folder, const std::string& method) const;

  Json all = Json::object();
  /// The names of those that were set. To set any other could change the job, or bring a warning.
  std::vector<std::string> given;
};

/// Whether `write` wrote it.
bool is_options_record(const Path& file);

}  // namespace burnish
