#include "model/families/fields.h"

#include <fmt/format.h>

#include "core/error.h"

namespace burnish::families {
namespace {

int64_t bounded(std::string_view key, int64_t value, int64_t most) {
  if (value >= 1 && value <= most) return value;
  throw InputError(fmt::format("\"{}\" is {}, but must be from 1 to {}.", key, value, most), "Correct that key.");
}

}  // namespace

Json with_defaults(Json json, const Json& defaults) {
  for (const auto& [key, value] : defaults.items()) {
    if (!json.contains(key)) json[key] = value;
  }
  return json;
}

int64_t size_field(const Json& json, std::string_view key, std::optional<int64_t> fallback) {
  return bounded(key, fallback ? field(json, key, *fallback) : field<int64_t>(json, key), int64_t{1} << 26);
}

int64_t depth_field(const Json& json, std::string_view key) { return bounded(key, field<int64_t>(json, key), 4096); }

double rate_field(const Json& json, std::string_view key, double fallback) {
  const double rate = field(json, key, fallback);
  if (rate >= 0 && rate < 1) return rate;
  throw InputError(fmt::format("\"{}\" is {}, but must be at least 0 and below 1.", key, rate), "Correct that key.");
}

void require_multiple(std::string_view key, int64_t size, std::string_view unit_key, int64_t unit) {
  if (size % unit == 0) return;
  throw InputError(fmt::format("\"{}\" is {}, but must be a multiple of \"{}\", {}.", key, size, unit_key, unit),
                   "Correct those keys.");
}

void refuse(const Json& json, std::string_view key, std::string_view supported) {
  throw InputError(fmt::format("\"{}\" is {}, which Burnish does not support.", key, to_line(json[key]).substr(0, 200)),
                   fmt::format("For this family it has {}.", supported));
}

}  // namespace burnish::families
