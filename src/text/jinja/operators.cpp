#include "text/jinja/operators.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include "text/jinja/containers.h"
#include "text/jinja/formatting.h"
#include "text/jinja/strings.h"

namespace burnish::jinja {
namespace {

[[noreturn]] void fail_operands(std::string_view verb, Value left, Value right) {
  left.require_defined();
  right.require_defined();
  fail(fmt::format("cannot {} {} and {}", verb, left.type_name(), right.type_name()));
}

bool is_list_or_tuple(Value value) {
  return value.is(Kind::sequence) && (value.sequence().form == Form::list || value.sequence().form == Form::tuple);
}

bool are_like_sequences(Value left, Value right) {
  return is_list_or_tuple(left) && is_list_or_tuple(right) && left.sequence().form == right.sequence().form;
}

bool are_narrow_integers(Value left, Value right) {
  return left.is_integral() && right.is_integral() && !left.is_wide_integer() && !right.is_wide_integer();
}

/// Sets `result`, and says whether it overflowed.
bool power_overflows(int64_t base, int64_t exponent, int64_t& result) {
  for (result = 1; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1 && __builtin_mul_overflow(result, base, &result)) return true;
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return true;
  }
  return false;
}

int64_t integer_arithmetic(Operator op, int64_t left, int64_t right) {
  int64_t result = 0;
  bool overflows = false;
  if (op == Operator::add) {
    overflows = __builtin_add_overflow(left, right, &result);
  } else if (op == Operator::subtract) {
    overflows = __builtin_sub_overflow(left, right, &result);
  } else if (op == Operator::multiply) {
    overflows = __builtin_mul_overflow(left, right, &result);
  } else if (op == Operator::power) {
    overflows = power_overflows(left, right, result);
  } else if (right == -1) {
    overflows = op == Operator::floor_divide && __builtin_mul_overflow(left, right, &result);
  } else {
    // Python rounds the quotient down, and C++ towards zero.
    const int64_t excess = left % right != 0 && (left < 0) != (right < 0) ? 1 : 0;
    result = op == Operator::modulo ? left % right + excess * right : left / right - excess;
  }
  if (overflows) refuse("arithmetic beyond 64 bits");
  return result;
}

double real_arithmetic(Operator op, double left, double right) {
  if (op == Operator::add) return left + right;
  if (op == Operator::subtract) return left - right;
  if (op == Operator::multiply) return left * right;
  if (op == Operator::divide) return left / right;
  if (op == Operator::power) return std::pow(left, right);
  double rest = std::fmod(left, right);
  if (rest != 0 && (rest < 0) != (right < 0)) rest += right;
  return op == Operator::modulo ? std::copysign(rest, right) : std::round((left - rest) / right);
}

Value repeat(Heap& heap, Value value, int64_t times) {
  const size_t size = value.is_string() ? value.bytes().size() : value.sequence().items.size();
  const size_t count = size == 0 ? 0 : static_cast<size_t>(std::clamp<int64_t>(times, 0, max_heap_bytes));
  if (value.is_string()) {
    check_string_size(size * count);
    heap.spend(count);
    Output output;
    for (size_t i = 0; i < count; ++i) output.write(value.text());
    return output.finish(heap);
  }
  const std::span<Value> items = heap.array<Value>(size * count);
  for (size_t i = 0; i < items.size(); ++i) items[i] = value.sequence().items[i % size];
  return heap.view(items, value.sequence().form);
}

Value add_strings(Heap& heap, Value left, Value right) {
  if (!left.is_markup() && !right.is_markup()) return concatenate(heap, std::array{left, right});
  return concatenate(heap, std::array{escape(heap, left), escape(heap, right)}).as_markup();
}

Value add_sequences(Heap& heap, const Sequence& left, const Sequence& right) {
  const std::span<Value> items = heap.array<Value>(left.items.size() + right.items.size());
  std::ranges::copy(right.items, std::ranges::copy(left.items, items.begin()).out);
  return heap.view(items, left.form);
}

Value arithmetic(Heap& heap, Operator op, Value left, Value right) {
  if (left.is_number() && right.is_number()) {
    const bool divides = op == Operator::divide || op == Operator::floor_divide || op == Operator::modulo;
    const bool inverts = op == Operator::power && right.real() < 0;
    if ((divides && !right.truthy()) || (inverts && !left.truthy())) fail("cannot divide by zero");
    if (left.is_integral() && right.is_integral() && op != Operator::divide && !inverts) {
      return Value(integer_arithmetic(op, left.integer(), right.integer()));
    }
    return Value(real_arithmetic(op, left.real(), right.real()));
  }
  if (op == Operator::add) {
    if (left.is_string() && right.is_string()) return add_strings(heap, left, right);
    if (are_like_sequences(left, right)) return add_sequences(heap, left.sequence(), right.sequence());
  } else if (op == Operator::multiply) {
    if (left.is_integral()) std::swap(left, right);
    if ((left.is_string() || is_list_or_tuple(left)) && right.is_integral()) return repeat(heap, left, right.integer());
  } else if (op == Operator::modulo && left.is_string()) {
    return format_percent(heap, left, right);
  }
  fail_operands(op == Operator::add ? "add" : "do this arithmetic on", left, right);
}

bool equal_dicts(Heap& heap, const Mapping& left, const Mapping& right) {
  return left.entries.size() == right.entries.size() && std::ranges::all_of(left.entries, [&](const Entry& entry) {
           const Value* other = find_key(heap, right, entry.key);
           return other != nullptr && equal(heap, entry.value, *other);
         });
}

}  // namespace

Value apply(Heap& heap, Operator op, Value left, Value right) {
  switch (op) {
    case Operator::equal:
      return Value(equal(heap, left, right));
    case Operator::not_equal:
      return Value(!equal(heap, left, right));
    case Operator::less:
      return Value(std::is_lt(compare(heap, left, right)));
    case Operator::less_equal:
      return Value(std::is_lteq(compare(heap, left, right)));
    case Operator::greater:
      return Value(std::is_gt(compare(heap, left, right)));
    case Operator::greater_equal:
      return Value(std::is_gteq(compare(heap, left, right)));
    case Operator::in:
      return Value(contains(heap, right, left));
    case Operator::not_in:
      return Value(!contains(heap, right, left));
    default:
      return arithmetic(heap, op, left, right);
  }
}

bool equal(Heap& heap, Value left, Value right) {
  const Heap::Nesting nesting(heap);
  if (left.is_string() && right.is_string()) {
    heap.spend(std::min(left.bytes().size(), right.bytes().size()) / 64);
    return left.bytes() == right.bytes();
  }
  if (left.is_number() && right.is_number()) return std::is_eq(compare(heap, left, right));
  if (left.kind() != right.kind()) return false;
  if (left.is(Kind::undefined) || left.same_as(right)) return true;
  if (left.is(Kind::dict)) return equal_dicts(heap, left.mapping(), right.mapping());
  return left.is(Kind::sequence) && left.sequence().form == right.sequence().form &&
         left.sequence().form != Form::generator &&
         std::ranges::equal(left.sequence().items, right.sequence().items,
                            [&](Value a, Value b) { return equal(heap, a, b); });
}

std::partial_ordering compare(Heap& heap, Value left, Value right) {
  const Heap::Nesting nesting(heap);
  if (are_narrow_integers(left, right)) return left.integer() <=> right.integer();
  if (left.is_number() && right.is_number()) return left.real() <=> right.real();
  if (left.is_string() && right.is_string()) {
    heap.spend(std::min(left.bytes().size(), right.bytes().size()) / 64);
    return left.bytes() <=> right.bytes();
  }
  if (!are_like_sequences(left, right)) fail_operands("order", left, right);
  const Values first = left.sequence().items;
  const Values second = right.sequence().items;
  for (size_t i = 0; i < std::min(first.size(), second.size()); ++i) {
    if (!equal(heap, first[i], second[i])) return compare(heap, first[i], second[i]);
  }
  return first.size() <=> second.size();
}

bool contains(Heap& heap, Value container, Value item) {
  if (container.is(Kind::dict)) return find_key(heap, container.mapping(), item) != nullptr;
  if (container.is_string()) {
    heap.spend_on(container);
    return find_bytes(container.bytes(), item.bytes()) != std::string_view::npos;
  }
  return std::ranges::any_of(iterate(heap, container), [&](Value other) { return equal(heap, item, other); });
}

}  // namespace burnish::jinja
