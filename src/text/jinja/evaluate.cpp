// The evaluator's expressions.

#include <algorithm>

#include <fmt/format.h>

#include "core/strings.h"
#include "text/jinja/containers.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace burnish::jinja {

using Type = Expression::Type;

Value Evaluator::look_up(const Expression& variable, const Scope* scope) {
  for (; scope != nullptr; scope = scope->outer) {
    for (const Scope::Binding* binding = scope->bindings; binding != nullptr; binding = binding->next) {
      heap_.spend(1);
      if (binding->symbol == variable.symbol && !binding->value.is(Kind::absent)) return binding->value;
    }
  }
  Value& global = globals_[variable.symbol];
  if (global.is(Kind::absent)) {
    const Callable builtin{.name = variable.value.bytes(), .function = find_global(variable.value.bytes())};
    global = builtin.function == nullptr ? Value::undefined(variable.value) : Value(heap_.make(builtin));
  }
  return global;
}

Value Evaluator::evaluate(const Expression& expression, Scope* scope) {
  const Heap::Nesting nesting(heap_);
  // Evaluating an operand moves the line, and a failure after that belongs to this expression again.
  const auto operand = [&](size_t index) {
    const Value value = evaluate(expression.operands[index], scope);
    line_ = expression.line;
    return value;
  };
  line_ = expression.line;
  switch (expression.type) {
    case Type::constant:
      return expression.value;
    case Type::variable:
      return look_up(expression, scope);
    case Type::attribute:
      return get_attribute(heap_, operand(0), expression.value);
    case Type::item: {
      const Value object = operand(0);
      return get_item(heap_, object, operand(1));
    }
    case Type::slice: {
      const std::array parts{operand(0), operand(1), operand(2), operand(3)};
      return get_slice(heap_, parts[0], parts[1], parts[2], parts[3]);
    }
    case Type::logical_not:
      return Value(!operand(0).truthy());
    case Type::negative: {
      const Value number = operand(0);
      return number.is_integral() ? apply(heap_, Operator::subtract, Value(int64_t{0}), number) : Value(-number.real());
    }
    case Type::conditional:
      if (operand(0).truthy()) return operand(1);
      return expression.operands.size() > 2 ? operand(2) : Value::undefined();
    case Type::call:
      return evaluate_call(expression, scope);
    case Type::builtin:
      return evaluate_builtin(expression, scope);
    case Type::arithmetic:
      return evaluate_arithmetic(expression, scope);
    case Type::logical_and:
    case Type::logical_or:
    case Type::comparison:
      return evaluate_short_circuit(expression, scope);
    default:
      return evaluate_collection(expression, scope);
  }
}

/// The operators that stop as soon as their result is known.
Value Evaluator::evaluate_short_circuit(const Expression& expression, Scope* scope) {
  Value left = evaluate(expression.operands[0], scope);
  for (size_t i = 1; i < expression.operands.size(); ++i) {
    const bool compares = expression.type == Type::comparison;
    if (!compares && left.truthy() == (expression.type == Type::logical_or)) break;
    const Value right = evaluate(expression.operands[i], scope);
    if (compares && !apply(heap_, expression.operators[i - 1], left, right).truthy()) return Value(false);
    left = right;
  }
  return expression.type == Type::comparison ? Value(true) : left;
}

Value Evaluator::evaluate_arithmetic(const Expression& expression, Scope* scope) {
  // Strings that are added in a row wait here, to be copied once. That is most of what a chat template does.
  std::array<Value, 8> terms{evaluate(expression.operands[0], scope)};
  size_t count = 1;
  const auto total = [&] { return count == 1 ? terms[0] : concatenate(heap_, Values(terms).first(count)); };
  const auto is_plain = [](Value value) { return value.is_string() && !value.is_markup(); };
  for (size_t i = 1; i < expression.operands.size(); ++i) {
    const Operator op = expression.operators[i - 1];
    const Value right = evaluate(expression.operands[i], scope);
    if (op == Operator::add && is_plain(terms[0]) && is_plain(right) && count < terms.size()) {
      terms[count++] = right;
    } else {
      terms[0] = apply(heap_, op, total(), right);
      count = 1;
    }
  }
  return total();
}

/// Lists, tuples, dicts and `~`, which need all their operands.
Value Evaluator::evaluate_collection(const Expression& expression, Scope* scope) {
  std::vector<Value> values;
  values.reserve(expression.operands.size());
  for (const Expression& operand : expression.operands) values.push_back(evaluate(operand, scope));
  if (expression.type == Type::concatenation) {
    for (Value& value : values) value = to_str(heap_, value);
    return concatenate(heap_, values);
  }
  if (expression.type != Type::dict)
    return heap_.sequence(values, expression.type == Type::list ? Form::list : Form::tuple);
  std::vector<Entry> entries;
  for (size_t i = 0; i < values.size(); i += 2) entries.push_back({values[i], values[i + 1]});
  return make_dict(heap_, entries);
}

Evaluator::Arguments Evaluator::evaluate_arguments(const Expression& call, Scope* scope) {
  Arguments arguments;
  for (const Expression& argument : std::span(call.operands).subspan(1)) {
    const Value value = evaluate(argument, scope);
    if (argument.keyword.empty()) {
      arguments.positional.push_back(value);
    } else if (argument.keyword == "*") {
      heap_.spend_on(value);
      for (const Value& item : iterate(heap_, value)) arguments.positional.push_back(item);
    } else if (argument.keyword == "**") {
      for (const Value& pair : pairs_of(heap_, value)) {
        arguments.keywords.push_back({pair.sequence().items[0].bytes(), pair.sequence().items[1]});
      }
    } else {
      arguments.keywords.push_back({argument.keyword, value});
    }
  }
  line_ = call.line;
  return arguments;
}

Value Evaluator::evaluate_builtin(const Expression& expression, Scope* scope) {
  const Value subject = evaluate(expression.operands[0], scope);
  const Arguments arguments = evaluate_arguments(expression, scope);
  const std::string_view name = expression.value.bytes();
  if (expression.builtin == nullptr) refuse_unknown(expression.is_test ? "test" : "filter", name);
  const Call call{heap_, name, subject, arguments.positional, arguments.keywords};
  return expression.is_test ? expression.builtin(call) : invoke(expression.builtin, call);
}

Value Evaluator::evaluate_call(const Expression& expression, Scope* scope, Value caller) {
  const Expression& callee = expression.operands[0];
  const Value function = evaluate(callee, scope);
  Arguments arguments = evaluate_arguments(expression, scope);
  if (!caller.is(Kind::absent)) arguments.keywords.push_back({"caller", caller});

  if (function.is(Kind::loop)) {
    return call_loop(function.loop().site(), {heap_, "loop", {}, arguments.positional, arguments.keywords});
  }
  if (function.is(Kind::undefined) && callee.type == Type::attribute) {
    refuse(fmt::format("the method {}, which is unknown or would change its object,", in_quotes(callee.value.bytes())));
  }
  if (!function.is(Kind::callable)) function.fail_type("a function");
  const Callable& callable = function.callable();
  const Call call{heap_, callable.name, callable.self, arguments.positional, arguments.keywords};
  return callable.macro == nullptr ? invoke(callable.function, call)
                                   : call_macro(*callable.macro, callable.scope, call);
}

Value Evaluator::call_macro(const Macro& macro, Scope* closure, const Call& call) {
  Scope* scope = inner_scope(closure);
  const size_t count = macro.parameters.size();
  const size_t taken = macro.takes_varargs ? std::min(count, call.positional.size()) : call.positional.size();
  if (macro.takes_varargs) set(symbols::varargs, heap_.sequence(call.positional.subspan(taken), Form::tuple), scope);

  std::vector<Named> known;
  std::vector<Named> further;
  for (const Named& argument : call.keywords) {
    heap_.spend(count);
    const bool is_parameter = std::ranges::find(macro.parameter_names, argument.name) != macro.parameter_names.end();
    if (!is_parameter && argument.name == "caller") {
      set(symbols::caller, argument.value, scope);
    } else {
      (is_parameter || !macro.takes_kwargs ? known : further).push_back(argument);
    }
  }
  if (macro.takes_kwargs) set(symbols::kwargs, Call{.heap = heap_, .keywords = further}.keyword_dict(), scope);

  std::vector<Value> values(count);
  Call{heap_, call.name, {}, call.positional.first(taken), known}.bind_into(macro.parameter_names, values);
  for (size_t i = 0; i < count; ++i) {
    const size_t from_end = count - i;
    if (values[i].is(Kind::absent)) {
      values[i] = from_end <= macro.defaults.size() ? evaluate(macro.defaults[macro.defaults.size() - from_end], scope)
                                                    : Value::undefined(heap_.borrow(macro.parameter_names[i]));
    }
    set(macro.parameters[i], values[i], scope);
  }
  Output output;
  execute(macro.body, scope, output);
  return output.finish(heap_);
}

Value Evaluator::call_loop(const Loop::Site& site, const Call& call) {
  if (!site.statement->is_recursive) fail("only a loop that is marked \"recursive\" can be called");
  Output output;
  run_loop({site.statement, site.scope, site.depth + 1}, call.only_argument(), output);
  return output.finish(heap_);
}

}  // namespace burnish::jinja
