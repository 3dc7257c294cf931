#include "text/jinja/formatting.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>

#include <fmt/format.h>

#include "core/strings.h"
#include "text/jinja/containers.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"

namespace burnish::jinja {
namespace {

/// How to lay out one value.
struct Layout {
  std::string_view fill = " ";
  /// One of `<`, `>`, `^` and `=` (padding after the sign), or 0 for the type's default.
  char align = 0;
  /// What a number that is not negative starts with.
  std::string_view sign;
  size_t width = 0;
  bool thousands = false;
  std::optional<size_t> precision;
  char type = 0;
};

/// Takes the first character off `text` if it is one of `letters`, and returns it; otherwise 0.
char take(std::string_view& text, std::string_view letters) {
  if (text.empty() || letters.find(text[0]) == npos) return 0;
  const char letter = text[0];
  text.remove_prefix(1);
  return letter;
}

size_t take_number(std::string_view& text) {
  size_t number = 0;
  while (const char digit = take(text, "0123456789")) {
    number = number * 10 + static_cast<size_t>(digit - '0');
    check_string_size(number);
  }
  return number;
}

/// The digits of a number, without its sign.
std::string magnitude(Value number, const Layout& layout) {
  const size_t precision = layout.precision.value_or(6);
  if (std::string_view("dxXob").find(layout.type) != npos) {
    const auto bits = static_cast<uint64_t>(number.integer());
    return fmt::format(fmt::runtime(fmt::format("{{:{}}}", layout.type)), number.integer() < 0 ? 0 - bits : bits);
  }
  if (layout.type == '%') return fmt::format("{:.{}f}%", std::abs(number.real()) * 100, precision);
  return fmt::format(fmt::runtime(fmt::format("{{:.{}{}}}", precision, layout.type)), std::abs(number.real()));
}

void write_padded(Output& output, std::string_view sign, const Text& body, const Layout& layout, char align) {
  const size_t length = sign.size() + unicode::length(body.bytes);
  const size_t padding = layout.width - std::min(layout.width, length);
  const size_t before = align == '<' ? 0 : align == '^' ? padding / 2 : padding;
  if (align == '=') output.write(sign);
  for (size_t i = 0; i < before; ++i) output.write(layout.fill);
  if (align != '=') output.write(sign);
  output.write(body);
  for (size_t i = before; i < padding; ++i) output.write(layout.fill);
}

void write_field(Heap& heap, Output& output, Value value, Layout layout) {
  heap.spend(layout.width + layout.precision.value_or(0));
  if (layout.type == 's' || (layout.type == 0 && !value.is_number())) {
    Value text = to_str(heap, value);
    if (layout.precision) text = substring(heap, text, 0, unicode::offset_of(text.bytes(), *layout.precision));
    return write_padded(output, "", text.text(), layout, layout.align == 0 ? '<' : layout.align);
  }
  if (layout.type == 0 && layout.precision) layout.type = 'g';
  const bool negative = std::signbit(value.real());
  std::string digits =
      layout.type == 0 ? std::string(to_str(heap, value).bytes().substr(negative ? 1 : 0)) : magnitude(value, layout);
  if (layout.thousands) {
    for (size_t at = std::min(digits.find_first_not_of("0123456789"), digits.size()); at > 3; at -= 3) {
      digits.insert(at - 3, ",");
    }
  }
  write_padded(output, negative ? "-" : layout.sign, {.bytes = digits}, layout, layout.align == 0 ? '>' : layout.align);
}

/// Reads what follows a `%` and its key.
Layout take_percent_layout(std::string_view& rest) {
  const std::string_view whole = rest;
  Layout layout{.align = '>'};
  bool zeros = false;
  while (const char flag = take(rest, "-+ 0")) {
    if (flag == '-') layout.align = '<';
    if (flag == '+' || (flag == ' ' && layout.sign.empty())) layout.sign = flag == '+' ? "+" : " ";
    zeros = zeros || flag == '0';
  }
  layout.width = take_number(rest);
  if (take(rest, ".") != 0) layout.precision = take_number(rest);
  layout.type = take(rest, "srdixXoeEfFgG");
  if (layout.type == 0) refuse(fmt::format("the format {}", in_quotes(fmt::format("%{}", whole))));
  if (zeros && layout.align == '>' && layout.type != 's' && layout.type != 'r') {
    layout.fill = "0";
    layout.align = '=';
  }
  return layout;
}

/// Reads what follows the colon in braces.
Layout parse_brace_layout(std::string_view whole) {
  Layout layout;
  std::string_view rest = whole;
  if (const size_t second = unicode::offset_of(rest, 1); rest.substr(second).find_first_of("<>^=") == 0) {
    layout.fill = rest.substr(0, second);
    rest.remove_prefix(second);
  }
  layout.align = take(rest, "<>^=");
  if (const char sign = take(rest, "+- "); sign == '+' || sign == ' ') layout.sign = sign == '+' ? "+" : " ";
  if (take(rest, "0") != 0) {
    layout.fill = "0";
    if (layout.align == 0) layout.align = '=';
  }
  layout.width = take_number(rest);
  layout.thousands = take(rest, ",") != 0;
  if (take(rest, ".") != 0) layout.precision = take_number(rest);
  layout.type = take(rest, "sdxXobeEfFgG%");
  if (!rest.empty()) refuse(fmt::format("the format {}", in_quotes(whole)));
  return layout;
}

/// The value that a field such as `0`, `name` or `tool[name].title` stands for.
Value look_up_field(const Call& call, std::string_view field, size_t& next_index) {
  const auto take_name = [&](std::string_view stops) {
    const std::string_view name = field.substr(0, field.find_first_of(stops));
    field.remove_prefix(name.size());
    return path_key(call.heap, name);
  };
  const Value first = take_name(".[");
  Value value;
  if (first.is_string() && first.truthy()) {
    value = call.keyword(first.bytes());
  } else if (const size_t index = first.is_string() ? next_index++ : static_cast<size_t>(first.integer());
             index < call.positional.size()) {
    value = call.positional[index];
  }
  if (value.is(Kind::absent)) fail("the format has a field for which there is no argument");
  while (const char step = take(field, ".[")) {
    value = step == '.' ? get_attribute(call.heap, value, take_name(".[")) : get_item(call.heap, value, take_name("]"));
    take(field, "]");
  }
  return value;
}

/// Writes the part of `pattern` that lies before the first of `stops` in `rest`, and takes it off `rest`.
void write_until(Heap& heap, Output& output, Value pattern, std::string_view& rest, std::string_view stops) {
  const size_t begin = pattern.bytes().size() - rest.size();
  const size_t length = std::min(rest.find_first_of(stops), rest.size());
  output.write(substring(heap, pattern, begin, begin + length).text());
  rest.remove_prefix(length);
}

}  // namespace

Value format_percent(Heap& heap, Value pattern, Value arguments) {
  const bool is_tuple = arguments.is(Kind::sequence) && arguments.sequence().form == Form::tuple;
  Values unused = is_tuple ? arguments.sequence().items : Values(&arguments, 1);
  Output output;
  std::string_view rest = pattern.bytes();
  while (write_until(heap, output, pattern, rest, "%"), take(rest, "%") != 0) {
    if (take(rest, "%") != 0) {
      output.write("%");
      continue;
    }
    Value value;
    if (const size_t close = rest.starts_with('(') ? rest.find(')') : npos; close != npos) {
      value = get_item(heap, arguments, heap.borrow(rest.substr(1, close - 1)));
      value.require_defined();
      rest.remove_prefix(close + 1);
    } else {
      if (unused.empty()) fail("the format has a field for which there is no argument");
      value = unused.front();
      unused = unused.subspan(1);
    }
    Layout layout = take_percent_layout(rest);
    if (layout.type == 'r') value = to_repr(heap, value);
    if (layout.type == 'r') layout.type = 's';
    if (layout.type == 'i') layout.type = 'd';
    if (layout.type == 'd' && value.is(Kind::real)) value = to_integer(value.real());
    if (layout.type == 's' && pattern.is_markup()) value = escape(heap, to_str(heap, value));
    write_field(heap, output, value, layout);
  }
  const bool may_be_unused = arguments.is(Kind::dict) || (arguments.is(Kind::sequence) && !is_tuple);
  if (!unused.empty() && !may_be_unused) fail("the format has fewer fields than arguments");
  return output.finish(heap).as_markup(pattern.is_markup());
}

Value format_braces(const Call& call) {
  Output output;
  size_t next_index = 0;
  std::string_view rest = call.self.bytes();
  while (write_until(call.heap, output, call.self, rest, "{}"), !rest.empty()) {
    if (rest.starts_with("{{") || rest.starts_with("}}")) {
      output.write(rest.substr(0, 1));
      rest.remove_prefix(2);
      continue;
    }
    const size_t close = rest.find('}');
    if (close == 0 || close == npos) fail("the format has a brace without its partner");
    std::string_view field = rest.substr(1, close - 1);
    rest.remove_prefix(close + 1);

    const std::string_view name = field.substr(0, field.find_first_of("!:"));
    field.remove_prefix(name.size());
    Value value = look_up_field(call, name, next_index);
    if (take(field, "!") != 0) value = take(field, "rs") == 'r' ? to_repr(call.heap, value) : to_str(call.heap, value);
    take(field, ":");
    write_field(call.heap, output, value, parse_brace_layout(field));
  }
  return output.finish(call.heap);
}

}  // namespace burnish::jinja
