#pragma once

#include <string>
#include <string_view>

namespace burnish::tokenizer {

/// Rewrites a pattern of Oniguruma so that it means the same to PCRE2 in UTF, UCP, multi-line and extended-class mode.
/// Throws InputError for a construct that has no such twin. Malformed patterns are left for PCRE2 to reject.
std::string oniguruma_to_pcre2(std::string_view pattern);

}  // namespace burnish::tokenizer
