#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/options.h"
#include "io/files.h"

namespace burnish {

/// Reads "[FILE.yaml] [--option value ...]". The file, which --config may name too, comes first in the result, so that
/// the command line beats it.
std::vector<Setting> read_settings(std::span<const std::string> arguments, const OptionTable& table);

/// Reads a YAML mapping from options to values. A nested mapping becomes JSON text.
std::vector<Setting> read_settings_file(const Path& path);

}  // namespace burnish
