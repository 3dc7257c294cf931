#include "data/answers/value.h"

#include <algorithm>
#include <utility>

#include "data/answers/formula.h"
#include "data/answers/units.h"

namespace burnish::answers {
namespace {

constexpr std::string_view inequalities = R"(< > \le \ge)";
constexpr std::string_view percent = "% ";

Value scalar_value(const Scalar& scalar) { return {.scalar = scalar}; }
bool is_constant(const Value& value) { return value.kind == Value::Kind::scalar && value.scalar.is_constant(); }

/// One alone stands for itself. Values of different variables, as in "y = 2, x = 1", are a tuple in their order.
Value collection(std::vector<Value> items, std::string form) {
  if (items.size() == 1) return std::move(items[0]);
  const auto is_assignment = [](const Value& item) {
    return item.kind == Value::Kind::scalar && !item.variable.empty();
  };
  if (!items.empty() && form == "," && std::ranges::all_of(items, is_assignment)) {
    std::ranges::sort(items, {}, &Value::variable);
    // The roots x_1 and x_2 are those of one variable.
    const auto stem = [](const Value& item) { return item.variable.substr(0, item.variable.find('_')); };
    if (std::ranges::adjacent_find(items, {}, stem) == items.end())
      return {.kind = Value::Kind::sequence, .form = "()", .items = std::move(items)};
  }
  return {.kind = Value::Kind::collection, .form = std::move(form), .items = std::move(items)};
}

class ValueReader {
 public:
  explicit ValueReader(Tokens tokens) : in_(tokens) {}

  Value whole() {
    Value value = list();
    if (!in_.rest().empty()) throw Unreadable();
    return value;
  }

 private:
  /// One side of a relation.
  struct Side {
    Value value;
    /// Set where it is nothing but a variable.
    std::string name;
    /// As the left of "(x, y) = (1, 2)".
    bool is_tuple_of_variables = false;
  };

  Value list() {
    std::vector<Value> items;
    bool has_or = false;
    for (bool goes_on = true; goes_on;) {
      const size_t start = in_.position();
      const bool outer_has_two_signs = std::exchange(in_.has_two_signs, false);
      items.push_back(statement());
      if (in_.has_two_signs) {
        in_.return_to(start);
        const bool outer_takes_minus = std::exchange(in_.takes_minus, true);
        items.push_back(statement());
        in_.takes_minus = outer_takes_minus;
      }
      in_.has_two_signs = outer_has_two_signs;
      goes_on = in_.accept(", ;");
      has_or = has_or || in_.sees("or");
      goes_on = in_.accept("or and") || goes_on;
    }
    const auto is_range = [](const Value& item) {
      return item.kind == Value::Kind::sequence && !item.variable.empty();
    };
    const bool is_union = has_or && std::ranges::all_of(items, is_range);
    return collection(std::move(items), is_union ? "\\cup" : ",");
  }

  Value statement() {
    if (const std::optional<std::string> name = assigned_name()) {
      Value value = equalities(side().value);
      if (value.kind == Value::Kind::relation) throw Unreadable();
      name_all(value, *name);
      return value;
    }
    in_.accept("\\approx");
    Side first = side();
    if (in_.sees(inequalities)) return inequality(std::move(first));
    if (first.is_tuple_of_variables && in_.accept("=")) return side().value;
    return equalities(std::move(first.value));
  }

  static void name_all(Value& value, const std::string& name) {
    value.variable = name;
    if (value.kind != Value::Kind::collection) return;
    for (Value& item : value.items) item.variable = name;
  }

  /// Reads "x =", "x \in", "f(x) =" or "Area =", if one comes next.
  std::optional<std::string> assigned_name() {
    const size_t start = in_.position();
    std::string name = in_.variable().value_or("");
    const Tokens rest = in_.rest();
    if (!name.empty() && rest.size() > 3 && rest[0].is("(") && rest[2].is(")")) {
      name += "(" + rest[1].text + ")";
      in_.skip(3);
    } else if (name.empty() && !rest.empty() && rest[0].kind == Token::Kind::word && !qualifies_number(rest[0]) &&
               (rest[0].is_text || rest[0].text.size() > 3)) {
      name = rest[0].text;
      in_.skip(1);
    }
    if (!name.empty() && in_.accept(R"(= \in \approx)")) return name;
    in_.return_to(start);
    return std::nullopt;
  }

  /// What follows the first side. A calculation such as "3 + 4 = 7" is its result, provided that it is right.
  Value equalities(Value left) {
    while (in_.accept("=")) {
      auto [right, name, is_tuple] = side();
      if (left.kind != Value::Kind::scalar || right.kind != Value::Kind::scalar) throw Unreadable();
      if (same_value(left, right)) {
        left = std::move(right);
      } else if (is_constant(left) && !name.empty()) {
        left.variable = name;
      } else if (is_constant(left) && is_constant(right)) {
        throw Unreadable();
      } else {
        return {.kind = Value::Kind::relation, .form = "=", .scalar = left.scalar - right.scalar};
      }
    }
    // A rounded value after the exact one adds nothing.
    if (is_constant(left) && in_.accept("\\approx")) {
      const Value rounded = side().value;
      const Scalar error = rounded.scalar / left.scalar - Scalar(1);
      if (!is_constant(rounded) || !(Scalar::decimal("0.01") - error * error).is_positive()) throw Unreadable();
    }
    return left;
  }

  /// One that is solved for a variable is an interval.
  Value inequality(Side first) {
    std::vector<Side> sides;
    sides.push_back(std::move(first));
    std::vector<bool> is_strict;
    const bool falls = in_.sees(R"(> \ge)");
    while (in_.sees(inequalities)) {
      is_strict.push_back(in_.expect(falls ? R"(> \ge)" : R"(< \le)").size() == 1);
      sides.push_back(side());
    }
    if (std::ranges::any_of(sides, [](const Side& one) { return one.value.kind != Value::Kind::scalar; }))
      throw Unreadable();
    if (falls) {
      std::ranges::reverse(sides);
      std::reverse(is_strict.begin(), is_strict.end());
    }
    const Scalar infinity = Scalar::symbol("\\infty");
    if (sides.size() == 2 && !sides[0].name.empty() && is_constant(sides[1].value)) {
      sides.insert(sides.begin(), {scalar_value(-infinity)});
      is_strict.insert(is_strict.begin(), true);
    } else if (sides.size() == 2 && !sides[1].name.empty() && is_constant(sides[0].value)) {
      sides.push_back({scalar_value(infinity)});
      is_strict.push_back(true);
    } else if (sides.size() == 2) {
      return {.kind = Value::Kind::relation,
              .form = is_strict[0] ? "<" : "\\le",
              .scalar = sides[0].value.scalar - sides[1].value.scalar};
    }
    if (sides.size() != 3 || sides[1].name.empty()) throw Unreadable();
    return {.kind = Value::Kind::sequence,
            .form = {is_strict[0] ? '(' : '[', is_strict[1] ? ')' : ']'},
            .items = {sides[0].value, sides[2].value},
            .variable = sides[1].name};
  }

  Side side() {
    const size_t start = in_.position();
    const Tokens ahead = in_.rest();
    const std::string name = in_.variable().value_or("");
    const size_t end_of_name = in_.position();
    in_.return_to(start);
    std::vector<Value> parts;
    do {
      parts.push_back(term());
    } while (in_.accept("\\cup"));
    Value value = collection(std::move(parts), "\\cup");
    const bool is_variable = in_.position() == end_of_name && !is_constant(value);
    std::string letters;
    for (const Token& token : ahead.first(in_.position() - start)) {
      if (!token.is("( , )")) letters += token.kind == Token::Kind::letter ? token.text : " ";
    }
    // In another order, the variables would change what the tuple means.
    const bool lists_variables = value.form == "()" && letters.size() == value.items.size() && letters[0] != ' ' &&
                                 std::ranges::is_sorted(letters);
    return {std::move(value), is_variable ? name : "", lists_variables};
  }

  Value term() {
    if (in_.accept("\\emptyset")) return collection({}, ",");
    if (in_.accept("\\begin")) return matrix();
    if (in_.accept("\\{")) {
      Value set = in_.sees("\\}") ? collection({}, ",") : list();
      in_.expect("\\}");
      return set;
    }
    if (!sees_tuple()) return quantity();
    Value tuple{.kind = Value::Kind::sequence, .form = in_.expect(R"(( [ \langle)")};
    do {
      tuple.items.push_back(term());
    } while (in_.accept(","));
    tuple.form += in_.expect(R"() ] \rangle)");
    if (tuple.form == R"(\langle\rangle)") tuple.form = "()";
    return tuple;
  }

  [[nodiscard]] bool sees_tuple() const {
    if (!in_.sees(R"(( [ \langle)")) return false;
    int depth = 0;
    for (const Token& token : in_.rest()) {
      depth += nesting_of(token);
      if (depth == 0 || (depth == 1 && token.is(","))) break;
    }
    return depth > 0;
  }

  /// A column is the same as a tuple.
  Value matrix() {
    const auto environment = [&] {
      in_.expect("{");
      in_.expect("pmatrix bmatrix matrix");
      in_.expect("}");
    };
    environment();
    Value rows{.kind = Value::Kind::sequence, .form = "()"};
    do {
      Value row{.kind = Value::Kind::sequence, .form = "&"};
      do {
        row.items.push_back(scalar_value(in_.sum()));
      } while (in_.accept("&"));
      rows.items.push_back(row.items.size() == 1 ? row.items[0] : row);
    } while (in_.accept(R"(\\)") && !in_.sees("\\end"));
    in_.expect("\\end");
    environment();
    return rows;
  }

  Value quantity() {
    constexpr std::string_view currencies = R"(\$ € £)";
    const Tokens start = in_.rest();
    const bool owes = start.size() > 1 && start[0].is("-") && start[1].is(currencies);
    if (owes) in_.skip(1);
    Value value;
    if (in_.sees(currencies)) {
      value.unit = leading_unit(in_.rest().first(1)).name;
      in_.skip(1);
    }
    value.scalar = owes ? -in_.argument() : in_.sum();
    const Unit unit = leading_unit(in_.rest());
    if (unit.length > 0 && !value.scalar.is_constant()) throw Unreadable();
    in_.skip(unit.length);
    if (value.unit.empty()) value.unit = unit.name;
    return value;
  }

  FormulaReader in_;
};

bool differ(const std::string& a, const std::string& b) { return !a.empty() && !b.empty() && a != b; }

/// What "y = 2x" or an unsolved relation compares with zero.
std::optional<Scalar> difference_of(const Value& value) {
  if (value.kind == Value::Kind::relation) return value.scalar;
  // An equation is no answer where the solution has solved it.
  if (value.kind != Value::Kind::scalar || value.variable.empty() || value.scalar.is_constant()) return std::nullopt;
  return Scalar::symbol(value.variable) - value.scalar;
}

bool same_relation(const Value& given, const Value& wanted) {
  const auto a = difference_of(given);
  const auto b = difference_of(wanted);
  const auto sign_of = [](const Value& value) { return value.kind == Value::Kind::relation ? value.form : "="; };
  if (!a || !b || sign_of(given) != sign_of(wanted)) return false;
  const Scalar ratio = *a / *b;
  return ratio.is_positive() || (sign_of(given) == "=" && (-ratio).is_positive());
}

bool same_scalar(const Value& given, const Value& wanted) {
  // A question may name the base that its solution is in, but 101 in base 2 is not 101.
  if (differ(given.unit, wanted.unit) || (given.unit.starts_with('_') && wanted.unit.empty())) return false;
  const auto is_share = [](const Value& a, const Value& b) {
    return a.unit == percent && b.unit.empty() && a.scalar == b.scalar * Scalar(100);
  };
  return given.scalar == wanted.scalar || is_share(given, wanted) || is_share(wanted, given);
}

bool same_in_any_order(const std::vector<Value>& given, std::vector<Value> wanted) {
  for (const Value& item : given) {
    const auto match = std::ranges::find_if(wanted, [&](const Value& other) { return same_value(item, other); });
    if (match == wanted.end()) return false;
    wanted.erase(match);
  }
  return wanted.empty();
}

}  // namespace

std::optional<Value> value_of(Tokens tokens) {
  // Among words alone, "on" is not "no".
  const auto is_word = [](const Token& token) { return token.kind == Token::Kind::word && !token.is("or and"); };
  const auto is_mathematics = [](const Token& token) {
    return token.kind == Token::Kind::number || (token.kind == Token::Kind::symbol && !token.is(", ; ( )"));
  };
  if (std::ranges::any_of(tokens, is_word) && std::ranges::none_of(tokens, is_mathematics)) return std::nullopt;
  try {
    return ValueReader(tokens).whole();
  } catch (const Unreadable&) {
    return std::nullopt;
  }
}

bool same_value(const Value& given, const Value& wanted) {
  if (same_relation(given, wanted)) return true;
  if (given.kind != wanted.kind || given.form != wanted.form || differ(given.variable, wanted.variable)) return false;
  if (given.kind == Value::Kind::scalar) return same_scalar(given, wanted);
  if (given.kind == Value::Kind::sequence) return std::ranges::equal(given.items, wanted.items, same_value);
  return given.kind == Value::Kind::collection && same_in_any_order(given.items, wanted.items);
}

}  // namespace burnish::answers
