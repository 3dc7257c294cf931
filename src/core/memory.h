#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/error.h"
#include "core/options.h"

namespace burnish {

/// An allocation that failed. The engine may try again with less.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// "512 B", "1.5 GiB".
std::string byte_size(int64_t bytes);

/// Declares an option whose value is a size such as "40GiB", "1.5 GB" or "1000000"; auto leaves it unset.
void declare_bytes(OptionTable& table, std::string name, std::optional<int64_t>& bytes, std::string help);

}  // namespace burnish
