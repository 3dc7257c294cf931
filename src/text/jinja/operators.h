#pragma once

#include <compare>

#include "text/jinja/heap.h"
#include "text/jinja/value.h"

namespace burnish::jinja {

enum class Operator {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in,
};

/// `left op right`, as in Python. Integers that leave 64 bits are refused.
Value apply(Heap& heap, Operator op, Value left, Value right);

bool equal(Heap& heap, Value left, Value right);

/// Orders two numbers, strings, lists or tuples, and throws for anything else.
std::partial_ordering compare(Heap& heap, Value left, Value right);

/// `item in container`.
bool contains(Heap& heap, Value container, Value item);

}  // namespace burnish::jinja
