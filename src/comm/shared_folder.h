#pragma once

#include <filesystem>

#include "comm/group.h"

namespace burnish {

/// Whether every rank sees what the first writes into its folder, which must exist. All ranks must call it.
bool is_shared(const std::filesystem::path& folder, const Group& ranks);

}  // namespace burnish
