#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "text/jinja/heap.h"
#include "text/jinja/value.h"

namespace burnish::jinja {

/// `object.name`: a method or attribute, or else an item, or else undefined.
Value get_attribute(Heap& heap, Value object, Value name);

/// `object[key]`: an item, or else a method or attribute, or else undefined.
Value get_item(Heap& heap, Value object, Value key);

/// The method or attribute alone; absent when there is none.
Value find_attribute(Heap& heap, Value object, Value name);

/// `object[start:stop:step]`.
Value get_slice(Heap& heap, Value object, Value start, Value stop, Value step);

/// One step of a path such as "tools.0.name": an integer if it is all digits, and otherwise a string.
Value path_key(Heap& heap, std::string_view step);

/// What a `for` loop goes through: items, keys or code points. It uses up a generator.
Values iterate(Heap& heap, Value iterable);

int64_t length(Heap& heap, Value value);

/// The value of a key, or null.
Value* find_key(Heap& heap, const Mapping& mapping, Value key);

/// A dict of these entries. A repeated key keeps its first place and its last value.
Value make_dict(Heap& heap, std::span<const Entry> entries);

/// Sets an attribute of a namespace.
void set_attribute(Heap& heap, Value name_space, Value name, Value value);

/// The (key, value) tuples of a dict.
std::span<Value> pairs_of(Heap& heap, Value dict);

/// The items of a value that must have exactly `count`.
Values unpack(Heap& heap, Value value, size_t count);

}  // namespace burnish::jinja
