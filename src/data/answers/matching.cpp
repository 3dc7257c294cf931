#include "data/answers/matching.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/strings.h"
#include "text/jinja/unicode.h"
#include "text/tokenizer/unicode.h"

namespace burnish::answers {
namespace {

namespace letters = jinja::unicode;

bool is_unspaced(char32_t code) { return (code >= 0x3040 && code <= 0x30ff) || (code >= 0x3400 && code <= 0x9fff); }

/// Its runs of letters and digits, in lower case. Other characters than spaces separate words or, if `joins`, vanish.
std::vector<std::string> words_in(std::string_view given, bool joins) {
  const std::string text = letters::lower(given);
  const auto is_digit = [&](size_t at) { return at < text.size() && text[at] >= '0' && text[at] <= '9'; };
  std::vector<std::string> words(1);
  for (size_t at = 0; at < text.size();) {
    const size_t start = at;
    const char32_t code = letters::next(text, at);
    const bool is_of_number =
        joins && is_digit(at) && (code == '.' || code == '/' || (code == '-' && words.back().empty()));
    const bool is_sign = !is_of_number && (code < 0x80 ? !letters::is_letter(code) && !letters::is_numeric(code)
                                                       : tokenizer::is_punctuation(code));
    if (is_unspaced(code) && !is_sign) {
      words.insert(words.end(), {text.substr(start, at - start), ""});
    } else if (letters::is_space(code) || (is_sign && !joins)) {
      words.emplace_back();
    } else if (!is_sign) {
      words.back() += text.substr(start, at - start);
    }
  }
  std::erase(words, "");
  return words;
}

std::vector<std::string> normal_words(std::string_view text) {
  std::vector<std::string> words = words_in(text, /*joins=*/true);
  // "A" may be the whole answer, to a question with choices.
  if (words.size() > 1)
    std::erase_if(words, [](const std::string& word) { return burnish::is_among(word, {"a", "an", "the"}); });
  return words;
}

bool has_json_type(const Json& value, const Json& type) {
  if (type.is_array()) return std::ranges::any_of(type, [&](const Json& one) { return has_json_type(value, one); });
  if (type == "integer") return value.is_number() && value.get<double>() == std::trunc(value.get<double>());
  const bool is_known = type.is_string() && burnish::is_among(type.get<std::string>(), {"string", "number", "boolean",
                                                                                        "array", "object", "null"});
  return !is_known || type == value.type_name();
}

bool fits_schema(const Json& value, const Json& schema) {
  if (value.is_null() && member(schema, "nullable") == true) return true;
  if (!has_json_type(value, member(schema, "type"))) return false;
  if (const Json& choices = member(schema, "enum"); choices.is_array() && std::ranges::count(choices, value) == 0)
    return false;
  if (value.is_array())
    return std::ranges::all_of(value, [&](const Json& item) { return fits_schema(item, member(schema, "items")); });
  if (!value.is_object()) return true;
  for (const Json& name : member(schema, "required")) {
    if (name.is_string() && !value.contains(name.get<std::string>())) return false;
  }
  // A function takes no argument that it does not list, unless it says so.
  const Json& listed = member(schema, "properties");
  const Json& others = member(schema, "additionalProperties");
  const bool is_open = !listed.is_object() || others == true || others.is_object();
  for (const auto& [name, item] : value.items()) {
    if (listed.contains(name) ? !fits_schema(item, listed[name]) : !is_open) return false;
  }
  return true;
}

}  // namespace

double exact_match(std::string_view said, std::string_view reference) {
  return trimmed(said) == trimmed(reference) ? 1 : 0;
}

double normalized_match(std::string_view said, std::string_view reference) {
  const std::vector<std::string> words = normal_words(reference);
  if (words.empty()) return exact_match(said, reference);
  return normal_words(said) == words ? 1 : 0;
}

double rouge_l(std::string_view said, std::string_view reference) {
  const std::vector<std::string> ours = words_in(said, /*joins=*/false);
  const std::vector<std::string> theirs = words_in(reference, /*joins=*/false);
  std::vector<int> common(theirs.size() + 1);
  for (const std::string& word : ours) {
    int diagonal = 0;
    for (size_t i = 0; i < theirs.size(); ++i)
      diagonal = std::exchange(common[i + 1], word == theirs[i] ? diagonal + 1 : std::max(common[i], common[i + 1]));
  }
  return common.back() == 0 ? 0 : 2.0 * common.back() / static_cast<double>(ours.size() + theirs.size());
}

double same_names(std::span<const ToolCall> made, std::span<const ToolCall> reference) {
  return std::ranges::is_permutation(made, reference, {}, &ToolCall::name, &ToolCall::name) ? 1 : 0;
}

double same_arguments(std::span<const ToolCall> made, std::span<const ToolCall> reference) {
  // Unlike Json, this type has no order of keys.
  const auto unordered = [](const ToolCall& call) {
    return nlohmann::json::array({call.name, nlohmann::json(call.arguments)});
  };
  return std::ranges::is_permutation(made, reference, {}, unordered, unordered) ? 1 : 0;
}

bool fit_their_tools(std::span<const ToolCall> calls, const Json& tools) {
  return std::ranges::all_of(calls, [&](const ToolCall& call) {
    return std::ranges::any_of(tools, [&](const Json& tool) {
      const Json& function = member(tool, "function");
      return member(function, "name") == call.name && fits_schema(call.arguments, member(function, "parameters"));
    });
  });
}

}  // namespace burnish::answers
