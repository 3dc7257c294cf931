#pragma once

#include <array>
#include <span>
#include <string_view>

#include "text/jinja/heap.h"
#include "text/jinja/value.h"

namespace burnish::jinja {

struct Macro;
struct Scope;

/// A keyword argument, or a variable given to a template.
struct Named {
  std::string_view name;
  Value value;
};

/// One call of a filter, test, method or function.
struct Call {
  Heap& heap;
  std::string_view name;
  /// What is filtered or tested, or whose method this is.
  Value self;
  Values positional;
  std::span<const Named> keywords;

  /// The arguments for these parameters, absent where none was passed. Throws for any other argument.
  ///
  ///     const auto [separator, limit] = call.bind("sep", "maxsplit");
  template <class... Names>
  auto bind(Names... names) const {
    std::array<Value, sizeof...(Names)> values;
    bind_into(std::array<std::string_view, sizeof...(Names)>{names...}, values);
    return values;
  }
  void bind_into(std::span<const std::string_view> names, std::span<Value> values) const;

  /// Throws when an argument from `bind` was not passed.
  [[nodiscard]] Value required(Value argument) const;
  /// The one argument of a call that takes just one.
  [[nodiscard]] Value only_argument() const { return required(bind("value")[0]); }
  /// `self`, for a call that takes no arguments.
  [[nodiscard]] Value only_self() const;
  /// Absent when there is no such keyword argument.
  [[nodiscard]] Value keyword(std::string_view wanted) const;
  /// The keyword arguments as a dict.
  [[nodiscard]] Value keyword_dict() const;
};

using Builtin = Value (*)(const Call&);

/// Makes the call, and charges for one pass over `self` if that is a string.
Value invoke(Builtin function, const Call& call);

/// A built-in function with the object it is bound to, or a macro with the scope in which it was defined.
struct Callable {
  std::string_view name;
  Builtin function = nullptr;
  Value self;
  const Macro* macro = nullptr;
  Scope* scope = nullptr;
};

struct NamedBuiltin {
  std::string_view name;
  Builtin function;
};

// Each of these gives null for a name that it does not know.
Builtin find_in(std::span<const NamedBuiltin> table, std::string_view name);
Builtin find_filter(std::string_view name);
Builtin find_sequence_filter(std::string_view name);
Builtin find_test(std::string_view name);
Builtin find_global(std::string_view name);
Builtin find_method(Value object, std::string_view name);
Builtin find_string_method(std::string_view name);

/// Whether it is a method such as `append`, which the sandbox hides.
bool is_mutating_method(Value object, std::string_view name);

/// Throws the InputError for a filter or test (`what`) that there is none of.
[[noreturn]] void refuse_unknown(std::string_view what, std::string_view name);

/// Python's `int(number)`.
Value to_integer(double number);

}  // namespace burnish::jinja
