#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/options.h"
#include "io/files/files.h"

namespace burnish {

/// The list, if any, that takes the words before a command's flags. Otherwise they name a YAML file, or a
/// model's folder.
const Option* positional_option(const OptionTable& table);

/// Reads "[FILE.yaml] [--option value ...]". The file, which --config may name too, comes first in the result, so that
/// the command line beats it.
std::vector<Setting> read_settings(std::span<const std::string> arguments, const OptionTable& table);

/// Rewrites LLaMA-Factory's "key=value" as "--key=value". The word after a bare flag stays that flag's value, unless
/// one of the tables knows the key.
std::vector<std::string> assignments_as_flags(std::span<const std::string> arguments, const OptionTable& keys,
                                              const OptionTable& options);

/// Reads a YAML mapping from options to values. A nested mapping becomes JSON text.
std::vector<Setting> read_settings_file(const Path& path);

/// Whether the option's value is the name of a config, and not the config itself as JSON.
bool names_file(const Setting& option);

/// Reads the config of another tool, in YAML or JSON, that an option names or holds. A key in a nested mapping is named
/// "outer.inner", and an empty mapping is null.
std::vector<Setting> read_nested_settings(const Setting& option);

}  // namespace burnish
