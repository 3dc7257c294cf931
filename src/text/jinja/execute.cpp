// The evaluator's statements.

#include <utility>

#include "core/error.h"
#include "text/jinja/containers.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/lexer.h"
#include "text/jinja/printing.h"

namespace burnish::jinja {

Evaluator::Evaluator(const Program& program, Heap& heap, std::span<const Named> variables, bool marks_iterations)
    : program_(program),
      heap_(heap),
      marks_iterations_(marks_iterations),
      globals_(heap.array<Value>(program.symbols.size())) {
  for (const Named& variable : variables) {
    const auto known = program.symbols.find(variable.name);
    if (known != program.symbols.end()) globals_[known->second] = variable.value;
  }
}

Output Evaluator::run(std::string_view origin) {
  Output output;
  try {
    execute(program_.body, nullptr, output);
  } catch (const InputError& error) {
    throw error.at(place_of(origin, line_));
  }
  return output;
}

void Evaluator::set(Symbol symbol, Value value, Scope* scope) {
  if (scope == nullptr) {
    globals_[symbol] = value;
    return;
  }
  Scope::Binding* binding = scope->bindings;
  for (; binding != nullptr && binding->symbol != symbol; binding = binding->next) heap_.spend(1);
  if (binding == nullptr) binding = scope->bindings = heap_.make(Scope::Binding{symbol, value, scope->bindings});
  binding->value = value;
}

void Evaluator::assign(const Expression& target, Value value, Scope* scope) {
  line_ = target.line;
  if (target.type == Expression::Type::variable) return set(target.symbol, value, scope);
  if (target.type == Expression::Type::attribute) {
    return set_attribute(heap_, look_up(target.operands[0], scope), target.value, value);
  }
  const Values parts = unpack(heap_, value, target.operands.size());
  for (size_t i = 0; i < parts.size(); ++i) assign(target.operands[i], parts[i], scope);
}

Value Evaluator::closure(const Macro& macro, Scope* scope) {
  return Value(heap_.make(Callable{.name = macro.name, .macro = &macro, .scope = scope}));
}

Flow Evaluator::execute(const Body& body, Scope* scope, Output& output) {
  const Heap::Nesting nesting(heap_);
  for (const Statement& statement : body) {
    const Flow flow = std::visit([&](const auto& node) { return this->execute(node, scope, output); }, statement.node);
    if (flow != Flow::onward) return flow;
  }
  return Flow::onward;
}

Flow Evaluator::execute(const Print& print, Scope* scope, Output& output) {
  const Value value = evaluate(print.value, scope);
  if (value.is_string()) heap_.spend(value.bytes().size() / 16 + value.text().marks.size());
  write_str(heap_, output, value);
  return Flow::onward;
}

Flow Evaluator::execute(const If& choice, Scope* scope, Output& output) {
  for (const If::Branch& branch : choice.branches) {
    if (evaluate(branch.condition, scope).truthy()) return execute(branch.body, scope, output);
  }
  return execute(choice.otherwise, scope, output);
}

Flow Evaluator::execute(const For& statement, Scope* scope, Output& output) {
  return run_loop({&statement, scope, 0}, evaluate(statement.items, scope), output);
}

Flow Evaluator::run_loop(const Loop::Site& site, Value iterable, Output& output) {
  const For& statement = *site.statement;
  Scope* filter_scope = statement.filter ? inner_scope(site.scope) : nullptr;
  const auto passes = [&](Value item) {
    assign(statement.target, item, filter_scope);
    return evaluate(*statement.filter, filter_scope).truthy();
  };
  const Loop::Filter filter = std::ref(passes);
  Loop* loop = heap_.make(Loop(heap_, iterate(heap_, iterable), statement.filter ? &filter : nullptr, site));

  Scope* scope = inner_scope(site.scope);
  // Jinja runs the `else` block unless some pass reached the end of the body.
  bool finished_a_pass = false;
  for (Flow flow = Flow::onward; flow != Flow::leave_loop && loop->advance();) {
    for (Scope::Binding* binding = scope->bindings; binding != nullptr; binding = binding->next) {
      heap_.spend(1);
      binding->value = {};
    }
    const Value item = loop->item();
    set(symbols::loop, Value(loop), scope);
    assign(statement.target, item, scope);

    const size_t begin = output.text.size();
    flow = execute(statement.body, scope, output);
    finished_a_pass = finished_a_pass || flow == Flow::onward;
    if (marks_iterations_ && output.text.size() > begin) {
      const bool is_message = item.is(Kind::dict) && item.mapping().is_whole_message;
      output.mark(Mark::Kind::iteration, is_message ? item.mapping().message : no_message, begin);
    }
  }
  loop->finish();
  return finished_a_pass ? Flow::onward : execute(statement.otherwise, inner_scope(site.scope), output);
}

Flow Evaluator::execute(const Assign& assignment, Scope* scope, Output& /*output*/) {
  assign(assignment.target, evaluate(assignment.value, scope), scope);
  return Flow::onward;
}

Flow Evaluator::execute(const Capture& capture, Scope* scope, Output& output) {
  Scope* inner = inner_scope(scope);
  Output captured;
  if (const Flow flow = execute(capture.body, inner, captured); flow != Flow::onward) return flow;
  set(symbols::captured, captured.finish(heap_), inner);
  const Value result = evaluate(capture.result, inner);
  capture.target ? assign(*capture.target, result, scope) : output.write(result.text());
  return Flow::onward;
}

Flow Evaluator::execute(const With& with, Scope* scope, Output& output) {
  Scope* inner = inner_scope(scope);
  for (const Assign& assignment : with.assignments) assign(assignment.target, evaluate(assignment.value, scope), inner);
  return execute(with.body, inner, output);
}

Flow Evaluator::execute(const Macro& macro, Scope* scope, Output& /*output*/) {
  set(macro.symbol, closure(macro, scope), scope);
  return Flow::onward;
}

Flow Evaluator::execute(const CallBlock& block, Scope* scope, Output& output) {
  write_str(heap_, output, evaluate_call(block.call, scope, closure(block.caller, scope)));
  return Flow::onward;
}

Flow Evaluator::execute(const Generation& generation, Scope* scope, Output& output) {
  const size_t begin = output.text.size();
  execute(generation.body, inner_scope(scope), output);
  output.mark(Mark::Kind::generation, no_message, begin);
  return Flow::onward;
}

}  // namespace burnish::jinja
