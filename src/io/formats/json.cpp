#include "io/formats/json.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

/// The offsets at which a text first exceeds each limit.
struct Excess {
  /// Copying or printing such a value would overflow the stack.
  size_t of_depth = std::string_view::npos;
  size_t of_keys = std::string_view::npos;
};

Excess find_excess(std::string_view text) {
  Excess excess;
  std::array<int, max_json_depth + 1> keys{};
  int depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (in_string) {
      if (letter == '\\') ++at;
      in_string = letter != '"';
    } else if (letter == '"') {
      in_string = true;
    } else if (letter == '[' || letter == '{') {
      if (++depth > max_json_depth) return {.of_depth = at};
      keys[depth] = 0;
    } else if (letter == ']' || letter == '}') {
      depth = std::max(depth - 1, 0);
    } else if (letter == ':' && ++keys[depth] > max_ordered_keys) {
      excess.of_keys = std::min(excess.of_keys, at);
    }
  }
  return excess;
}

/// The library's message without its error code, position and echo of the input.
std::string_view cause_of(const Json::exception& error) {
  std::string_view message = error.what();
  for (const std::string_view lead : {"] ", " - "}) {
    if (const size_t at = message.find(lead); at != std::string_view::npos) message.remove_prefix(at + lead.size());
  }
  return message.substr(0, message.find("; last read"));
}

}  // namespace

Json parse_json(std::string_view text, std::string_view file, int64_t first_line, ManyKeys many_keys) {
  const auto place = [&](size_t offset) {
    return fmt::format("{}:{}", file, first_line + std::ranges::count(text.substr(0, offset), '\n'));
  };
  const Excess excess = find_excess(text);
  if (excess.of_depth != std::string_view::npos) {
    throw InputError(
        fmt::format("{}: the JSON nests more than {} levels deep.", place(excess.of_depth), max_json_depth),
        "Flatten the value.");
  }
  const bool is_wide = excess.of_keys != std::string_view::npos;
  if (is_wide && many_keys == ManyKeys::refuse) {
    throw InputError(
        fmt::format("{}: an object has more than {} keys.", place(excess.of_keys), with_commas(max_ordered_keys)),
        "Leave that value out.");
  }
  try {
    return is_wide ? Json(nlohmann::json::parse(text)) : Json::parse(text);
  } catch (const Json::parse_error& error) {
    const size_t at = std::min(error.byte - 1, text.size());
    const size_t line_start = at == 0 ? 0 : text.rfind('\n', at - 1) + 1;
    throw InputError(
        fmt::format("{}: not valid JSON at column {}: {}.", place(at), at - line_start + 1, printable(cause_of(error))),
        "Fix the syntax there.");
  } catch (const Json::exception& error) {
    throw InputError(fmt::format("{}: not valid JSON: {}.", place(0), printable(cause_of(error))), "Fix that value.");
  }
}

Json read_json_object(const Path& path) {
  Json json = parse_json(read_text_file(path), path.string());
  if (!json.is_object()) {
    throw InputError(fmt::format("{}: holds {}, but must hold a JSON object.", path.string(), describe(json)),
                     "Restore the file from where it came.");
  }
  return json;
}

void write_json(const Path& path, const Json& json) {
  write_file(path, json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

std::string to_line(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string describe(const Json& json) {
  if (json.is_array()) return "a list";
  if (json.is_object()) return "an object";
  return json.is_string() ? in_quotes(json.get_ref<const std::string&>()) : json.dump();
}

const Json& member(const Json& object, std::string_view key) {
  static const Json none;
  const auto found = object.find(key);
  return found == object.end() ? none : *found;
}

bool has(const Json& object, std::string_view key) { return !member(object, key).is_null(); }

bool is_set(const Json& object, std::string_view key) {
  if (!has(object, key)) return false;
  const Json& value = object[key];
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number()) return value.get<double>() != 0;
  return value.is_string() ? !value.get_ref<const std::string&>().empty() : !value.empty();
}

template <class T>
T field(const Json& object, std::string_view key) {
  const auto found = object.find(key);
  const auto checked = [&](bool (*fits)(const Json&), std::string_view wanted) {
    if (found != object.end() && fits(*found)) return found->template get<T>();
    throw InputError(fmt::format("{} is {}, but must be {}.", in_quotes(key),
                                 found == object.end() ? "missing" : describe(*found), wanted),
                     "Correct that key.");
  };
  if constexpr (std::is_same_v<T, bool>) {
    return checked([](const Json& value) { return value.is_boolean(); }, "true or false");
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return checked(
        [](const Json& value) {
          if (!value.is_number()) return false;
          const auto number = value.get<double>();
          return number == std::trunc(number) && std::abs(number) < 0x1p63;
        },
        "an integer");
  } else if constexpr (std::is_same_v<T, double>) {
    return checked([](const Json& value) { return value.is_number(); }, "a number");
  } else {
    return checked([](const Json& value) { return value.is_string(); }, "text");
  }
}

template bool field<bool>(const Json&, std::string_view);
template int64_t field<int64_t>(const Json&, std::string_view);
template double field<double>(const Json&, std::string_view);
template std::string field<std::string>(const Json&, std::string_view);

}  // namespace burnish
