#include "text/jinja/parser.h"

#include <algorithm>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "text/jinja/expression_parser.h"
#include "text/jinja/lexer.h"
#include "text/jinja/token_stream.h"

namespace burnish::jinja {
namespace {

class StatementParser {
 public:
  StatementParser(std::vector<Token> tokens, Program& program)
      : tokens_(std::move(tokens)), expressions_(tokens_, program), program_(program) {}

  void run(std::string_view origin) {
    int line = 0;
    try {
      program_.body = statements_until({});
      for (const Expression& unknown : expressions_.unknown_builtins) {
        line = unknown.line;
        refuse_unknown(unknown.is_test ? "test" : "filter", unknown.value.bytes());
      }
    } catch (const InputError& error) {
      throw error.at(place_of(origin, line == 0 ? tokens_.line() : line));
    }
  }

 private:
  using Words = std::initializer_list<std::string_view>;

  /// Stops at the name of the first tag that is one of `closers`, or without any at the end of the template.
  Body statements_until(Words closers) {
    const ExpressionParser::Nesting nesting(expressions_);
    Body body;
    while (!tokens_.at(Token::Type::end)) {
      const Token& token = tokens_.next();
      if (token.type == Token::Type::data) {
        body.push_back({Print{expressions_.text(token.text)}});
      } else if (token.type == Token::Type::print_begin) {
        body.push_back({Print{values()}});
        tokens_.expect(Token::Type::print_end, "\"}}\"");
      } else if (std::ranges::any_of(closers, [&](std::string_view closer) { return tokens_.at(closer); })) {
        return body;
      } else {
        body.push_back(statement(closers));
        tokens_.expect(Token::Type::block_end, "\"%}\"");
      }
    }
    if (closers.size() > 0) tokens_.fail_expecting(in_quotes(*std::rbegin(closers)));
    return body;
  }

  /// Ends the tag that opens a block, and reads the block.
  Body block_until(Words closers) {
    tokens_.take(":");
    tokens_.expect(Token::Type::block_end, "\"%}\"");
    return statements_until(closers);
  }

  Body block(std::string_view closer) {
    Body body = block_until({closer});
    tokens_.next();
    return body;
  }

  /// A block that `break` and `continue` cannot leave.
  Body function_block(std::string_view closer) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    Body body = block(closer);
    in_loop_ = was_in_loop;
    return body;
  }

  Expression values() { return expressions_.tuple_of(&ExpressionParser::expression); }
  Expression targets() { return expressions_.tuple_of(&ExpressionParser::target); }
  Expression name() { return expressions_.variable(tokens_.expect(Token::Type::name, "a name").text); }

  Statement statement(Words closers) {
    if (tokens_.take("if")) return {if_statement()};
    if (tokens_.take("for")) return {for_statement()};
    if (tokens_.take("set")) return set_statement();
    if (tokens_.take("filter")) return {capture({}, expressions_.filter(expressions_.variable("")), "endfilter")};
    if (tokens_.take("with")) return {with_statement()};
    if (tokens_.take("macro")) return {macro_statement()};
    if (tokens_.take("call")) return {call_statement()};
    if (tokens_.take("print")) return {Print{expressions_.expression()}};
    if (tokens_.take("generation")) {
      program_.has_generation_blocks = true;
      return {Generation{function_block("endgeneration")}};
    }
    if (tokens_.at("break") || tokens_.at("continue")) {
      if (!in_loop_) fail_syntax(fmt::format("{} is outside a loop", in_quotes(tokens_.peek().text)));
      return {tokens_.next().text == "break" ? Flow::leave_loop : Flow::next_pass};
    }
    // As a view: with Clang 22 and GCC 15's library, string::starts_with fails to link here.
    const std::string_view tag = tokens_.peek().text;
    if (!tokens_.at(Token::Type::name) || tag.starts_with("end") || tag == "else" || tag == "elif") {
      tokens_.fail_expecting(closers.size() > 0 ? in_quotes(*std::rbegin(closers)) : "a statement");
    }
    refuse_unknown("tag", tag);
  }

  If if_statement() {
    const bool was_in_branch = std::exchange(expressions_.in_branch, true);
    If result;
    do {
      Expression condition = expressions_.tuple_of(&ExpressionParser::condition);
      result.branches.push_back({std::move(condition), block_until({"elif", "else", "endif"})});
    } while (tokens_.take("elif"));
    if (tokens_.next().text == "else") result.otherwise = block("endif");
    expressions_.in_branch = was_in_branch;
    return result;
  }

  For for_statement() {
    For result{.target = targets()};
    tokens_.expect("in");
    result.items = expressions_.tuple_of(&ExpressionParser::condition);
    if (tokens_.take("if")) result.filter = expressions_.expression();
    result.is_recursive = tokens_.take("recursive");
    const bool was_in_loop = std::exchange(in_loop_, true);
    result.body = block_until({"else", "endfor"});
    in_loop_ = was_in_loop;
    if (tokens_.next().text == "else") {
      result.otherwise = result.is_recursive ? function_block("endfor") : block("endfor");
    }
    return result;
  }

  Statement set_statement() {
    Expression target = targets();
    if (tokens_.take("=")) return {Assign{std::move(target), values()}};
    return {capture(std::move(target), expressions_.variable(""), "endset")};
  }

  Capture capture(std::optional<Expression> target, Expression result, std::string_view closer) {
    while (tokens_.take("|")) result = expressions_.filter(std::move(result));
    return {std::move(target), std::move(result), block(closer)};
  }

  With with_statement() {
    With result;
    while (!tokens_.at(Token::Type::block_end)) {
      if (!result.assignments.empty()) tokens_.expect(",");
      Expression target = targets();
      tokens_.expect("=");
      result.assignments.push_back({std::move(target), expressions_.expression()});
    }
    result.body = block("endwith");
    return result;
  }

  Macro macro_statement() {
    const Expression variable = name();
    Macro macro{.name = variable.value.bytes(), .symbol = variable.symbol};
    read_parameters(macro);
    read_body(macro, "endmacro");
    return macro;
  }

  CallBlock call_statement() {
    CallBlock result{.caller = {.name = "caller"}};
    if (tokens_.at("(")) read_parameters(result.caller);
    result.call = expressions_.expression();
    if (result.call.type != Expression::Type::call) fail_syntax("\"call\" must be followed by the call of a macro");
    read_body(result.caller, "endcall");
    return result;
  }

  void read_parameters(Macro& macro) {
    tokens_.expect("(");
    while (!tokens_.take(")")) {
      if (!macro.parameters.empty()) tokens_.expect(",");
      const Expression parameter = name();
      macro.parameter_names.push_back(parameter.value.bytes());
      macro.parameters.push_back(parameter.symbol);
      if (tokens_.take("=")) {
        macro.defaults.push_back(expressions_.expression());
      } else if (!macro.defaults.empty()) {
        fail_syntax("a parameter without a default follows one with a default");
      }
    }
  }

  void read_body(Macro& macro, std::string_view closer) {
    const size_t varargs_before = expressions_.uses(symbols::varargs);
    const size_t kwargs_before = expressions_.uses(symbols::kwargs);
    macro.body = function_block(closer);
    macro.takes_varargs = expressions_.uses(symbols::varargs) > varargs_before;
    macro.takes_kwargs = expressions_.uses(symbols::kwargs) > kwargs_before;
  }

  TokenStream tokens_;
  ExpressionParser expressions_;
  Program& program_;
  bool in_loop_ = false;
};

}  // namespace

std::unique_ptr<const Program> parse(std::string_view source, std::string_view origin) {
  auto program = std::make_unique<Program>();
  StatementParser(tokenize(source, origin), *program).run(origin);
  return program;
}

}  // namespace burnish::jinja
