#pragma once

#include <optional>
#include <string>

#include "comm/group.h"
#include "io/files/files.h"

// The checksums of the files that a resume reads. All ranks must call these, and they divide the work if they share the
// folder.

namespace burnish {

void write_sums(const Path& checkpoint, const Group& ranks, bool is_shared);

/// The same on every rank: a sentence on the first file that is missing or changed, if there is one.
std::optional<std::string> find_damage(const Path& checkpoint, const Group& ranks, bool is_shared);

}  // namespace burnish
