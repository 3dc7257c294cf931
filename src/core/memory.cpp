#include "core/memory.h"

#include <array>
#include <cctype>
#include <cmath>
#include <regex>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"

namespace burnish {
namespace {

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

}  // namespace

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
