#include "text/tokenizer/spec.h"

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish::tokenizer {
namespace {

[[noreturn]] void reject(const Json& object, std::string_view key, std::string_view wanted) {
  const std::string found = object.contains(key) ? describe(object.at(key)) : "missing";
  throw InputError(fmt::format("{} is {}, but must be {}.", in_quotes(key), found, wanted), "Correct that key.");
}

}  // namespace

const Json& list_field(const Json& object, std::string_view key) {
  const Json& list = member(object, key);
  if (!list.is_array()) reject(object, key, "a list");
  return list;
}

std::string character_field(const Json& object, std::string_view key) {
  auto text = field<std::string>(object, key);
  if (text.empty() || utf8_length(text) != text.size()) reject(object, key, "one character");
  return text;
}

Regex pattern_field(const Json& step) {
  const Json& pattern = member(step, "pattern");
  if (has(pattern, "String")) return Regex::literal(field<std::string>(pattern, "String"));
  if (!has(pattern, "Regex")) reject(step, "pattern", R"(an object with "String" or "Regex")");
  return Regex(field<std::string>(pattern, "Regex"));
}

std::vector<Json> steps_of(const Json& stage, std::string_view list_key) {
  std::vector<Json> steps;
  if (stage.is_null()) return steps;
  if (field<std::string>(stage, "type") != "Sequence") {
    steps.push_back(stage);
    return steps;
  }
  for (const Json& inner : list_field(stage, list_key)) {
    for (Json& step : steps_of(inner, list_key)) steps.push_back(std::move(step));
  }
  return steps;
}

std::string prepend_scheme(const Json& step) {
  if (!field(step, "add_prefix_space", true)) return "never";
  auto scheme = field<std::string>(step, "prepend_scheme", "always");
  if (scheme != "always" && scheme != "first" && scheme != "never") refuse("prepend_scheme", scheme);
  return scheme;
}

void refuse(std::string_view kind, std::string_view name) {
  throw InputError(fmt::format("the {} {} is not supported.", kind, in_quotes(name)),
                   "Use a model with another tokenizer; docs/tokenizers.md lists what is supported.");
}

}  // namespace burnish::tokenizer
