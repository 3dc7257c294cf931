#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <charconv>
#include <string>

#include <fmt/format.h>

namespace burnish::jinja {
namespace {

void check_depth(int depth) {
  if (depth > max_syntax_depth) fail_syntax(fmt::format("it nests more than {} levels deep", max_syntax_depth));
}

void add(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  check_depth(parent.height);
  parent.operands.push_back(std::move(operand));
}

}  // namespace

ExpressionParser::Nesting::Nesting(ExpressionParser& parser) : depth_(parser.depth_) { check_depth(++depth_); }

ExpressionParser::ExpressionParser(TokenStream& tokens, Program& program) : tokens_(tokens), program_(program) {
  program.symbols = {{"loop", symbols::loop},
                     {"caller", symbols::caller},
                     {"varargs", symbols::varargs},
                     {"kwargs", symbols::kwargs},
                     {"", symbols::captured}};
  uses_.resize(program.symbols.size());
}

Expression ExpressionParser::node(Type type) const { return {.type = type, .line = tokens_.line()}; }

Expression ExpressionParser::node(Type type, Expression operand) const {
  Expression parent = node(type);
  add(parent, std::move(operand));
  return parent;
}

Expression ExpressionParser::constant(Value value) const { return {.line = tokens_.line(), .value = value}; }

Expression ExpressionParser::text(std::string_view bytes) { return constant(program_.constants.string(bytes)); }

Expression ExpressionParser::variable(std::string_view name) {
  Expression result = text(name);
  result.type = Type::variable;
  result.symbol = program_.symbols.emplace(name, program_.symbols.size()).first->second;
  uses_.resize(program_.symbols.size());
  ++uses_[result.symbol];
  return result;
}

template <class ReadItem>
void ExpressionParser::items_until(std::string_view closer, ReadItem read_item) {
  while (!tokens_.at(closer)) {
    read_item();
    if (!tokens_.take(",")) break;
  }
  tokens_.expect(closer);
}

Expression ExpressionParser::chain(Type type, Part part, Spellings spellings) {
  Expression result = (this->*part)();
  for (bool is_first = true;; is_first = false) {
    const auto spelling = std::ranges::find_if(spellings, [&](const auto& known) {
      return tokens_.at(known.first) && (known.second != Operator::not_in || tokens_.at("in", 1));
    });
    if (spelling == spellings.end()) return result;
    if (is_first) result = node(type, std::move(result));
    tokens_.next();
    if (spelling->second == Operator::not_in) tokens_.next();
    result.operators.push_back(spelling->second);
    add(result, (this->*part)());
  }
}

Expression ExpressionParser::tuple_of(Part part) {
  Expression first = (this->*part)();
  if (!tokens_.at(",")) return first;
  Expression tuple = node(Type::tuple, std::move(first));
  while (tokens_.take(",") && !tokens_.at(")") && !tokens_.at("in") && !tokens_.at(Token::Type::block_end) &&
         !tokens_.at(Token::Type::print_end)) {
    add(tuple, (this->*part)());
  }
  return tuple;
}

Expression ExpressionParser::target() {
  const Nesting nesting(*this);
  if (tokens_.take("(")) {
    Expression inner = tuple_of(&ExpressionParser::target);
    tokens_.expect(")");
    return inner;
  }
  if (!tokens_.at(Token::Type::name)) tokens_.fail_expecting("a name to assign to");
  Expression name = primary();
  if (name.type != Type::variable) fail_syntax("a constant cannot be assigned to");
  if (!tokens_.take(".")) return name;
  Expression attribute = node(Type::attribute, std::move(name));
  attribute.value = text(tokens_.expect(Token::Type::name, "the name of an attribute").text).value;
  return attribute;
}

Expression ExpressionParser::expression() {
  const Nesting nesting(*this);
  const size_t unknown_before = unknown_builtins.size();
  Expression result = condition();
  while (tokens_.take("if")) {
    Expression choice = node(Type::conditional, condition());
    add(choice, std::move(result));
    if (tokens_.take("else")) add(choice, expression());
    result = std::move(choice);
    unknown_builtins.resize(unknown_before);
  }
  return result;
}

Expression ExpressionParser::condition() {
  return chain(Type::logical_or, &ExpressionParser::conjunction, {{"or", {}}});
}

Expression ExpressionParser::conjunction() {
  return chain(Type::logical_and, &ExpressionParser::negation, {{"and", {}}});
}

Expression ExpressionParser::negation() {
  if (!tokens_.take("not")) return comparison();
  const Nesting nesting(*this);
  return node(Type::logical_not, negation());
}

Expression ExpressionParser::comparison() {
  return chain(Type::comparison, &ExpressionParser::sum,
               {{"==", Operator::equal},
                {"!=", Operator::not_equal},
                {"<", Operator::less},
                {"<=", Operator::less_equal},
                {">", Operator::greater},
                {">=", Operator::greater_equal},
                {"in", Operator::in},
                {"not", Operator::not_in}});
}

Expression ExpressionParser::sum() {
  return chain(Type::arithmetic, &ExpressionParser::concatenation, {{"+", Operator::add}, {"-", Operator::subtract}});
}

Expression ExpressionParser::concatenation() {
  return chain(Type::concatenation, &ExpressionParser::product, {{"~", {}}});
}

Expression ExpressionParser::product() {
  return chain(
      Type::arithmetic, &ExpressionParser::power,
      {{"*", Operator::multiply}, {"/", Operator::divide}, {"//", Operator::floor_divide}, {"%", Operator::modulo}});
}

Expression ExpressionParser::power() {
  return chain(Type::arithmetic, &ExpressionParser::filtered, {{"**", Operator::power}});
}

Expression ExpressionParser::filtered() {
  Expression result = signed_operand();
  while (true) {
    if (tokens_.take("|")) {
      result = filter(std::move(result));
    } else if (tokens_.take("is")) {
      result = test(std::move(result));
    } else if (tokens_.at("(")) {
      result = call(std::move(result));
    } else {
      return result;
    }
  }
}

Expression ExpressionParser::signed_operand() {
  if (!tokens_.at("-") && !tokens_.at("+")) return postfix(primary());
  const Nesting nesting(*this);
  const bool is_plus = tokens_.next().text == "+";
  Expression negated = node(Type::negative, signed_operand());
  if (is_plus) return node(Type::negative, std::move(negated));
  return negated;
}

Expression ExpressionParser::primary() {
  if (tokens_.take("true") || tokens_.take("True")) return constant(Value(true));
  if (tokens_.take("false") || tokens_.take("False")) return constant(Value(false));
  if (tokens_.take("none") || tokens_.take("None")) return constant(Value::none());
  if (tokens_.at(Token::Type::name)) return variable(tokens_.next().text);
  if (tokens_.at(Token::Type::integer) || tokens_.at(Token::Type::real)) return number();
  if (tokens_.at(Token::Type::string)) {
    std::string joined;
    while (tokens_.at(Token::Type::string)) joined += tokens_.next().text;
    return text(joined);
  }
  if (tokens_.take("(")) {
    Expression inner = tokens_.at(")") ? node(Type::tuple) : tuple_of(&ExpressionParser::expression);
    tokens_.expect(")");
    return inner;
  }
  if (tokens_.take("[")) {
    Expression list = node(Type::list);
    items_until("]", [&] { add(list, expression()); });
    return list;
  }
  if (!tokens_.take("{")) tokens_.fail_expecting("an expression");
  return dict();
}

Expression ExpressionParser::number() {
  const Token& token = tokens_.next();
  const char* end = token.text.data() + token.text.size();
  const auto checked = [&](std::from_chars_result result, const auto& number) {
    if (result.ec != std::errc() || result.ptr != end) refuse(fmt::format("the number {}", token.text));
    return constant(Value(number));
  };
  if (double real = 0; token.type == Token::Type::real)
    return checked(std::from_chars(token.text.data(), end, real), real);
  const auto has = [&](const char* letters) { return token.text.find_first_of(letters) == 1; };
  const int radix = has("xX") ? 16 : has("oO") ? 8 : has("bB") ? 2 : 10;
  uint64_t integer = 0;
  return checked(std::from_chars(token.text.data() + (radix == 10 ? 0 : 2), end, integer, radix), integer);
}

Expression ExpressionParser::dict() {
  Expression result = node(Type::dict);
  items_until("}", [&] {
    add(result, expression());
    tokens_.expect(":");
    add(result, expression());
  });
  return result;
}

Expression ExpressionParser::postfix(Expression object) {
  while (true) {
    if (tokens_.take(".")) {
      const bool is_index = tokens_.at(Token::Type::integer);
      object = node(is_index ? Type::item : Type::attribute, std::move(object));
      if (is_index) add(object, number());
      if (!is_index) object.value = text(tokens_.expect(Token::Type::name, "the name of an attribute").text).value;
    } else if (tokens_.take("[")) {
      object = subscript(std::move(object));
    } else if (tokens_.at("(")) {
      object = call(std::move(object));
    } else {
      return object;
    }
  }
}

Expression ExpressionParser::subscript(Expression object) {
  Expression result = node(Type::item, std::move(object));
  add(result, tokens_.at(":") ? constant({}) : tuple_of(&ExpressionParser::expression));
  if (tokens_.at(":")) result.type = Type::slice;
  while (result.type == Type::slice && result.operands.size() < 4) {
    add(result, tokens_.take(":") && !tokens_.at(":") && !tokens_.at("]") ? expression() : constant({}));
  }
  tokens_.expect("]");
  return result;
}

Expression ExpressionParser::builtin(Expression subject, bool is_test) {
  Expression result = node(Type::builtin, std::move(subject));
  const std::string& name =
      tokens_.expect(Token::Type::name, is_test ? "the name of a test" : "the name of a filter").text;
  result.value = text(name).value;
  result.is_test = is_test;
  result.builtin = is_test ? find_test(name) : find_filter(name);
  if (result.builtin == nullptr && !in_branch) {
    unknown_builtins.push_back({.line = result.line, .value = result.value, .is_test = is_test});
  }
  return result;
}

Expression ExpressionParser::filter(Expression subject) {
  Expression result = builtin(std::move(subject), false);
  if (tokens_.at("(")) add_arguments(result);
  return result;
}

Expression ExpressionParser::test(Expression subject) {
  const bool negated = tokens_.take("not");
  Expression result = builtin(std::move(subject), true);
  const bool at_name = tokens_.at(Token::Type::name) && !tokens_.at("else") && !tokens_.at("or") && !tokens_.at("and");
  if (tokens_.at("(")) {
    add_arguments(result);
  } else if (at_name || tokens_.at("[") || tokens_.at("{") || tokens_.at(Token::Type::string) ||
             tokens_.at(Token::Type::integer) || tokens_.at(Token::Type::real)) {
    add(result, postfix(primary()));
  }
  if (negated) return node(Type::logical_not, std::move(result));
  return result;
}

Expression ExpressionParser::call(Expression function) {
  Expression result = node(Type::call, std::move(function));
  add_arguments(result);
  return result;
}

void ExpressionParser::add_arguments(Expression& call) {
  tokens_.expect("(");
  items_until(")", [&] {
    const bool is_named = tokens_.at(Token::Type::name) && tokens_.at("=", 1);
    std::string_view keyword;
    if (is_named || tokens_.at("*") || tokens_.at("**")) keyword = text(tokens_.next().text).value.bytes();
    if (is_named) tokens_.expect("=");
    if (keyword.empty() && !call.operands.back().keyword.empty()) {
      fail_syntax("a positional argument follows a keyword argument");
    }
    add(call, expression());
    call.operands.back().keyword = keyword;
  });
}

}  // namespace burnish::jinja
