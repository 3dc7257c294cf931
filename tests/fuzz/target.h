#pragma once

#include <cstdint>
#include <fstream>
#include <string_view>

#include "support/files.h"

namespace burnish::testing {

/// Each target defines it. An InputError is a proper answer to bad input, and anything else is a finding.
void fuzz(std::string_view input);

/// Takes the first line of an input, which names its file.
inline std::string_view take_name(std::string_view& input) {
  const std::string_view name = input.substr(0, input.find('\n'));
  input.remove_prefix(std::min(name.size() + 1, input.size()));
  return name;
}

/// Without the sync of `write_file`, which would take most of the time.
inline void write_quickly(const Path& path, std::string_view content) {
  std::ofstream(path, std::ios::binary) << content;
}

}  // namespace burnish::testing

// libFuzzer calls it, and each program has one source.
// NOLINTNEXTLINE(readability-identifier-naming, misc-definitions-in-headers)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    burnish::testing::fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const burnish::InputError&) {
    return 0;
  }
  return 0;
}
