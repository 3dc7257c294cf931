#include "data/sources/slices.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <regex>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

std::optional<int64_t> bound_of(std::string digits) {
  std::erase(digits, '_');
  return digits.empty() ? std::nullopt : std::optional<int64_t>(std::stoll(digits));
}

std::optional<Slice> slice_of(const std::string& text) {
  static const std::regex form(
      R"( *([^\[\]():*?/ ]+) *(?:\[ *(?:(-?\d[\d_]{0,17})(%?))? *: *(?:(-?\d[\d_]{0,17})(%?))? *\])?)"
      R"((?:\((closest|pct1_dropremainder)\))? *)");
  constexpr size_t longest = 256;
  std::smatch match;
  if (text.size() > longest || !std::regex_match(text, match, form)) return std::nullopt;
  const Slice slice{.split = match[1],
                    .from = bound_of(match[2]),
                    .to = bound_of(match[4]),
                    .in_percent = match[3] == "%" || match[5] == "%",
                    .has_even_percents = match[6] == "pct1_dropremainder"};
  const bool is_too_far = std::abs(slice.from.value_or(0)) > 100 || std::abs(slice.to.value_or(0)) > 100;
  return slice.in_percent && is_too_far ? std::nullopt : std::optional(slice);
}

}  // namespace

std::pair<int64_t, int64_t> Slice::bounds(int64_t count) const {
  const auto row_at = [&](int64_t bound) {
    // Python rounds a half to the even side, as nearbyint does.
    if (in_percent && !has_even_percents)
      bound = static_cast<int64_t>(std::nearbyint(static_cast<double>(bound * count) / 100));
    if (in_percent && has_even_percents) bound *= count / 100;
    return std::clamp<int64_t>(bound < 0 ? count + bound : bound, 0, count);
  };
  return {from ? row_at(*from) : 0, to ? row_at(*to) : count};
}

std::vector<Slice> parse_slices(const std::string& text) {
  const InputError fault(fmt::format("{} is neither a split nor a slice of one.", in_quotes(text)),
                         "Write it like train, 'train[:1000]', 'train[10%:90%]' or train+validation.");
  std::vector<Slice> slices;
  for (const auto part : std::views::split(text, '+')) {
    const std::optional<Slice> slice = slice_of({part.begin(), part.end()});
    if (!slice) throw InputError(fault);
    slices.push_back(*slice);
  }
  if (slices.empty()) throw InputError(fault);
  return slices;
}

}  // namespace burnish
