#include "io/formats/json_keys.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {

std::vector<std::string> texts_at(const Json& object, std::string_view key) {
  if (!has(object, key)) return {};
  if (object[key].is_string()) return {object[key]};
  if (object[key].is_array() && std::ranges::all_of(object[key], &Json::is_string)) return object[key];
  throw InputError(fmt::format("{} is {}, but must be text or a list of texts.", key, describe(object[key])));
}

void refuse_other_keys(const Json& object, std::initializer_list<std::string_view> known, std::string_view what) {
  if (!object.is_object()) throw InputError(fmt::format("{} is {}, but must be an object.", what, describe(object)));
  for (const auto& [key, value] : object.items()) {
    if (std::ranges::count(known, key) > 0) continue;
    throw InputError(fmt::format("{} is no key of {}.", in_quotes(key), what),
                     fmt::format("Use {}.", fmt::join(known, ", ")));
  }
}

}  // namespace burnish
