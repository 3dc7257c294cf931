#pragma once

#include <string_view>

#include "io/files/bytes.h"

namespace burnish {

/// What gzip or zstd made these bytes of, or else the bytes themselves. Throws InputError, naming `place`, when they
/// are damaged or cut short.
Bytes unpacked(const Bytes& bytes, std::string_view place, const Path& scratch);

}  // namespace burnish
