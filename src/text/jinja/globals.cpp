// The functions that every template can call: Jinja's, and the two that transformers adds.

#include <ctime>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "core/strings.h"
#include "text/jinja/builtins.h"
#include "text/jinja/containers.h"
#include "text/jinja/printing.h"

namespace burnish::jinja {
namespace {

/// The bound of Jinja's sandbox.
constexpr size_t max_range = 100'000;

Value dict(const Call& call) {
  if (call.positional.size() > 1) fail(fmt::format("{} takes at most 1 positional argument", in_quotes(call.name)));
  std::vector<Entry> entries;
  for (const Value& source : call.positional) {
    for (const Value& pair : source.is(Kind::dict) ? pairs_of(call.heap, source) : iterate(call.heap, source)) {
      const Values sides = unpack(call.heap, pair, 2);
      entries.push_back({sides[0], sides[1]});
    }
  }
  for (const Named& argument : call.keywords) entries.push_back({call.heap.borrow(argument.name), argument.value});
  return make_dict(call.heap, entries);
}

Value name_space(const Call& call) { return Value(&dict(call).mapping(), Kind::name_space); }

Value range(const Call& call) {
  const auto [first, second, third] = call.bind("start", "stop", "step");
  const int64_t stop = second.or_else(call.required(first)).integer();
  const int64_t step = third.or_else(Value(int64_t{1})).integer();
  if (step == 0) fail("the step of a range cannot be zero");
  std::vector<Value> numbers;
  for (int64_t number = second.is(Kind::absent) ? 0 : first.integer(); step > 0 ? number < stop : number > stop;) {
    if (numbers.size() == max_range) fail_bound(fmt::format("makes a range longer than {}", with_commas(max_range)));
    numbers.emplace_back(number);
    if (__builtin_add_overflow(number, step, &number)) break;
  }
  return call.heap.sequence(numbers, Form::range);
}

/// A function that gives nothing when first called, and the separator from then on.
Value joiner(const Call& call) {
  const Builtin next = [](const Call& use) {
    Sequence& pending = use.only_self().sequence();
    const Value text = pending.items.front();
    pending.items = pending.items.last(1);
    return text;
  };
  const Value texts = call.heap.tuple({call.heap.borrow(""), call.bind("sep")[0].or_else(call.heap.borrow(", "))});
  return Value(call.heap.make(Callable{.name = call.name, .function = next, .self = texts}));
}

Value raise_exception(const Call& call) {
  const std::string_view message = to_str(call.heap, call.required(call.bind("message")[0])).bytes();
  fail(fmt::format("the template refuses this chat: {}",
                   printable(message.substr(0, message.find_last_not_of(". \n") + 1))));
}

Value strftime_now(const Call& call) {
  const std::string format(call.required(call.bind("format")[0]).bytes());
  std::tm local{};
  localtime_r(&call.heap.now, &local);
  // No conversion of two characters makes more than 64.
  const std::span<char> buffer = call.heap.array<char>(format.size() * 32 + 1);
  return call.heap.borrow({buffer.data(), std::strftime(buffer.data(), buffer.size(), format.c_str(), &local)});
}

Value unsupported_function(const Call& call) { refuse_unknown("function", call.name); }

constexpr auto globals = std::to_array<NamedBuiltin>({
    {"dict", dict},
    {"joiner", joiner},
    {"namespace", name_space},
    {"raise_exception", raise_exception},
    {"range", range},
    {"strftime_now", strftime_now},
    {"cycler", unsupported_function},
    {"lipsum", unsupported_function},
});

}  // namespace

Builtin find_global(std::string_view name) { return find_in(globals, name); }

}  // namespace burnish::jinja
