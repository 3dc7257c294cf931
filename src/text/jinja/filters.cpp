// The filters on strings, numbers and single values. Those on sequences are in sequence_filters.cpp.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>

#include <fmt/format.h>

#include "text/jinja/builtins.h"
#include "text/jinja/containers.h"
#include "text/jinja/formatting.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"

namespace burnish::jinja {
namespace {

/// The string method of the same name, on any value made a string.
Value as_string_method(const Call& call) {
  Call on_string = call;
  on_string.self = to_str(call.heap, call.self);
  return find_string_method(call.name)(on_string);
}

/// A string, or that many spaces.
Value indentation(Heap& heap, Value width) {
  return width.is_string() ? width : apply(heap, Operator::multiply, heap.borrow(" "), Value(width.integer()));
}

/// Digits that Python would read as a number: without white space around them, a plus sign or underscores.
std::string plain_digits(Heap& heap, Value string) {
  std::string digits(strip(heap, string, {}, Ends::both).bytes());
  std::erase(digits, '_');
  return digits.starts_with('+') ? digits.substr(1) : digits;
}

template <class Number, class... Base>
std::optional<Number> parse_whole(const std::string& digits, Base... base) {
  Number number{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base...);
  return error == std::errc() && end == digits.data() + digits.size() ? std::optional(number) : std::nullopt;
}

std::optional<double> to_real(Heap& heap, Value value) {
  value.require_defined();
  if (value.is_number()) return value.real();
  return value.is_string() ? parse_whole<double>(plain_digits(heap, value)) : std::nullopt;
}

Value abs_filter(const Call& call) {
  const Value number = call.only_self();
  if (!number.is_integral()) return Value(std::abs(number.real()));
  return apply(call.heap, Operator::multiply, number, Value(int64_t{number.integer() < 0 ? -1 : 1}));
}

Value attr_filter(const Call& call) {
  const Value name = call.only_argument();
  return find_attribute(call.heap, call.self, name).or_else(Value::undefined(name));
}

Value center_filter(const Call& call) {
  const std::array width{call.bind("width")[0].or_else(Value(int64_t{80}))};
  return as_string_method({.heap = call.heap, .name = call.name, .self = call.self, .positional = width});
}

Value default_filter(const Call& call) {
  const auto [fallback, also_if_false] = call.bind("default_value", "boolean");
  const bool replaced = call.self.is(Kind::undefined) || (also_if_false.truthy() && !call.self.truthy());
  return replaced ? fallback.or_else(call.heap.borrow("")) : call.self;
}

Value escape_filter(const Call& call) { return escape(call.heap, to_str(call.heap, call.only_self())); }

Value float_filter(const Call& call) {
  const auto [fallback] = call.bind("default");
  const std::optional<double> number = to_real(call.heap, call.self);
  return number ? Value(*number) : fallback.or_else(Value(0.0));
}

Value format_filter(const Call& call) {
  if (!call.positional.empty() && !call.keywords.empty()) fail("\"format\" takes positional or keyword arguments");
  const Value arguments =
      call.keywords.empty() ? call.heap.sequence(call.positional, Form::tuple) : call.keyword_dict();
  return format_percent(call.heap, to_str(call.heap, call.self), arguments);
}

Value indent_filter(const Call& call) {
  const auto [width, first, blank] = call.bind("width", "first", "blank");
  const Text& margin = indentation(call.heap, width.or_else(Value(int64_t{4}))).text();
  const Value closed = concatenate(call.heap, std::array{call.self, call.heap.borrow("\n")});
  Output output;
  bool is_first = true;
  for (const Value& line : split_lines(call.heap, closed, false)) {
    if (!is_first) output.write("\n");
    if (is_first ? first.truthy() : line.truthy() || blank.truthy()) output.write(margin);
    output.write(line.text());
    is_first = false;
  }
  return output.finish(call.heap).as_markup(call.self.is_markup());
}

Value int_filter(const Call& call) {
  const auto [fallback, base] = call.bind("default", "base");
  if (call.self.is_integral()) return Value(call.self.integer());
  if (call.self.is_string()) {
    const int radix = base.given() ? static_cast<int>(std::clamp<int64_t>(base.integer(), 2, 36)) : 10;
    std::string digits = unicode::lower(plain_digits(call.heap, call.self));
    if (digits.starts_with(radix == 16 ? "0x" : radix == 8 ? "0o" : "0b") && radix != 10) digits.erase(0, 2);
    if (const std::optional<int64_t> number = parse_whole<int64_t>(digits, radix)) return Value(*number);
  }
  const std::optional<double> number = to_real(call.heap, call.self);
  return number && std::isfinite(*number) ? to_integer(*number) : fallback.or_else(Value(int64_t{0}));
}

Value replace_filter(const Call& call) {
  const auto [old_part, new_part, count] = call.bind("old", "new", "count");
  return replace(call.heap, to_str(call.heap, call.self), to_str(call.heap, call.required(old_part)),
                 to_str(call.heap, call.required(new_part)), count.given() ? count.integer() : -1);
}

Value round_filter(const Call& call) {
  const auto [precision, method] = call.bind("precision", "method");
  const int64_t digits = precision.given() ? std::clamp<int64_t>(precision.integer(), -300, 300) : 0;
  const std::string_view way = method.given() ? method.bytes() : "common";
  const double number = call.self.real();
  const double scale = std::pow(10.0, static_cast<double>(digits));
  if (way == "ceil") return Value(std::ceil(number * scale) / scale);
  if (way == "floor") return Value(std::floor(number * scale) / scale);
  if (way != "common") fail(R"(the method of "round" must be "common", "ceil" or "floor")");
  if (digits < 0) {
    const double unit = std::pow(10.0, static_cast<double>(-digits));
    const double rounded = std::nearbyint(number / unit) * unit;
    return call.self.is_integral() ? to_integer(rounded) : Value(rounded);
  }
  if (call.self.is_integral()) return Value(call.self.integer());
  // Going through the exact decimal digits rounds as Python does.
  return Value(parse_whole<double>(fmt::format("{:.{}f}", number, digits)).value_or(number));
}

/// Unlike the method, it starts a word only after white space, a hyphen or an opening bracket.
Value title_filter(const Call& call) {
  const Value string = to_str(call.heap, call.only_self());
  const std::string_view text = string.bytes();
  std::string result;
  size_t begin = 0;
  for (size_t at = 0; at < text.size();) {
    const char32_t code = unicode::next(text, at);
    const bool ends_word = unicode::is_space(code) || std::u32string_view(U"-({[<").find(code) != std::string::npos;
    if (!ends_word && at < text.size()) continue;
    const std::string_view word = text.substr(begin, at - begin);
    const size_t second = unicode::offset_of(word, 1);
    result += unicode::upper(word.substr(0, second)) + unicode::lower(word.substr(second));
    begin = at;
  }
  return derive(call.heap, result, string);
}

/// transformers' own, which is `json.dumps`. Jinja's would escape HTML and sort the keys.
Value tojson_filter(const Call& call) {
  const auto [ensure_ascii, indent, separators, sort_keys] =
      call.bind("ensure_ascii", "indent", "separators", "sort_keys");
  JsonStyle style{.ensure_ascii = ensure_ascii.truthy(), .sort_keys = sort_keys.truthy()};
  if (indent.given()) {
    style.indent = indentation(call.heap, indent).bytes();
    style.item_separator = ",";
  }
  if (separators.given()) {
    const Values pair = unpack(call.heap, separators, 2);
    style.item_separator = pair[0].bytes();
    style.key_separator = pair[1].bytes();
  }
  return to_json_text(call.heap, call.self, style);
}

Value trim_filter(const Call& call) {
  return strip(call.heap, to_str(call.heap, call.self), call.bind("chars")[0], Ends::both);
}

Value truncate_filter(const Call& call) {
  const auto [limit, cut_words, ending, leeway] = call.bind("length", "killwords", "end", "leeway");
  const Value end = ending.or_else(call.heap.borrow("..."));
  const int64_t most = limit.given() ? limit.integer() : 255;
  if (most < length(call.heap, end)) fail("the length for \"truncate\" is shorter than its ending");
  if (length(call.heap, call.self) - most <= (leeway.given() ? leeway.integer() : 5)) return call.self;
  Value kept = get_slice(call.heap, call.self, {}, Value(most - length(call.heap, end)), {});
  if (!cut_words.truthy()) kept = split(call.heap, kept, call.heap.borrow(" "), 1, Ends::right).front();
  return concatenate(call.heap, std::array{kept, end});
}

Value wordcount_filter(const Call& call) {
  const std::string_view text = to_str(call.heap, call.only_self()).bytes();
  int64_t words = 0;
  bool in_word = false;
  for (size_t at = 0; at < text.size();) {
    const char32_t code = unicode::next(text, at);
    const bool is_part = unicode::is_letter(code) || unicode::is_numeric(code) || code == '_';
    if (is_part && !in_word) ++words;
    in_word = is_part;
  }
  return Value(words);
}

constexpr auto filters = std::to_array<NamedBuiltin>({
    {"abs", abs_filter},
    {"attr", attr_filter},
    {"capitalize", as_string_method},
    {"center", center_filter},
    {"d", default_filter},
    {"default", default_filter},
    {"e", escape_filter},
    {"escape", escape_filter},
    {"float", float_filter},
    {"format", format_filter},
    {"indent", indent_filter},
    {"int", int_filter},
    {"lower", as_string_method},
    {"replace", replace_filter},
    {"round", round_filter},
    {"safe", [](const Call& call) { return to_str(call.heap, call.only_self()).as_markup(); }},
    {"string", [](const Call& call) { return to_str(call.heap, call.only_self()); }},
    {"title", title_filter},
    {"tojson", tojson_filter},
    {"trim", trim_filter},
    {"truncate", truncate_filter},
    {"upper", as_string_method},
    {"wordcount", wordcount_filter},
});

}  // namespace

Builtin find_filter(std::string_view name) {
  const Builtin filter = find_in(filters, name);
  return filter == nullptr ? find_sequence_filter(name) : filter;
}

}  // namespace burnish::jinja
