#pragma once

#include <optional>
#include <string>

#include "data/answers/tokens.h"

namespace burnish::answers {

/// The words after a number that say what it counts, such as "cm^2" or "red apples", or its base, such as "_8".
struct Unit {
  /// One spelling for "cm^2" and "square centimetres".
  std::string name;
  /// Its tokens; 0 when there is no unit.
  size_t length = 0;
};

/// The unit that these tokens start with. It stops before any word that would change what the number means, as in
/// "7 or more" and "7 squared", and takes nothing that may be a variable, as in "7x" and "7 ab".
Unit leading_unit(Tokens tokens);

/// Whether it names a unit of measure, such as "kg" or "hours".
bool is_measure(const Token& token);

/// Whether a number before this word is no longer just that number.
bool qualifies_number(const Token& token);

/// The power of ten of a word such as "million".
std::optional<int> scale_of(const Token& token);

}  // namespace burnish::answers
