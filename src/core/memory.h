#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/options.h"

namespace burnish {

/// The bytes of host memory that this process could still take, within a container's limit too.
int64_t available_memory();

/// "512 B", "1.5 GiB".
std::string byte_size(int64_t bytes);

/// Declares an option whose value is a size such as "40GiB", "1.5 GB" or "1000000"; auto leaves it unset.
void declare_bytes(OptionTable& table, std::string name, std::optional<int64_t>& bytes, std::string help);

}  // namespace burnish
