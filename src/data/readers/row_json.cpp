#include "data/readers/row_json.h"

#include <algorithm>
#include <set>
#include <vector>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

/// What the parser does not tell of a text.
struct Outline {
  int64_t keys = 0;
  /// Each NaN, Infinity and -Infinity.
  std::vector<std::string_view> constants;
};

Outline outline_of(std::string_view text) {
  Outline outline;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    } else if (text[at] == ':') {
      ++outline.keys;
    } else if (text[at] == 'N' || text[at] == 'I' || text[at] == '-') {
      // A key is never one of these, though it would parse once it had quotes.
      for (const std::string_view constant : {"NaN", "Infinity", "-Infinity"}) {
        if (!text.substr(at).starts_with(constant) || text.substr(at + constant.size()).starts_with(':')) continue;
        outline.constants.push_back(text.substr(at, constant.size()));
        at += constant.size() - 1;
        break;
      }
    }
  }
  return outline;
}

std::string respelled(std::string_view text, const std::vector<std::string_view>& constants) {
  std::string result;
  const char* done = text.data();
  for (const std::string_view constant : constants) {
    result.append(done, std::to_address(constant.begin()));
    result += constant == "NaN" ? "null" : fmt::format(R"("{}")", constant);
    done = std::to_address(constant.end());
  }
  return result.append(done, std::to_address(text.end()));
}

int64_t keys_in(const Json& json) {
  if (!json.is_structured()) return 0;
  int64_t keys = json.is_object() ? std::ssize(json) : 0;
  for (const Json& item : json) keys += keys_in(item);
  return keys;
}

std::string first_repeated_key(std::string_view text) {
  std::vector<std::set<std::string>> open;
  std::vector<std::string> repeated;
  std::ignore = Json::parse(text, [&](int, Json::parse_event_t event, const Json& value) {
    if (event == Json::parse_event_t::object_start) open.emplace_back();
    if (event == Json::parse_event_t::object_end) open.pop_back();
    if (event == Json::parse_event_t::key && !open.back().insert(value.get<std::string>()).second)
      repeated.push_back(value);
    return true;
  });
  return repeated.empty() ? "" : repeated[0];
}

}  // namespace

Json parse_row_json(std::string_view text, std::string_view file, int64_t first_line) {
  const Outline outline = outline_of(text);
  std::string standard;
  if (!outline.constants.empty()) text = standard = respelled(text, outline.constants);
  Json json = parse_json(text, file, first_line, ManyKeys::refuse);
  if (keys_in(json) >= outline.keys) return json;
  throw InputError(fmt::format("{}:{}: an object has the key {} twice, so one of its values would be lost.", file,
                               first_line, in_quotes(first_repeated_key(text))));
}

}  // namespace burnish
