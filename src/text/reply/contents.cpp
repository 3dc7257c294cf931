#include "text/reply/contents.h"

#include <charconv>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "text/reply/python_calls.h"

namespace burnish::reply {
namespace {

using tokenizer::Regex;

template <class Number>
std::optional<Number> number_in(std::string_view text) {
  text = trimmed(text);
  text.remove_prefix(text.starts_with('+') ? 1 : 0);
  Number number{};
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), number);
  const bool is_good = error == std::errc() && end == std::to_address(text.end()) && std::isfinite(number);
  return is_good ? std::optional(number) : std::nullopt;
}

template <class Number>
Json required_number(std::string_view text) {
  if (const std::optional<Number> number = number_in<Number>(text)) return *number;
  throw InputError(fmt::format("{} is no such number.", in_quotes(text)));
}

/// JSON for a text in which strings may stand between other marks, and keys between none.
std::string as_standard_json(std::string_view text, const Json& marks, bool has_bare_keys) {
  static const Regex quoted = Regex::perl(R"re(\G"(?:\\.|[^"\\])*+")re");
  static const Regex bare_key = Regex::perl(R"(\G(?<=[{,])\s*(?P<key>\w+)(?=\s*:))");
  std::string standard;
  for (size_t at = 0; at < text.size();) {
    const auto opens = [&](const Json& pair) { return text.substr(at).starts_with(pair.at(0).get<std::string>()); };
    if (const auto pair = std::ranges::find_if(marks, opens); pair != marks.end()) {
      const auto closing = pair->at(1).get<std::string>();
      const size_t begin = at + pair->at(0).get<std::string>().size();
      if (const size_t end = text.find(closing, begin); end != npos && end + closing.size() > at) {
        standard += to_line(text.substr(begin, end - begin));
        at = end + closing.size();
        continue;
      }
    }
    const bool follows_mark = at > 0 && (text[at - 1] == '{' || text[at - 1] == ',');
    if (auto key = has_bare_keys && follows_mark ? bare_key.search(text, at) : std::nullopt) {
      standard += to_line(key->groups["key"]);
      at = key->span.end;
    } else {
      const auto whole = text[at] == '"' ? quoted.search(text, at) : std::nullopt;
      const size_t end = whole ? whole->span.end : at + 1;
      standard += text.substr(at, end - at);
      at = end;
    }
  }
  return standard;
}

ContentParser json_parser(const Json& arguments) {
  return [arguments, as_text = content_parser("text", arguments)](std::string_view text) {
    try {
      const std::string standard =
          as_standard_json(text, member(arguments, "string_delims"), is_set(arguments, "unquoted_keys"));
      return parse_json(standard, "the reply");
    } catch (const InputError&) {
      if (!is_set(arguments, "allow_non_json")) throw;
      return as_text(text);
    }
  };
}

ContentParser inner_parser(const Json& named) {
  if (named.is_null()) return content_parser("text", {{"strip", false}});
  return content_parser(field<std::string>(named, "name", "text"), member(named, "args"));
}

ContentParser tag_parser(const Json& arguments) {
  const Json& choice = member(arguments, "value_parser_by");
  std::map<std::string, ContentParser> chosen;
  for (const auto& [mark, named] : member(choice, "parsers").items()) chosen[mark] = inner_parser(named);
  return [tag = python_regex(field<std::string>(arguments, "tag_pattern")),
          usual = inner_parser(member(arguments, "value_parser")), chosen,
          choosing_group = field<std::string>(choice, "group", ""),
          merges = is_set(arguments, "merge_duplicates")](std::string_view text) {
    Json all = Json::object();
    std::set<std::string> merged;
    for (auto match = tag.search(text, 0); match && match->span.begin < match->span.end;
         match = tag.search(text, match->span.end)) {
      auto& groups = match->groups;
      if (!groups.contains("key")) throw InputError("a tag has no key.");
      const auto own = groups.contains(choosing_group) ? chosen.find(groups[choosing_group]) : chosen.end();
      Json value = (own == chosen.end() ? usual : own->second)(groups["value"]);
      const std::string& key = groups["key"];
      if (merges && all.contains(key)) {
        if (merged.insert(key).second) all[key] = Json::array({all[key]});
        all[key].push_back(std::move(value));
      } else {
        all[key] = std::move(value);
      }
    }
    return all;
  };
}

ContentParser line_parser(const Json& arguments) {
  const auto line_end = field<std::string>(arguments, "line_sep", "\n");
  if (line_end.empty()) throw InputError("line_sep is empty.");
  return [line_end, colon = field<std::string>(arguments, "kv_sep", ":"), as_text = content_parser("text", arguments),
          inner = inner_parser(member(arguments, "value_parser"))](std::string_view text) {
    const auto cleaned = [&](std::string_view part) { return as_text(part).get<std::string>(); };
    Json all = Json::object();
    for (size_t begin = 0, end = 0; begin <= text.size(); begin = end + line_end.size()) {
      end = std::min(text.find(line_end, begin), text.size());
      const std::string line = cleaned(text.substr(begin, end - begin));
      if (const size_t at = line.find(colon); at != npos)
        all[cleaned(line.substr(0, at))] = inner(cleaned(line.substr(at + colon.size())));
    }
    return all;
  };
}

void add_types(const Json& schema, std::vector<Json>& types) {
  // A single type is its own only item.
  for (const Json& type : member(schema, "type")) types.push_back(type);
  for (const char* key : {"anyOf", "oneOf"}) {
    for (const Json& choice : member(schema, key)) add_types(choice, types);
  }
  if (is_set(schema, "nullable")) types.emplace_back("null");
}

std::optional<Json> as_type(const std::string& text, const Json& type) {
  const std::string word(trimmed(text));
  if (type == "integer" || type == "number") {
    if (const auto whole = number_in<int64_t>(word)) return *whole;
    const std::optional<double> real = number_in<double>(word);
    const bool is_whole = real && *real == std::trunc(*real) && std::abs(*real) < 0x1p63;
    if (is_whole && (type == "integer" || word.find('.') == npos)) return static_cast<int64_t>(*real);
    if (real && type == "number") return *real;
  }
  if (type == "boolean" && is_among(lower_case(word), {"true", "1", "false", "0"}))
    return is_among(lower_case(word), {"true", "1"});
  if (type == "null" && is_among(word, {"null", "None"})) return Json();
  if (!word.starts_with(type == "object" ? '{' : '[') || (type != "object" && type != "array")) return std::nullopt;
  try {
    return parse_json(word, "an argument");
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void cast_to(Json& argument, const std::vector<Json>& types) {
  for (const Json& type : argument.is_string() ? types : std::vector<Json>()) {
    if (std::optional<Json> value = as_type(argument.get<std::string>(), type)) return argument.swap(*value);
  }
}

}  // namespace

Regex python_regex(std::string pattern) { return Regex::perl(replaced(std::move(pattern), "\\Z", "\\z")); }

ContentParser content_parser(const std::string& name, const Json& arguments) {
  if (name == "text") {
    return [strips = field(arguments, "strip", true)](std::string_view text) {
      return Json(strips ? trimmed(text) : text);
    };
  }
  if (name == "int") return required_number<int64_t>;
  if (name == "float") return required_number<double>;
  if (name == "bool")
    return [](std::string_view text) { return Json(is_among(lower_case(std::string(trimmed(text))), {"true", "1"})); };
  if (name == "json") return json_parser(arguments);
  if (name == "xml-inline") return tag_parser(arguments);
  if (name == "kv-lines") return line_parser(arguments);
  if (name == "python-call-list") {
    // That argument is Burnish's own, for OLMo 3.
    return [in_brackets = field(arguments, "brackets", true)](std::string_view text) {
      return read_python_calls(text, in_brackets);
    };
  }
  throw InputError(fmt::format("the kind of content {} is unknown.", in_quotes(name)));
}

void cast_arguments(Json& value, const Json& tools, bool has_quotes) {
  if (value.is_array()) {
    for (Json& item : value) cast_arguments(item, tools, has_quotes);
    return;
  }
  const Json& function = member(value, "function");
  const auto is_called = [&](const Json& tool) {
    return member(member(tool, "function"), "name") == member(function, "name");
  };
  const auto tool = std::ranges::find_if(tools, is_called);
  if (tool == tools.end() || !member(function, "arguments").is_object()) return;
  const Json& parameters = member(member(member(*tool, "function"), "parameters"), "properties");
  for (const auto& [name, argument] : value["function"]["arguments"].items()) {
    std::vector<Json> types;
    add_types(member(parameters, name), types);
    const auto allows = [&](const char* type) { return std::ranges::count(types, Json(type)) > 0; };
    if (has_quotes && allows("string")) continue;
    if (argument.is_array() && !allows("array")) {
      for (Json& item : argument) cast_to(item, types);
    }
    cast_to(argument, types);
  }
}

}  // namespace burnish::reply
