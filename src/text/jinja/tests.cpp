// Jinja's tests, as in `value is defined`.

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace burnish::jinja {
namespace {

template <Kind Wanted>
Value is_kind(const Call& call) {
  return Value(call.only_self().is(Wanted));
}

template <Operator Relation>
Value relates(const Call& call) {
  return apply(call.heap, Relation, call.self, call.only_argument());
}

Value leaves_remainder(const Call& call, Value divisor, int64_t remainder) {
  return Value(equal(call.heap, apply(call.heap, Operator::modulo, call.self, divisor), Value(remainder)));
}

Value has_case(const Call& call, std::string_view method) {
  return invoke(find_string_method(method),
                {.heap = call.heap, .name = call.name, .self = to_str(call.heap, call.only_self())});
}

// An undefined value passes for a function, a sequence and an iterable, because Jinja gives it their methods.

Value is_callable(const Call& call) {
  const Value value = call.only_self();
  return Value(value.is(Kind::callable) || value.is(Kind::loop) || value.is(Kind::undefined));
}

Value is_sequence(const Call& call) {
  const Value value = call.only_self();
  if (value.is(Kind::sequence)) return Value(value.sequence().has_indices());
  return Value(value.is_string() || value.is(Kind::dict) || value.is(Kind::undefined));
}

Value is_iterable(const Call& call) {
  return Value(is_sequence(call).truthy() || call.self.is(Kind::sequence) || call.self.is(Kind::loop));
}

constexpr auto tests = std::to_array<NamedBuiltin>({
    {"defined", [](const Call& call) { return Value(!call.only_self().is(Kind::undefined)); }},
    {"undefined", is_kind<Kind::undefined>},
    {"none", is_kind<Kind::none>},
    {"boolean", is_kind<Kind::boolean>},
    {"integer", is_kind<Kind::integer>},
    {"float", is_kind<Kind::real>},
    {"string", is_kind<Kind::string>},
    {"mapping", is_kind<Kind::dict>},
    {"number", [](const Call& call) { return Value(call.only_self().is_number()); }},
    {"true", [](const Call& call) { return Value(call.only_self().same_as(Value(true))); }},
    {"false", [](const Call& call) { return Value(call.only_self().same_as(Value(false))); }},
    {"sameas", [](const Call& call) { return Value(call.self.same_as(call.only_argument())); }},
    {"escaped", [](const Call& call) { return Value(call.only_self().is_markup()); }},
    {"callable", is_callable},
    {"sequence", is_sequence},
    {"iterable", is_iterable},
    {"even", [](const Call& call) { return leaves_remainder(call, Value(int64_t{2}), 0); }},
    {"odd", [](const Call& call) { return leaves_remainder(call, Value(int64_t{2}), 1); }},
    {"divisibleby", [](const Call& call) { return leaves_remainder(call, call.only_argument(), 0); }},
    {"lower", [](const Call& call) { return has_case(call, "islower"); }},
    {"upper", [](const Call& call) { return has_case(call, "isupper"); }},
    {"filter", [](const Call& call) { return Value(find_filter(call.only_self().bytes()) != nullptr); }},
    {"test", [](const Call& call) { return Value(find_test(call.only_self().bytes()) != nullptr); }},
    {"in", relates<Operator::in>},
    {"==", relates<Operator::equal>},
    {"eq", relates<Operator::equal>},
    {"equalto", relates<Operator::equal>},
    {"!=", relates<Operator::not_equal>},
    {"ne", relates<Operator::not_equal>},
    {"<", relates<Operator::less>},
    {"lt", relates<Operator::less>},
    {"lessthan", relates<Operator::less>},
    {"<=", relates<Operator::less_equal>},
    {"le", relates<Operator::less_equal>},
    {">", relates<Operator::greater>},
    {"gt", relates<Operator::greater>},
    {"greaterthan", relates<Operator::greater>},
    {">=", relates<Operator::greater_equal>},
    {"ge", relates<Operator::greater_equal>},
});

}  // namespace

Builtin find_test(std::string_view name) { return find_in(tests, name); }

}  // namespace burnish::jinja
