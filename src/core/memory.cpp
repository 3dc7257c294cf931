#include "core/memory.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <fstream>
#include <limits>
#include <regex>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"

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

/// As in accelerate, GB counts in thousands and GiB in 1024s. A bare G does too, as in Slurm.
std::optional<int64_t> parse_bytes(const std::string& text) {
  static const std::regex pattern(R"((\d{1,18}(?:\.\d+)?) ?(?:([kmgt])(ib|b)?|b)?)", std::regex::icase);
  std::smatch match;
  if (!std::regex_match(text, match, pattern)) return std::nullopt;
  const size_t power =
      match[2].matched ? 1 + std::string_view("kmgt").find(static_cast<char>(std::tolower(*match[2].first))) : 0;
  const double bytes = std::stod(match[1]) * std::pow(match[3].length() == 1 ? 1000 : 1024, power);
  return bytes >= 1 && bytes < 1e18 ? std::optional(static_cast<int64_t>(bytes)) : std::nullopt;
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

std::string byte_size(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array units = {"KiB", "MiB", "GiB", "TiB"};
  double count = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; count >= 1024 && unit + 1 < units.size(); ++unit) count /= 1024;
  return fmt::format("{:.1f} {}", count, units[unit]);
}

void declare_bytes(OptionTable& table, std::string name, std::optional<int64_t>& bytes, std::string help) {
  // The table takes the kind and the default from this, and keeps no reference once `assign` is replaced.
  std::string unset = "auto";
  table.option(std::move(name), unset, std::move(help)).assign = [&bytes](const Option& self, const Setting& setting) {
    std::string text;
    option_values::read(self, setting, text);
    bytes = parse_bytes(text);
    if (bytes || text == "auto") return;
    throw InputError(fmt::format("{} is {}, but must be a size.", self.name, in_quotes(text)),
                     "Write it as 40GiB or 500MB, or as auto.");
  };
}

}  // namespace burnish
