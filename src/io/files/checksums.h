#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "io/files/files.h"

namespace burnish {

/// The SHA-256 of each of these files, in hexadecimal, taken on all cores.
std::vector<std::string> hash_files(std::span<const Path> files);

constexpr const char* checksums_name = "SHA256SUMS";

/// Such hashes, by the files' paths from a folder.
using Checksums = std::map<std::string, std::string>;

/// In the form that `sha256sum --check` takes.
void write_checksums(const Path& file, const Checksums& checksums);
/// Throws InputError for a line of another form, or a path that leads out of the folder.
Checksums read_checksums(const Path& file);

}  // namespace burnish
