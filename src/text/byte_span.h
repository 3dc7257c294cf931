#pragma once

#include <cstddef>

namespace burnish {

/// The bytes of a text from `begin` up to, and without, `end`.
struct ByteSpan {
  size_t begin = 0;
  size_t end = 0;

  bool operator==(const ByteSpan&) const = default;
};

}  // namespace burnish
