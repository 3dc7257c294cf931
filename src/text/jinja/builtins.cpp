#include "text/jinja/builtins.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include <fmt/format.h>

#include "core/strings.h"
#include "text/jinja/containers.h"

namespace burnish::jinja {

void Call::bind_into(std::span<const std::string_view> names, std::span<Value> values) const {
  if (positional.size() > names.size()) {
    fail(fmt::format("{} takes at most {}", in_quotes(name), counted(std::ssize(names), "argument")));
  }
  std::ranges::copy(positional, values.begin());
  for (const Named& argument : keywords) {
    const auto index = static_cast<size_t>(std::ranges::find(names, argument.name) - names.begin());
    if (index == names.size() || !values[index].is(Kind::absent)) {
      fail(fmt::format("{} got an unexpected argument {}", in_quotes(name), in_quotes(argument.name)));
    }
    values[index] = argument.value;
  }
}

Value Call::required(Value argument) const {
  if (argument.is(Kind::absent)) fail(fmt::format("{} needs another argument", in_quotes(name)));
  return argument;
}

Value Call::only_self() const {
  bind_into({}, {});
  return self;
}

Value Call::keyword(std::string_view wanted) const {
  const auto found = std::ranges::find(keywords, wanted, &Named::name);
  return found == keywords.end() ? Value() : found->value;
}

Value Call::keyword_dict() const {
  std::vector<Entry> entries;
  entries.reserve(keywords.size());
  for (const Named& argument : keywords) entries.push_back({heap.borrow(argument.name), argument.value});
  return make_dict(heap, entries);
}

Value invoke(Builtin function, const Call& call) {
  call.heap.spend(1);
  if (call.self.is_string()) call.heap.spend_on(call.self);
  return function(call);
}

Builtin find_in(std::span<const NamedBuiltin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &NamedBuiltin::name);
  return found == table.end() ? nullptr : found->function;
}

void refuse_unknown(std::string_view what, std::string_view name) {
  refuse(fmt::format("the {} {}", what, in_quotes(name)));
}

Value to_integer(double number) {
  if (!(std::abs(number) < 0x1p63)) refuse("arithmetic beyond 64 bits");
  return Value(static_cast<int64_t>(number));
}

}  // namespace burnish::jinja
