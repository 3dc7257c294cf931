#pragma once

#include <map>
#include <string_view>

namespace burnish {

/// The entries of a zip archive that are not compressed, by name, as views into it. Zip libraries hand out copies, and
/// do not say where an entry lies. Throws InputError when it is damaged.
std::map<std::string_view, std::string_view> stored_zip_entries(std::string_view archive);

}  // namespace burnish
