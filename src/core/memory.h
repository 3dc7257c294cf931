#pragma once

#include <cstdint>
#include <filesystem>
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

/// The bytes of host memory that this process could still take, within the limits of its control groups too.
/// `root` has the kernel's listings.
int64_t available_memory(const std::filesystem::path& root = "/");

/// What this process holds now, and the most that it has held.
int64_t resident_memory();
int64_t peak_resident_memory();

/// "512 B", "1.5 GiB".
std::string byte_size(int64_t bytes);

/// Declares an option whose value is a size such as "40GiB", "1.5 GB" or "1000000"; auto leaves it unset.
void declare_bytes(OptionTable& table, std::string name, std::optional<int64_t>& bytes, std::string help);

}  // namespace burnish
