// The filters on lists, dicts and other things that can be iterated.

#include <algorithm>
#include <vector>

#include "text/jinja/builtins.h"
#include "text/jinja/containers.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"

namespace burnish::jinja {
namespace {

/// The items of what is filtered, charged for.
Values items_of(const Call& call) {
  call.heap.spend_on(call.self);
  return iterate(call.heap, call.self);
}

/// Follows a path such as "function.name" from `item`. Without a path, it gives the item.
Value follow(Heap& heap, Value item, Value path, Value fallback = {}) {
  const auto step = [&](Value key) {
    item = get_item(heap, item, key);
    if (item.is(Kind::undefined) && fallback.given()) item = fallback;
  };
  if (!path.given()) return item;
  if (!path.is_string()) {
    step(path);
    return item;
  }
  heap.spend_on(path);
  for (size_t begin = 0, end = 0; end != std::string_view::npos; begin = end + 1) {
    end = path.bytes().find('.', begin);
    step(path_key(heap, path.bytes().substr(begin, end - begin)));
  }
  return item;
}

/// What an item is ordered or told apart by. Jinja ignores case unless asked.
Value key_of(Heap& heap, Value item, Value path, Value case_sensitive, Value fallback = {}) {
  const Value key = follow(heap, item, path, fallback);
  return key.is_string() && !case_sensitive.truthy() ? heap.string(unicode::lower(key.bytes())) : key;
}

template <class KeyOf>
std::vector<Entry> sorted_by(Heap& heap, Values items, bool reverse, KeyOf key) {
  std::vector<Entry> keyed;
  keyed.reserve(items.size());
  for (const Value& item : items) keyed.push_back({key(item), item});
  const auto before = [&](Value a, Value b) { return std::is_lt(reverse ? compare(heap, b, a) : compare(heap, a, b)); };
  std::ranges::stable_sort(keyed, before, &Entry::key);
  return keyed;
}

Value values_of(Heap& heap, std::span<const Entry> keyed) {
  const std::span<Value> values = heap.array<Value>(keyed.size());
  std::ranges::transform(keyed, values.begin(), &Entry::value);
  return heap.view(values);
}

/// Calls the filter or test that `arguments` begins with, on `item`.
Value call_named(const Call& call, Values arguments, Value item, bool is_test) {
  const Heap::Nesting nesting(call.heap);
  const std::string_view name = call.required(arguments.empty() ? Value() : arguments.front()).bytes();
  const Builtin function = is_test ? find_test(name) : find_filter(name);
  if (function == nullptr) refuse_unknown(is_test ? "test" : "filter", name);
  return invoke(function, {call.heap, name, item, arguments.subspan(1), call.keywords});
}

Value batch_filter(const Call& call) {
  const auto [count, filler] = call.bind("linecount", "fill_with");
  const auto size = static_cast<size_t>(std::max<int64_t>(call.required(count).integer(), 1));
  std::vector<Value> batches;
  for (Values rest = items_of(call); !rest.empty();) {
    const size_t taken = std::min(size, rest.size());
    const std::span<Value> batch = call.heap.array<Value>(filler.given() ? size : taken);
    std::fill(std::ranges::copy(rest.first(taken), batch.begin()).out, batch.end(), filler);
    batches.push_back(call.heap.view(batch));
    rest = rest.subspan(taken);
  }
  return call.heap.sequence(batches, Form::generator);
}

Value dictsort_filter(const Call& call) {
  const auto [case_sensitive, by, reverse] = call.bind("case_sensitive", "by", "reverse");
  const std::string_view side = by.given() ? by.bytes() : "key";
  if (side != "key" && side != "value") fail(R"("dictsort" sorts by "key" or by "value")");
  const auto key = [&, sensitive = case_sensitive](Value pair) {
    return key_of(call.heap, pair, Value(int64_t{side == "key" ? 0 : 1}), sensitive);
  };
  return values_of(call.heap, sorted_by(call.heap, pairs_of(call.heap, call.self), reverse.truthy(), key));
}

Value first_filter(const Call& call) {
  const Values items = iterate(call.heap, call.only_self());
  if (items.empty()) return Value::undefined();
  if (call.self.is(Kind::sequence) && call.self.sequence().form == Form::generator) {
    call.self.sequence().items = items.subspan(1);
  }
  return items.front();
}

Value groupby_filter(const Call& call) {
  const auto [path, fallback, case_sensitive] = call.bind("attribute", "default", "case_sensitive");
  const std::vector<Entry> keyed = sorted_by(call.heap, items_of(call), false, [&](Value item) {
    return key_of(call.heap, item, call.required(path), case_sensitive, fallback);
  });
  std::vector<Value> groups;
  for (auto begin = keyed.begin(); begin != keyed.end();) {
    const auto differs = [&](const Entry& entry) { return !equal(call.heap, entry.key, begin->key); };
    const auto end = std::find_if(begin + 1, keyed.end(), differs);
    const Value grouper = follow(call.heap, begin->value, path, fallback);
    groups.push_back(call.heap.tuple({grouper, values_of(call.heap, {begin, end})}));
    groups.back().sequence().is_group = true;
    begin = end;
  }
  return call.heap.sequence(groups);
}

Value items_filter(const Call& call) {
  if (call.only_self().is(Kind::undefined)) return call.heap.view({}, Form::generator);
  return call.heap.view(pairs_of(call.heap, call.self), Form::generator);
}

Value join_filter(const Call& call) {
  const auto [separator, path] = call.bind("d", "attribute");
  std::vector<Value> strings;
  for (const Value& item : items_of(call)) strings.push_back(to_str(call.heap, follow(call.heap, item, path)));
  return join(call.heap, strings, to_str(call.heap, separator.or_else(Value::undefined())));
}

Value last_filter(const Call& call) {
  if (call.self.is(Kind::sequence) && call.self.sequence().form == Form::generator) call.self.fail_type("a list");
  const Values items = iterate(call.heap, call.only_self());
  return items.empty() ? Value::undefined() : items.back();
}

Value length_filter(const Call& call) { return Value(length(call.heap, call.only_self())); }

Value map_filter(const Call& call) {
  const bool by_attribute = call.positional.empty() && !call.keyword("attribute").is(Kind::absent);
  const auto [path, fallback] = by_attribute ? call.bind("attribute", "default") : std::array<Value, 2>{};
  const std::span<Value> items = call.heap.copy(call.self.truthy() ? items_of(call) : Values());
  for (Value& item : items) {
    item = by_attribute ? follow(call.heap, item, path, fallback) : call_named(call, call.positional, item, false);
  }
  return call.heap.view(items, Form::generator);
}

template <Operator Beats>
Value extreme_filter(const Call& call) {
  const auto [case_sensitive, path] = call.bind("case_sensitive", "attribute");
  Entry best{.value = Value::undefined()};
  for (const Value& item : items_of(call)) {
    const Value key = key_of(call.heap, item, path, case_sensitive);
    if (best.key.is(Kind::absent) || apply(call.heap, Beats, key, best.key).truthy()) best = {key, item};
  }
  return best.value;
}

Value reverse_filter(const Call& call) {
  if (call.only_self().is_string()) return get_slice(call.heap, call.self, {}, {}, Value(int64_t{-1}));
  const bool was_generator = call.self.is(Kind::sequence) && call.self.sequence().form == Form::generator;
  const std::span<Value> items = call.heap.copy(items_of(call));
  std::ranges::reverse(items);
  return call.heap.view(items, was_generator ? Form::list : Form::generator);
}

template <bool Keeps, bool ByAttribute>
Value select_filter(const Call& call) {
  const Value path = ByAttribute ? call.required(call.positional.empty() ? Value() : call.positional[0]) : Value();
  const Values test = call.positional.subspan(ByAttribute ? 1 : 0);
  std::vector<Value> chosen;
  for (const Value& item : call.self.truthy() ? items_of(call) : Values()) {
    const Value tested = follow(call.heap, item, path);
    if ((test.empty() ? tested : call_named(call, test, tested, true)).truthy() == Keeps) chosen.push_back(item);
  }
  return call.heap.sequence(chosen, Form::generator);
}

Value sort_filter(const Call& call) {
  const auto [reverse, case_sensitive, attribute] = call.bind("reverse", "case_sensitive", "attribute");
  const std::vector<Value> paths = attribute.is_string()
                                       ? split(call.heap, attribute, call.heap.borrow(","), -1, Ends::left)
                                       : std::vector{attribute};
  const auto key = [&](Value item) {
    const std::span<Value> parts = call.heap.copy<Value>(paths);
    for (Value& part : parts) part = key_of(call.heap, item, part, case_sensitive);
    return call.heap.view(parts);
  };
  return values_of(call.heap, sorted_by(call.heap, items_of(call), reverse.truthy(), key));
}

Value sum_filter(const Call& call) {
  const auto [path, start] = call.bind("attribute", "start");
  Value total = start.or_else(Value(int64_t{0}));
  for (const Value& item : items_of(call))
    total = apply(call.heap, Operator::add, total, follow(call.heap, item, path));
  return total;
}

Value unique_filter(const Call& call) {
  const auto [case_sensitive, path] = call.bind("case_sensitive", "attribute");
  std::vector<Entry> kept;
  for (const Value& item : items_of(call)) {
    const Value key = key_of(call.heap, item, path, case_sensitive);
    if (find_key(call.heap, {.entries = kept}, key) == nullptr) kept.push_back({key, item});
  }
  return call.heap.view(values_of(call.heap, kept).sequence().items, Form::generator);
}

constexpr auto sequence_filters = std::to_array<NamedBuiltin>({
    {"batch", batch_filter},
    {"count", length_filter},
    {"dictsort", dictsort_filter},
    {"first", first_filter},
    {"groupby", groupby_filter},
    {"items", items_filter},
    {"join", join_filter},
    {"last", last_filter},
    {"length", length_filter},
    {"list", [](const Call& call) { return call.heap.view(iterate(call.heap, call.only_self())); }},
    {"map", map_filter},
    {"max", extreme_filter<Operator::greater>},
    {"min", extreme_filter<Operator::less>},
    {"reject", select_filter<false, false>},
    {"rejectattr", select_filter<false, true>},
    {"reverse", reverse_filter},
    {"select", select_filter<true, false>},
    {"selectattr", select_filter<true, true>},
    {"sort", sort_filter},
    {"sum", sum_filter},
    {"unique", unique_filter},
});

}  // namespace

Builtin find_sequence_filter(std::string_view name) { return find_in(sequence_filters, name); }

}  // namespace burnish::jinja
