#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/answers/scalar.h"
#include "data/answers/tokens.h"

namespace burnish::answers {

/// What a mathematical answer says, however it is written.
struct Value {
  enum class Kind {
    scalar,
    /// A tuple, an interval or a matrix. Order counts, and `form` has its brackets.
    sequence,
    /// A set, a bare list or a union. Order does not count.
    collection,
    /// An equation or inequality that is not solved for a variable. It says that `scalar` is `form` zero.
    relation
  };

  Kind kind = Kind::scalar;
  std::string form;
  Scalar scalar{0};
  std::vector<Value> items;
  /// Empty where none is written.
  std::string unit;
  /// The x of "x = 5" and of "1 < x < 2". Empty where none is written.
  std::string variable;
};

/// None unless all the tokens together are one value. No part of an answer ever stands for the whole.
std::optional<Value> value_of(Tokens tokens);

/// A unit or a variable that only one of the two names does not count.
bool same_value(const Value& given, const Value& wanted);

}  // namespace burnish::answers
