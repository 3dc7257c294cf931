#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/formats/json.h"
#include "text/tokenizer/regex.h"

/// Reading the steps of a pipeline as tokenizer.json specifies them. All failures are InputErrors.
namespace burnish::tokenizer {

/// The value of a key that must be a list.
const Json& list_field(const Json& object, std::string_view key);

/// The value of a key that must be one character.
std::string character_field(const Json& object, std::string_view key);

/// A step's "pattern", which is a "String" or a "Regex".
Regex pattern_field(const Json& step);

/// The steps of one stage in order: none for null, and for a "Sequence" those that it lists under `list_key`.
std::vector<Json> steps_of(const Json& stage, std::string_view list_key);

/// Where a Metaspace step puts a space in front: "always", "first" or "never".
std::string prepend_scheme(const Json& step);

/// For example: the normalizer "Nmt" is not supported.
[[noreturn]] void refuse(std::string_view kind, std::string_view name);

}  // namespace burnish::tokenizer
