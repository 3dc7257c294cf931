#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/syntax.h"
#include "text/jinja/token_stream.h"

namespace burnish::jinja {

/// How deep statements and expressions may nest in a template's text.
constexpr int max_syntax_depth = 100;

/// Parses Jinja's expressions by recursive descent. After it has thrown, it cannot be used again.
class ExpressionParser {
 public:
  /// Counts one level of recursion while it lives.
  class Nesting {
   public:
    explicit Nesting(ExpressionParser& parser);
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

  ExpressionParser(TokenStream& tokens, Program& program);

  Expression expression();
  /// An expression that leaves a following `if` alone.
  Expression condition();
  /// One `part`, or a tuple of several with commas between them.
  Expression tuple_of(Expression (ExpressionParser::*part)());
  /// One part of what `for` or `set` assigns to.
  Expression target();
  /// The filter that comes next, applied to `subject`.
  Expression filter(Expression subject);

  Expression variable(std::string_view name);
  Expression text(std::string_view bytes);
  /// How many times a variable has been named so far.
  [[nodiscard]] size_t uses(Symbol symbol) const { return uses_[symbol]; }

  /// Whether what is being parsed may never run. An unknown filter there is an error only if it does.
  bool in_branch = false;
  /// The unknown filters and tests met outside of branches, without their operands.
  std::vector<Expression> unknown_builtins;

 private:
  using Type = Expression::Type;
  using Part = Expression (ExpressionParser::*)();
  using Spellings = std::initializer_list<std::pair<std::string_view, Operator>>;

  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression sum();
  Expression concatenation();
  Expression product();
  Expression power();
  Expression filtered();
  Expression signed_operand();
  Expression primary();
  Expression number();
  Expression dict();
  Expression postfix(Expression object);
  Expression subscript(Expression object);
  Expression test(Expression subject);
  Expression builtin(Expression subject, bool is_test);
  Expression call(Expression function);
  void add_arguments(Expression& call);

  /// Parts with operators of one precedence between them, as one node, so that a long chain is not a deep tree.
  Expression chain(Type type, Part part, Spellings spellings);
  [[nodiscard]] Expression node(Type type) const;
  [[nodiscard]] Expression node(Type type, Expression operand) const;
  [[nodiscard]] Expression constant(Value value) const;
  /// Calls `read_item` for each item up to `closer`, which it takes.
  template <class ReadItem>
  void items_until(std::string_view closer, ReadItem read_item);

  TokenStream& tokens_;
  Program& program_;
  std::vector<size_t> uses_;
  int depth_ = 0;
};

}  // namespace burnish::jinja
