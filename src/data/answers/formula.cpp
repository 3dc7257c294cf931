#include "data/answers/formula.h"

#include <algorithm>
#include <map>

#include "data/answers/units.h"

namespace burnish::answers {
namespace {

using Kind = Token::Kind;
using Complex = Scalar::Complex;

/// This also bounds the depth of the recursion.
constexpr size_t most_tokens = 300;
/// A longer run of letters is a word, and no product.
constexpr size_t most_letters = 3;

constexpr std::string_view named_symbols =
    R"(\pi \infty \alpha \beta \gamma \delta \epsilon \varepsilon \theta \lambda \mu \nu \rho \sigma \tau \phi )"
    R"(\varphi \psi \omega \Delta \Omega \ell)";

const std::map<std::string_view, Complex (*)(Complex)> functions = {{"\\sin", [](Complex z) { return std::sin(z); }},
                                                                    {"\\cos", [](Complex z) { return std::cos(z); }},
                                                                    {"\\tan", [](Complex z) { return std::tan(z); }},
                                                                    {"\\cot", [](Complex z) { return std::cos(z) / std::sin(z); }},
                                                                    {"\\sec", [](Complex z) { return 1.0L / std::cos(z); }},
                                                                    {"\\csc", [](Complex z) { return 1.0L / std::sin(z); }},
                                                                    {"\\arcsin", [](Complex z) { return std::asin(z); }},
                                                                    {"\\arccos", [](Complex z) { return std::acos(z); }},
                                                                    {"\\arctan", [](Complex z) { return std::atan(z); }},
                                                                    {"\\ln", [](Complex z) { return std::log(z); }},
                                                                    {"\\log", [](Complex z) { return std::log(z); }},
                                                                    {"\\exp", nullptr}};

Complex magnitude(Complex z) { return std::abs(z); }
Complex rounded_down(Complex z) { return {std::floor(z.real()), std::floor(z.imag())}; }

bool is_integer(const Token& token) {
  return token.kind == Kind::number && token.text.find_first_of(".e") == std::string::npos;
}

bool is_product_of_letters(const Token& token) {
  return token.kind == Kind::word && !token.is_text && token.text.size() <= most_letters &&
         !(token.follows_space && qualifies_number(token));
}

/// TeX takes one character for an argument without braces, so \frac12 is a half. A degree's ^ means nothing.
std::vector<Token> prepared(Tokens tokens) {
  std::vector<Token> result;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const auto comes = [&](size_t ahead, std::string_view text) {
      return i + ahead < tokens.size() && tokens[i + ahead].is(text);
    };
    if (comes(0, "^") && comes(1, "\\degree")) continue;
    if (comes(0, "^") && comes(1, "{") && comes(2, "\\degree") && comes(3, "}")) {
      result.push_back(tokens[i + 2]);
      i += 3;
      continue;
    }
    Token token = tokens[i];
    if (i > 0 && tokens[i - 1].is("\\frac \\binom") && token.kind != Kind::symbol && token.text.size() == 2) {
      if (token.kind == Kind::word) token.kind = Kind::letter;
      result.push_back({token.kind, token.text.substr(0, 1)});
      token.text.erase(0, 1);
    }
    result.push_back(std::move(token));
  }
  return result;
}

}  // namespace

FormulaReader::FormulaReader(Tokens tokens) {
  if (tokens.size() > most_tokens) throw Unreadable();
  tokens_ = prepared(tokens);
}

bool FormulaReader::accept(std::string_view choices) {
  if (!sees(choices)) return false;
  ++at_;
  return true;
}

std::string FormulaReader::expect(std::string_view choices) {
  if (!accept(choices)) throw Unreadable();
  return tokens_[at_ - 1].text;
}

Scalar FormulaReader::sum() {
  Scalar total = product();
  while (sees(R"(+ - \pm \mp)")) total = total + product();
  return total;
}

Scalar FormulaReader::product() {
  Scalar total = signed_factor();
  while (true) {
    if (accept("*")) {
      total = total * signed_factor();
    } else if (accept("/")) {
      total = total / signed_factor();
    } else if (sees_factor()) {
      total = total * factor();
    } else {
      return total;
    }
  }
}

/// Of a product without a sign. A number is none, since "3 7" is not 21.
bool FormulaReader::sees_factor() const {
  if (at_ == tokens_.size() || leading_unit(rest()).length > 0) return false;
  const Token& next = tokens_[at_];
  return next.kind == Kind::letter || is_product_of_letters(next) || next.is(named_symbols) ||
         functions.contains(next.text) || next.is(R"(( [ { \frac \sqrt \binom \lfloor \lceil)") ||
         (next.is("|") && open_bars_ == 0);
}

Scalar FormulaReader::signed_factor() {
  if (!sees(R"(+ - \pm \mp)")) return factor();
  const Token& sign = tokens_[at_++];
  has_two_signs = has_two_signs || sign.is(R"(\pm \mp)");
  return sign.is(takes_minus ? R"(- \pm)" : R"(- \mp)") ? -signed_factor() : signed_factor();
}

Scalar FormulaReader::factor() {
  // In xy^2, the power belongs to the last letter alone.
  if (at_ < tokens_.size() && is_product_of_letters(tokens_[at_])) {
    const Token word = tokens_[at_];
    tokens_[at_] = {Kind::letter, word.text.substr(word.text.size() - 1)};
    const size_t place = at_;
    Scalar total = factor();
    tokens_[place] = word;
    for (size_t i = 0; i + 1 < word.text.size(); ++i) total = total * Scalar::symbol(word.text.substr(i, 1));
    return total;
  }
  Scalar base = atom();
  if (accept("!")) base = base.factorial();
  if (leading_unit(rest()).length > 0 || !accept("^")) return base;
  if (accept("-")) return base.power(-argument());
  return base.power(argument());
}

Scalar FormulaReader::argument() { return sees_kind(Kind::number) ? Scalar::decimal(tokens_[at_++].text) : atom(); }

Scalar FormulaReader::enclosed(std::string_view closing) {
  const Scalar inside = sum();
  expect(closing);
  return inside;
}

Scalar FormulaReader::atom() {
  if (at_ == tokens_.size() || --atoms_left_ < 0) throw Unreadable();
  if (sees_kind(Kind::number)) return number();
  if (const auto name = variable()) return Scalar::symbol(*name);
  if (functions.contains(tokens_[at_].text)) return function();
  if (accept("(")) return enclosed(")");
  if (accept("[")) return enclosed("]");
  if (accept("{")) return enclosed("}");
  if (accept("\\lfloor")) return enclosed("\\rfloor").through(rounded_down);
  if (accept("\\lceil")) return -(-enclosed("\\rceil")).through(rounded_down);
  if (accept("|")) {
    ++open_bars_;
    const Scalar inside = enclosed("|");
    --open_bars_;
    return inside.through(magnitude);
  }
  if (accept("\\sqrt")) {
    const Scalar degree = accept("[") ? enclosed("]") : Scalar(2);
    return argument().root(degree);
  }
  const bool is_fraction = expect(R"(\frac \binom)") == "\\frac";
  const Scalar above = argument();
  const Scalar below = argument();
  return is_fraction ? above / below : above.factorial() / (below.factorial() * (above - below).factorial());
}

std::optional<std::string> FormulaReader::variable() {
  if (!sees_kind(Kind::letter) && !sees(named_symbols)) return std::nullopt;
  std::string name = tokens_[at_++].text;
  if (!accept("_")) return name;
  const bool is_braced = accept("{");
  do {
    if (at_ == tokens_.size()) throw Unreadable();
    name += "_" + tokens_[at_++].text;
  } while (is_braced && !accept("}"));
  return name;
}

Scalar FormulaReader::number() {
  const Token& token = tokens_[at_++];
  Scalar value = Scalar::decimal(token.text);
  if (is_integer(token)) {
    if (const auto fraction = proper_fraction()) value = value + *fraction;
  } else if (token.text.find('e') == std::string::npos && accept("\\overline")) {
    const bool is_braced = accept("{");
    if (at_ == tokens_.size() || !is_integer(tokens_[at_])) throw Unreadable();
    const std::string& period = tokens_[at_++].text;
    if (is_braced) expect("}");
    const auto places = static_cast<int64_t>(token.text.size() - token.text.find('.') - 1);
    const Scalar nines = Scalar::decimal(std::string(period.size(), '9'));
    value = value + Scalar::decimal(period) / nines / Scalar(10).power(Scalar(places));
  }
  while (at_ < tokens_.size() && scale_of(tokens_[at_]))
    value = value * Scalar(10).power(Scalar(*scale_of(tokens_[at_++])));
  return value;
}

/// The second part of a mixed number, as in 2\frac{1}{2} and 2 1/2.
std::optional<Scalar> FormulaReader::proper_fraction() {
  const size_t start = at_;
  const bool is_command = accept("\\frac");
  const auto integer = [&]() -> std::optional<Scalar> {
    const bool is_braced = is_command && accept("{");
    if (at_ == tokens_.size() || !is_integer(tokens_[at_])) return std::nullopt;
    const Scalar value = Scalar::decimal(tokens_[at_++].text);
    return !is_braced || accept("}") ? std::optional(value) : std::nullopt;
  };
  const auto above = integer();
  const auto below = above && (is_command || accept("/")) ? integer() : std::nullopt;
  if (below && (*below - *above).is_positive()) return *above / *below;
  at_ = start;
  return std::nullopt;
}

Scalar FormulaReader::function() {
  const std::string name = tokens_[at_++].text;
  const Scalar base = name == "\\log" && accept("_") ? argument() : Scalar(10);
  // The power -1 would mean the inverse function.
  const Scalar exponent = accept("^") ? argument() : Scalar(1);
  if (!exponent.is_positive()) throw Unreadable();
  // Without brackets, it takes a product up to the next function, as in \sin 2x \cos x.
  const bool is_bracketed = sees("( {");
  const bool is_parenthesised = accept("(");
  Scalar operand = is_parenthesised ? sum() : is_bracketed ? atom() : factor();
  while (!is_bracketed && sees_factor() && !functions.contains(tokens_[at_].text)) operand = operand * factor();
  if (accept("\\degree")) operand = operand * Scalar::symbol("\\pi") / Scalar(180);
  if (is_parenthesised) expect(")");
  if (name == "\\exp") return Scalar::symbol("e").power(operand * exponent);
  const Scalar value = operand.through(functions.at(name));
  return (name == "\\log" ? value / base.through(functions.at(name)) : value).power(exponent);
}

}  // namespace burnish::answers
