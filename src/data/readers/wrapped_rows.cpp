#include "data/readers/wrapped_rows.h"

#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "data/readers/row_reader.h"
#include "data/sources/file_names.h"

namespace burnish {
namespace {

std::string_view from_first_letter(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

std::string_view after_remarks(std::string_view text) {
  for (text = from_first_letter(text); is_remark(text);)
    text = from_first_letter(text.substr(std::min(text.find('\n'), text.size())));
  return text;
}

/// Takes all before the next of the `ends` that is outside strings and brackets, and leaves that in `rest`.
std::string_view take_until(std::string_view& rest, std::string_view ends) {
  size_t at = 0;
  for (int64_t depth = 0; at < rest.size() && (depth > 0 || ends.find(rest[at]) == std::string_view::npos); ++at) {
    if (rest[at] == '"') {
      for (++at; at < rest.size() && rest[at] != '"'; ++at) at += rest[at] == '\\' ? 1 : 0;
    } else if (rest[at] == '{' || rest[at] == '[') {
      ++depth;
    } else if (rest[at] == '}' || rest[at] == ']') {
      --depth;
    }
  }
  const std::string_view taken = rest.substr(0, at);
  rest.remove_prefix(taken.size());
  return from_first_letter(taken);
}

/// The members of a text that is one object and nothing else. None for any other text.
std::vector<WrappedRows> members_of(std::string_view text) {
  std::vector<WrappedRows> members;
  text = after_remarks(text);
  for (char opener = '{'; text.starts_with(opener); opener = ',') {
    text.remove_prefix(1);
    const Json key = Json::parse(take_until(text, ":,}"), nullptr, /*allow_exceptions=*/false);
    if (!key.is_string() || !text.starts_with(':') || members.size() == max_ordered_keys) return {};
    text.remove_prefix(1);
    members.push_back({key, take_until(text, ",}")});
  }
  return text.starts_with('}') && after_remarks(text.substr(1)).empty() ? members : std::vector<WrappedRows>();
}

}  // namespace

std::optional<WrappedRows> find_wrapped_rows(std::string_view text, const std::string& file, const std::string& field,
                                             std::span<const std::string> columns) {
  std::vector<WrappedRows> lists;
  FileNames keys;
  for (const WrappedRows& member : members_of(text)) {
    const auto& [key, value] = member;
    if (field.empty() && std::ranges::count(columns, key) > 0) return std::nullopt;
    if (!value.starts_with('[')) continue;
    const bool holds_objects = from_first_letter(value.substr(1)).starts_with('{');
    if (holds_objects) keys.push_back(key);
    if (field.empty() ? holds_objects : key == field) lists.push_back(member);
  }
  if (lists.size() == 1) return lists[0];
  if (lists.size() > 1) {
    throw InputError(fmt::format("{}: has several lists of rows, under {}.", file, listed(keys)),
                     "Name one of them with --dataset_field.");
  }
  if (field.empty()) return std::nullopt;
  throw InputError(fmt::format("{}: is not one object with a list under {}.", file, in_quotes(field)),
                   keys.empty() ? "Leave out dataset_field." : fmt::format("Its lists are under {}.", listed(keys)));
}

}  // namespace burnish
