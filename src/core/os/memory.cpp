#include "core/os/memory.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>

#include <sys/mman.h>

namespace burnish {
namespace {

/// The number after `key` in one of the kernel's listings, or the first number when `key` is empty.
std::optional<int64_t> number_in(const std::filesystem::path& path, const std::string& key = "") {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) {
  }
  int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

/// The least room in this process's control group and those above it. The page cache gives way, so it does not count.
int64_t room_in_groups(const std::filesystem::path& root) {
  int64_t room = std::numeric_limits<int64_t>::max();
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_version_2 = line.starts_with("0::");
    if (!is_version_2 && line.find(":memory:") == std::string::npos) continue;
    // In a container, the groups that the line names may be hidden, and its own is then the top.
    for (std::filesystem::path group = line.substr(line.find('/') + 1);; group = group.parent_path()) {
      const std::filesystem::path folder = root / (is_version_2 ? "sys/fs/cgroup" : "sys/fs/cgroup/memory") / group;
      if (const auto limit = number_in(folder / (is_version_2 ? "memory.max" : "memory.limit_in_bytes"))) {
        room =
            std::min(room, *limit - number_in(folder / "memory.stat", is_version_2 ? "anon" : "total_rss").value_or(0));
      }
      if (!group.has_relative_path()) break;
    }
  }
  return room;
}

}  // namespace

int64_t available_memory(const std::filesystem::path& root) {
  const std::optional<int64_t> kibibytes = number_in(root / "proc/meminfo", "MemAvailable:");
  return std::min(room_in_groups(root), kibibytes ? *kibibytes * 1024 : int64_t{1} << 60);
}

int64_t resident_memory() { return number_in("/proc/self/status", "VmRSS:").value_or(0) * 1024; }

int64_t peak_resident_memory() { return number_in("/proc/self/status", "VmHWM:").value_or(0) * 1024; }

void release_pages(void* start, size_t bytes) { ::madvise(start, bytes, MADV_DONTNEED); }

void prefer_huge_pages(void* start, size_t bytes) { ::madvise(start, bytes, MADV_HUGEPAGE); }

}  // namespace burnish
