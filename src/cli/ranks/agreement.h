#pragma once

#include <span>
#include <string>
#include <string_view>

#include "comm/group.h"
#include "core/options.h"

namespace burnish {

/// Collective. Throws the same InputError on every rank unless all run one release, one command and the same options.
/// Paths may differ, and so may the options that say which machine this is.
void check_same_job(const Group& ranks, std::string_view command, const OptionTable& table);

/// Throws InputError when the command line or an option names a pipe or a terminal, which only one rank could read.
void refuse_streams(std::span<const std::string> arguments, const OptionTable& table);

}  // namespace burnish
