#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/jinja/builtins.h"
#include "text/jinja/heap.h"
#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace burnish::jinja {

/// A variable's name, numbered by the parser so that looking it up compares no strings.
using Symbol = size_t;

/// The variables that statements set by themselves. `captured` is the body of a filter block or a block `set`.
namespace symbols {
constexpr Symbol loop = 0;
constexpr Symbol caller = 1;
constexpr Symbol varargs = 2;
constexpr Symbol kwargs = 3;
constexpr Symbol captured = 4;
}  // namespace symbols

struct Expression {
  /// Each comment names the operands.
  enum class Type {
    constant,       // none
    variable,       // none
    list,           // the items
    tuple,          // the items
    dict,           // key, value, key, value...
    attribute,      // the object
    item,           // object, key
    slice,          // object, start, stop, step
    call,           // the function, then the arguments
    builtin,        // what is filtered or tested, then the arguments
    negative,       // the number
    logical_not,    // the condition
    logical_and,    // two or more
    logical_or,     // two or more
    arithmetic,     // two or more, with `operators` between them
    comparison,     // two or more, with `operators` between them
    concatenation,  // two or more
    conditional,    // condition, value, and perhaps the other value
  };

  Type type = Type::constant;
  int line = 0;
  /// How many levels of operands lie below it.
  int height = 0;
  /// The constant, or else the name of the variable, attribute, filter or test.
  Value value;
  Symbol symbol = 0;
  /// The filter or test; null for one that does not exist.
  Builtin builtin = nullptr;
  bool is_test = false;
  std::vector<Expression> operands;
  std::vector<Operator> operators;
  /// Set on an argument: its keyword, or `*` or `**` to unpack it.
  std::string_view keyword;
};

struct Statement;
using Body = std::vector<Statement>;

/// Text between tags, or `{{ value }}`.
struct Print {
  Expression value;
};

struct If {
  struct Branch {
    Expression condition;
    Body body;
  };

  std::vector<Branch> branches;
  Body otherwise;
};

// A target is a variable, an attribute of a namespace, or a tuple of targets.

struct For {
  Expression target;
  Expression items;
  std::optional<Expression> filter;
  bool is_recursive = false;
  Body body;
  Body otherwise;
};

struct Assign {
  Expression target;
  Expression value;
};

/// A block `set`, or without a target a `filter` block. `result` applies the filters to `symbols::captured`.
struct Capture {
  std::optional<Expression> target;
  Expression result;
  Body body;
};

struct With {
  std::vector<Assign> assignments;
  Body body;
};

struct Macro {
  std::string_view name;
  Symbol symbol = symbols::caller;
  std::vector<std::string_view> parameter_names;
  std::vector<Symbol> parameters;
  /// Those of the last parameters.
  std::vector<Expression> defaults;
  // A macro accepts further arguments only if its body names them.
  bool takes_varargs = false;
  bool takes_kwargs = false;
  Body body;
};

struct CallBlock {
  Macro caller;
  Expression call;
};

struct Generation {
  Body body;
};

/// How a statement ends. As a statement, `break` or `continue`.
enum class Flow { onward, next_pass, leave_loop };

struct Statement {
  std::variant<Print, If, For, Assign, Capture, With, Macro, CallBlock, Generation, Flow> node;
};

/// A parsed template.
struct Program {
  /// Holds the strings that the syntax tree points to.
  Heap constants;
  std::map<std::string, Symbol, std::less<>> symbols;
  Body body;
  bool has_generation_blocks = false;
};

}  // namespace burnish::jinja
