#include "data/answers/units.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/strings.h"

namespace burnish::answers {
namespace {

using Kind = Token::Kind;

/// The spellings of each, in the singular. The first is its name.
constexpr std::array<std::string_view, 27> measures = {"% percent",
                                                       "\\degree degree deg",
                                                       "\\$ dollar usd",
                                                       "€ euro",
                                                       "cent",
                                                       "rad radian",
                                                       "mm millimeter millimetre",
                                                       "cm centimeter centimetre",
                                                       "m meter metre",
                                                       "km kilometer kilometre",
                                                       "in inch inches",
                                                       "ft foot feet",
                                                       "yd yard",
                                                       "mi mile",
                                                       "mph",
                                                       "mg milligram",
                                                       "g gram",
                                                       "kg kilogram",
                                                       "lb pound £",
                                                       "oz ounce",
                                                       "ml milliliter millilitre",
                                                       "l liter litre",
                                                       "s second",
                                                       "min minute",
                                                       "h hr hour",
                                                       "day",
                                                       "year yr"};

constexpr std::string_view qualifiers =
    "or and not no never but if unless except maybe perhaps possibly is isn was wasn are aren wrong incorrect false "
    "than least most plus minus negative over divided multiplied squared cubed factorial root power mod modulo "
    "zero one two three four five six seven eight nine ten dozen hundred thousand million billion trillion "
    "eleven twelve twenty thirty forty fifty sixty seventy eighty ninety elevenths twelfths sixteenths "
    "hundreds thousands millions half halves third thirds quarter fourth fourths fifth fifths sixth sixths seventh "
    "sevenths eighth eighths ninth ninths tenth tenths hundredths thousandths";

std::string singular(const Token& token) {
  std::string word = lower_case(token.text);
  if (word.size() > 2 && word.ends_with('s')) word.pop_back();
  return word;
}

std::optional<std::string_view> measure_of(const Token& token) {
  const auto* const found = std::ranges::find_if(measures, [&](std::string_view spellings) {
    return token.is(spellings) || is_among(singular(token), spellings) || (token.text == "L" && spellings[0] == 'l');
  });
  return found == measures.end() ? std::nullopt : std::optional(found->substr(0, found->find(' ')));
}

bool may_be_variables(const Token& token) {
  if (token.kind == Kind::symbol) return false;
  if (token.is_text) return token.text.size() == 1 && !is_measure(token) && !token.is("n j w v");
  // 5m and 2mg are products, and 5 m and 12cm are lengths.
  if (is_measure(token)) return !token.follows_space && token.is("m g s h l L mg in mi");
  const std::string_view alphabet = "abcdefghijklmnopqrstuvwxyz";
  return !token.follows_space || token.text.size() < 3 || alphabet.find(token.text) != std::string_view::npos;
}

/// A leading ^ or _ with one of these after it, in braces or not.
Unit script(Tokens tokens, std::string_view mark, std::string_view choices) {
  if (tokens.size() < 2 || !tokens[0].is(mark)) return {};
  if (tokens[1].is(choices)) return {tokens[0].text + tokens[1].text, 2};
  const bool is_braced = tokens.size() > 3 && tokens[1].is("{") && tokens[2].is(choices) && tokens[3].is("}");
  return is_braced ? Unit{tokens[0].text + tokens[2].text, 4} : Unit{};
}

size_t ordinal_length(Tokens tokens) {
  constexpr std::string_view endings = "st nd rd th";
  return !tokens.empty() && tokens[0].is(endings) && !tokens[0].follows_space ? 1 : script(tokens, "^", endings).length;
}

}  // namespace

bool is_measure(const Token& token) { return measure_of(token).has_value(); }

bool qualifies_number(const Token& token) { return token.is(qualifiers); }

std::optional<int> scale_of(const Token& token) {
  constexpr std::array<std::pair<std::string_view, int>, 5> scales = {
      {{"hundred", 2}, {"thousand", 3}, {"million", 6}, {"billion", 9}, {"trillion", 12}}};
  const auto* const found = std::ranges::find_if(scales, [&](const auto& scale) { return token.is(scale.first); });
  return found == scales.end() ? std::nullopt : std::optional(found->second);
}

Unit leading_unit(Tokens tokens) {
  if (Unit base = script(tokens, "_", "2 3 4 5 6 7 8 9 11 12 16"); base.length > 0) return base;
  // The ending of an ordinal names nothing, so that "12th grade" is "12 grade".
  Unit unit{.length = ordinal_length(tokens)};
  if (tokens.empty() || (unit.length == 0 && may_be_variables(tokens[0]))) return {};
  std::string pending_power;
  while (unit.length < tokens.size()) {
    const Token& token = tokens[unit.length];
    const Tokens rest = tokens.subspan(unit.length + 1);
    const bool leads_on = !rest.empty() && (rest[0].kind == Kind::word || is_measure(rest[0]));
    const bool follows_degree = unit.length > 0 && tokens[unit.length - 1].is("\\degree") && token.is("C F");
    if (token.is("square sq cubic") && leads_on) {
      pending_power = token.is("cubic") ? "^3" : "^2";
    } else if (token.is("/ per") && leads_on && unit.length > 0) {
      unit.name += "/ ";
    } else if (is_measure(token) || follows_degree || (token.kind == Kind::word && !qualifies_number(token))) {
      const Unit power = script(rest, "^", "2 3");
      unit.name += measure_of(token).value_or(singular(token));
      unit.name += std::exchange(pending_power, "") + power.name + " ";
      unit.length += power.length;
    } else if (!token.is(".") || unit.length == 0 || !tokens[unit.length - 1].is("sq")) {
      break;
    }
    ++unit.length;
  }
  return unit;
}

}  // namespace burnish::answers
