#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "text/jinja/builtins.h"
#include "text/jinja/heap.h"
#include "text/jinja/loop.h"
#include "text/jinja/strings.h"
#include "text/jinja/syntax.h"

namespace burnish::jinja {

/// The variables of a loop's body, a macro or another block. Setting one never reaches the scope outside.
struct Scope {
  struct Binding {
    Symbol symbol;
    Value value;
    Binding* next;
  };

  Scope* outer = nullptr;
  Binding* bindings = nullptr;
};

/// Runs a program once. Expressions are in evaluate.cpp, and statements in execute.cpp.
class Evaluator {
 public:
  /// Of two variables with one name, the later holds. With `marks_iterations`, each pass of a loop marks its output.
  Evaluator(const Program& program, Heap& heap, std::span<const Named> variables, bool marks_iterations);

  /// Throws InputError at "`origin`:LINE".
  Output run(std::string_view origin);

 private:
  struct Arguments {
    std::vector<Value> positional;
    std::vector<Named> keywords;
  };

  // A null scope is the template's top level.

  Value evaluate(const Expression& expression, Scope* scope);
  Value evaluate_short_circuit(const Expression& expression, Scope* scope);
  Value evaluate_arithmetic(const Expression& expression, Scope* scope);
  Value evaluate_collection(const Expression& expression, Scope* scope);
  Value evaluate_builtin(const Expression& expression, Scope* scope);
  /// `caller` is the body of a call block, or absent.
  Value evaluate_call(const Expression& expression, Scope* scope, Value caller = {});
  Arguments evaluate_arguments(const Expression& call, Scope* scope);
  Value call_macro(const Macro& macro, Scope* closure, const Call& call);
  Value call_loop(const Loop::Site& site, const Call& call);

  Flow execute(const Body& body, Scope* scope, Output& output);
  Flow execute(const Print& print, Scope* scope, Output& output);
  Flow execute(const If& choice, Scope* scope, Output& output);
  Flow execute(const For& statement, Scope* scope, Output& output);
  Flow execute(const Assign& assignment, Scope* scope, Output& output);
  Flow execute(const Capture& capture, Scope* scope, Output& output);
  Flow execute(const With& with, Scope* scope, Output& output);
  Flow execute(const Macro& macro, Scope* scope, Output& output);
  Flow execute(const CallBlock& block, Scope* scope, Output& output);
  Flow execute(const Generation& generation, Scope* scope, Output& output);
  static Flow execute(Flow jump, Scope* /*scope*/, Output& /*output*/) { return jump; }
  Flow run_loop(const Loop::Site& site, Value iterable, Output& output);

  Scope* inner_scope(Scope* outer) { return heap_.make(Scope{.outer = outer}); }
  Value closure(const Macro& macro, Scope* scope);
  Value look_up(const Expression& variable, const Scope* scope);
  void set(Symbol symbol, Value value, Scope* scope);
  void assign(const Expression& target, Value value, Scope* scope);

  const Program& program_;
  Heap& heap_;
  bool marks_iterations_;
  /// The top level's variables, by symbol.
  std::span<Value> globals_;
  /// The line of the operation under way, for errors.
  int line_ = 1;
};

}  // namespace burnish::jinja
