#pragma once

#include <string>
#include <vector>

#include "io/formats/json.h"

/// How PEFT matches the names in an adapter's config with a model's modules.
namespace burnish::lora_names {

/// Whether the regular expression matches the whole name. Throws InputError when it is none.
bool matches_pattern(const std::string& module, const std::string& pattern);
/// These two compare whole parts between dots.
bool ends_in(const std::string& module, const std::string& name);
bool lies_in(const std::string& module, const std::string& name);

/// The last two parts of a parameter's name, which stand for it in all layers.
std::string parameter_ending(const std::string& name);

/// Empty when the key is missing or null. Throws InputError when it is no list of names.
std::vector<std::string> names_at(const Json& json, const char* key);

/// One text under the key is a regular expression for the whole name, and a list holds endings.
bool selects(const Json& json, const char* key, const std::string& module);

}  // namespace burnish::lora_names
