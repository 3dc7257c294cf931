#include "text/jinja/containers.h"

#include <algorithm>
#include <charconv>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "text/jinja/builtins.h"
#include "text/jinja/loop.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"

namespace burnish::jinja {
namespace {

bool has_indices(Value value) {
  return value.is_string() || (value.is(Kind::sequence) && value.sequence().has_indices());
}

bool is_hashable(Value key) { return key.is(Kind::sequence) ? key.sequence().form != Form::list : !key.is(Kind::dict); }

/// The item alone; absent when there is none.
Value find_item(Heap& heap, Value object, Value key) {
  if (object.is(Kind::dict) && is_hashable(key)) {
    const Value* found = find_key(heap, object.mapping(), key);
    return found == nullptr ? Value() : *found;
  }
  if (!key.is_integral() || !has_indices(object)) return {};
  const int64_t size = length(heap, object);
  const int64_t index = key.integer() < 0 ? key.integer() + size : key.integer();
  if (index < 0 || index >= size) return {};
  if (!object.is_string()) return object.sequence().items[static_cast<size_t>(index)];
  const size_t begin = unicode::offset_of(object.bytes(), static_cast<size_t>(index));
  return substring(heap, object, begin, begin + unicode::offset_of(object.bytes().substr(begin), 1));
}

}  // namespace

Value find_attribute(Heap& heap, Value object, Value name) {
  object.require_defined();
  if (object.is(Kind::name_space)) {
    const Value* found = find_key(heap, object.mapping(), name);
    return found == nullptr ? Value() : *found;
  }
  if (const Builtin method = find_method(object, name.bytes())) {
    return Value(heap.make(Callable{.name = name.bytes(), .function = method, .self = object}));
  }
  if (is_mutating_method(object, name.bytes())) return Value::undefined(name);
  if (object.is(Kind::sequence) && object.sequence().is_group) {
    if (name.bytes() == "grouper") return object.sequence().items[0];
    if (name.bytes() == "list") return object.sequence().items[1];
  }
  return object.is(Kind::loop) ? object.loop().attribute(name.bytes()) : Value();
}

Value get_attribute(Heap& heap, Value object, Value name) {
  const Value attribute = find_attribute(heap, object, name);
  return attribute.is(Kind::absent) ? find_item(heap, object, name).or_else(Value::undefined(name)) : attribute;
}

Value get_item(Heap& heap, Value object, Value key) {
  object.require_defined();
  Value item = find_item(heap, object, key);
  if (item.is(Kind::absent) && key.is_string()) item = find_attribute(heap, object, key);
  return item.is(Kind::absent) ? Value::undefined(key) : item;
}

Value get_slice(Heap& heap, Value object, Value start, Value stop, Value step) {
  if (!has_indices(object)) object.fail_type("a string or a list to slice");
  const int64_t size = length(heap, object);
  const int64_t stride = step.given() ? std::clamp(step.integer(), -size - 1, size + 1) : 1;
  if (stride == 0) fail("the step of a slice cannot be zero");
  const int64_t lowest = stride < 0 ? -1 : 0;
  const int64_t highest = size + lowest;
  const auto bound = [&](Value index, int64_t fallback) {
    if (!index.given()) return fallback;
    return std::clamp(index.integer() < 0 ? index.integer() + size : index.integer(), lowest, highest);
  };
  const int64_t first = bound(start, stride < 0 ? highest : lowest);
  const int64_t last = bound(stop, stride < 0 ? lowest : highest);

  if (stride == 1) {
    const auto begin = static_cast<size_t>(first);
    const auto end = static_cast<size_t>(std::max(first, last));
    if (!object.is_string())
      return heap.view(object.sequence().items.subspan(begin, end - begin), object.sequence().form);
    return substring(heap, object, unicode::offset_of(object.bytes(), begin), unicode::offset_of(object.bytes(), end));
  }
  const Values items = iterate(heap, object);
  std::vector<Value> chosen;
  for (int64_t i = first; stride < 0 ? i > last : i < last; i += stride)
    chosen.push_back(items[static_cast<size_t>(i)]);
  return object.is_string() ? join(heap, chosen, heap.borrow("")) : heap.sequence(chosen, object.sequence().form);
}

Value path_key(Heap& heap, std::string_view step) {
  uint32_t index = 0;
  const auto [end, error] = std::from_chars(step.data(), step.data() + step.size(), index);
  return error == std::errc() && end == step.data() + step.size() ? Value(int64_t{index}) : heap.borrow(step);
}

Values iterate(Heap& heap, Value iterable) {
  switch (iterable.kind()) {
    case Kind::undefined:
      return {};
    case Kind::string:
      return heap.copy<Value>(characters(heap, iterable));
    case Kind::sequence: {
      Sequence& sequence = iterable.sequence();
      return sequence.form == Form::generator ? std::exchange(sequence.items, {}) : sequence.items;
    }
    case Kind::dict: {
      const std::span<Value> keys = heap.array<Value>(iterable.mapping().entries.size());
      std::ranges::transform(iterable.mapping().entries, keys.begin(), &Entry::key);
      return keys;
    }
    default:
      iterable.fail_type("a list, a dict or a string");
  }
}

int64_t length(Heap& heap, Value value) {
  if (value.is(Kind::undefined)) return 0;
  if (value.is(Kind::dict)) return std::ssize(value.mapping().entries);
  if (value.is(Kind::loop)) return value.loop().length();
  if (value.is(Kind::sequence) && value.sequence().form != Form::generator) return std::ssize(value.sequence().items);
  if (!value.is_string()) value.fail_type("a value that has a length");
  heap.spend_on(value);
  return static_cast<int64_t>(unicode::length(value.bytes()));
}

Value* find_key(Heap& heap, const Mapping& mapping, Value key) {
  if (key.is_string()) {
    heap.spend(mapping.entries.size() * (key.bytes().size() + 16) / 64);
    return mapping.find(key.bytes());
  }
  if (!is_hashable(key)) key.fail_type("a value that can be a key");
  for (Entry& entry : mapping.entries) {
    if (equal(heap, entry.key, key)) return &entry.value;
  }
  return nullptr;
}

Value make_dict(Heap& heap, std::span<const Entry> entries) {
  const std::span<Entry> room = heap.array<Entry>(entries.size());
  Mapping* dict = heap.make(Mapping{});
  for (const Entry& entry : entries) {
    if (Value* earlier = find_key(heap, *dict, entry.key)) {
      *earlier = entry.value;
    } else {
      dict->entries = room.first(dict->entries.size() + 1);
      dict->entries.back() = entry;
    }
  }
  return Value(dict);
}

void set_attribute(Heap& heap, Value name_space, Value name, Value value) {
  if (!name_space.is(Kind::name_space)) name_space.fail_type("a namespace to set an attribute of");
  if (name.bytes().starts_with('_')) fail("the name of a namespace's attribute cannot start with an underscore");
  Mapping& mapping = name_space.mapping();
  if (Value* earlier = find_key(heap, mapping, name)) {
    *earlier = value;
    return;
  }
  const std::span<Entry> grown = heap.array<Entry>(mapping.entries.size() + 1);
  *std::ranges::copy(mapping.entries, grown.begin()).out = {name, value};
  mapping.entries = grown;
}

std::span<Value> pairs_of(Heap& heap, Value dict) {
  if (!dict.is(Kind::dict)) dict.fail_type("a dict");
  const std::span<Value> pairs = heap.array<Value>(dict.mapping().entries.size());
  std::ranges::transform(dict.mapping().entries, pairs.begin(),
                         [&](const Entry& entry) { return heap.tuple({entry.key, entry.value}); });
  return pairs;
}

Values unpack(Heap& heap, Value value, size_t count) {
  const Values items = iterate(heap, value);
  if (items.size() != count) fail(fmt::format("expected {} values to unpack, but found {}", count, items.size()));
  return items;
}

}  // namespace burnish::jinja
