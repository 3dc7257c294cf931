#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace burnish {

/// The list of rows in a file such as {"version": 2, "data": [{...}, {...}]}.
struct WrappedRows {
  std::string key;
  /// With its brackets.
  std::string_view array;
};

/// Finds them without parsing them, as they may be larger than memory. They are under `field`; or, when that is empty,
/// the only list of objects in a lone object that has none of the `columns`. None when the text holds its rows in
/// another way. Throws InputError, naming `file`, when several lists would do, or `field` names none.
std::optional<WrappedRows> find_wrapped_rows(std::string_view text, const std::string& file, const std::string& field,
                                             std::span<const std::string> columns);

}  // namespace burnish
