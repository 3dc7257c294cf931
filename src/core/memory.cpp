#include "core/memory.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>

namespace burnish {
namespace {

/// The number after `key` in one of the kernel's listings, or the first number when `key` is empty.
std::optional<int64_t> number_in(const char* path, const std::string& key = "") {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) {
  }
  int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

}  // namespace

int64_t available_memory() {
  int64_t bytes = std::numeric_limits<int64_t>::max();
  if (const auto kibibytes = number_in("/proc/meminfo", "MemAvailable:")) bytes = *kibibytes * 1024;
  if (const auto limit = number_in("/sys/fs/cgroup/memory.max")) {
    bytes = std::min(bytes, *limit - number_in("/sys/fs/cgroup/memory.stat", "anon").value_or(0));
  }
  return bytes;
}

}  // namespace burnish
