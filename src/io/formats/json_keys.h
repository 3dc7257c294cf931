#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/formats/json.h"

namespace burnish {

/// The value of a key that holds one text or a list of them; none when it is missing. Throws InputError for any other.
std::vector<std::string> texts_at(const Json& object, std::string_view key);

/// Throws InputError for a key that is not among the `known`. `what` names the object, as in "a template".
void refuse_other_keys(const Json& object, std::initializer_list<std::string_view> known, std::string_view what);

}  // namespace burnish
