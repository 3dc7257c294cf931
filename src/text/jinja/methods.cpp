// The methods of dicts, lists and `loop`. Those of strings are in string_methods.cpp.

#include <algorithm>

#include "text/jinja/builtins.h"
#include "text/jinja/containers.h"
#include "text/jinja/loop.h"
#include "text/jinja/operators.h"

namespace burnish::jinja {
namespace {

/// Nothing that can be copied can be changed, so the original will do.
Value copy(const Call& call) { return call.only_self(); }

Value dict_get(const Call& call) {
  const auto [key, fallback] = call.bind("key", "default");
  const Value* found = find_key(call.heap, call.self.mapping(), call.required(key));
  return found == nullptr ? fallback.or_else(Value::none()) : *found;
}

Value dict_values(const Call& call) {
  const std::span<const Entry> entries = call.only_self().mapping().entries;
  const std::span<Value> values = call.heap.array<Value>(entries.size());
  std::ranges::transform(entries, values.begin(), &Entry::value);
  return call.heap.view(values, Form::view);
}

Value list_count(const Call& call) {
  const auto matches = [&, sought = call.only_argument()](Value item) { return equal(call.heap, item, sought); };
  return Value(int64_t{std::ranges::count_if(call.self.sequence().items, matches)});
}

Value list_index(const Call& call) {
  const Values items = call.self.sequence().items;
  const Value sought = call.only_argument();
  for (size_t index = 0; index < items.size(); ++index) {
    if (equal(call.heap, items[index], sought)) return Value(static_cast<int64_t>(index));
  }
  fail("the value is not in the list");
}

Value loop_cycle(const Call& call) {
  if (call.positional.empty()) fail("\"cycle\" needs values to cycle through");
  return call.positional[call.self.loop().index() % call.positional.size()];
}

Value loop_changed(const Call& call) {
  const Value watched = call.heap.sequence(call.positional);
  return Value(!equal(call.heap, call.self.loop().exchange_watched(watched), watched));
}

constexpr auto dict_methods = std::to_array<NamedBuiltin>({
    {"get", dict_get},
    {"items", [](const Call& call) { return call.heap.view(pairs_of(call.heap, call.only_self()), Form::view); }},
    {"keys", [](const Call& call) { return call.heap.view(iterate(call.heap, call.only_self()), Form::view); }},
    {"values", dict_values},
    {"copy", copy},
});
constexpr auto list_methods =
    std::to_array<NamedBuiltin>({{"count", list_count}, {"index", list_index}, {"copy", copy}});
constexpr auto loop_methods = std::to_array<NamedBuiltin>({{"cycle", loop_cycle}, {"changed", loop_changed}});

}  // namespace

Builtin find_method(Value object, std::string_view name) {
  if (object.is(Kind::dict)) return find_in(dict_methods, name);
  if (object.is(Kind::loop)) return find_in(loop_methods, name);
  if (object.is(Kind::sequence) && object.sequence().has_indices()) return find_in(list_methods, name);
  return object.is_string() ? find_string_method(name) : nullptr;
}

bool is_mutating_method(Value object, std::string_view name) {
  static constexpr auto of_dicts = std::to_array<std::string_view>({"clear", "pop", "popitem", "setdefault", "update"});
  static constexpr auto of_lists =
      std::to_array<std::string_view>({"append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"});
  if (object.is(Kind::dict)) return std::ranges::find(of_dicts, name) != of_dicts.end();
  return object.is(Kind::sequence) && std::ranges::find(of_lists, name) != of_lists.end();
}

}  // namespace burnish::jinja
