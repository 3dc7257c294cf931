#pragma once

#include "text/jinja/builtins.h"
#include "text/jinja/heap.h"
#include "text/jinja/value.h"

namespace burnish::jinja {

/// Python's `pattern % arguments`.
Value format_percent(Heap& heap, Value pattern, Value arguments);

/// Python's `str.format`.
Value format_braces(const Call& call);

}  // namespace burnish::jinja
