#include "model/adapters/lora_names.h"

#include <algorithm>
#include <regex>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish::lora_names {

bool matches_pattern(const std::string& module, const std::string& pattern) {
  try {
    return std::regex_match(module, std::regex(pattern));
  } catch (const std::regex_error&) {
    throw InputError(fmt::format("{} is not a regular expression that Burnish reads.", in_quotes(pattern)),
                     "List the modules by name.");
  }
}

bool ends_in(const std::string& module, const std::string& name) {
  return module == name || module.ends_with("." + name);
}

bool lies_in(const std::string& module, const std::string& name) {
  return ("." + module + ".").find("." + name + ".") != std::string::npos;
}

std::string parameter_ending(const std::string& name) { return name.substr(name.rfind('.', name.rfind('.') - 1) + 1); }

std::vector<std::string> names_at(const Json& json, const char* key) {
  if (!has(json, key)) return {};
  const Json& names = json[key];
  if (!names.is_array() ||
      !std::all_of(names.begin(), names.end(), [](const Json& name) { return name.is_string(); })) {
    throw InputError(fmt::format("\"{}\" is {}, but must be a list of names.", key, describe(names)),
                     "Correct that key.");
  }
  return names.get<std::vector<std::string>>();
}

bool selects(const Json& json, const char* key, const std::string& module) {
  if (has(json, key) && json[key].is_string()) return matches_pattern(module, json[key].get<std::string>());
  return std::ranges::any_of(names_at(json, key), [&](const auto& name) { return ends_in(module, name); });
}

}  // namespace burnish::lora_names
