#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <nlohmann/json.hpp>

#include "io/files/files.h"

namespace burnish {

/// Objects keep their keys in order, because chat templates and users see that order. Looking up a key is linear.
using Json = nlohmann::ordered_json;

constexpr int max_json_depth = 200;

/// To keep keys in order takes time by the square of their number. With more in one object, as a vocabulary or a list
/// of tensors may have, all keys are sorted, or the text is refused.
constexpr int max_ordered_keys = 10'000;
enum class ManyKeys { sort, refuse };

/// Parses one value. A syntax error is an InputError at "`file`:LINE", counting lines from `first_line`.
Json parse_json(std::string_view text, std::string_view file, int64_t first_line = 1,
                ManyKeys many_keys = ManyKeys::sort);

/// Reads a file that holds one JSON object, as configs do.
Json read_json_object(const Path& path);

/// Writes it indented, and atomically.
void write_json(const Path& path, const Json& json);

/// One line of JSON. Bytes that are not UTF-8 become U+FFFD.
std::string to_line(const Json& json);

/// A value for a message: `null`, `3`, `"text"`, `a list` or `an object`.
std::string describe(const Json& json);

/// The value of a key; null when there is none, or `object` is no object.
const Json& member(const Json& object, std::string_view key);

/// Whether the object has this key with a value other than null.
bool has(const Json& object, std::string_view key);

/// Whether the object has this key with a value other than null, false, zero, or an empty text, list or object.
bool is_set(const Json& object, std::string_view key);

/// The value of a key, as bool, int64_t, double or std::string. Throws InputError when it is missing or of another
/// type.
template <class T>
T field(const Json& object, std::string_view key);

/// The same, but `fallback` when the key is missing or null.
template <class T>
T field(const Json& object, std::string_view key, T fallback) {
  return has(object, key) ? field<T>(object, key) : std::move(fallback);
}

}  // namespace burnish
