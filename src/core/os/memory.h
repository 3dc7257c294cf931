#pragma once

#include <cstdint>
#include <filesystem>

namespace burnish {

/// The bytes of host memory that this process could still take, within the limits of its control groups too.
/// `root` has the kernel's listings.
int64_t available_memory(const std::filesystem::path& root = "/");

/// What this process holds now, and the most that it has held.
int64_t resident_memory();
int64_t peak_resident_memory();

/// Gives the pages of a mapping back. They read as zeros afterwards, or as the file has them.
void release_pages(void* start, size_t bytes);

void prefer_huge_pages(void* start, size_t bytes);

}  // namespace burnish
