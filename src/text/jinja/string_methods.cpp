// The methods of Python's `str`.

#include <algorithm>
#include <string>

#include "core/strings.h"
#include "text/jinja/builtins.h"
#include "text/jinja/containers.h"
#include "text/jinja/formatting.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"

namespace burnish::jinja {
namespace {

/// The arguments of a search: what is sought, and the part of the string that `start` and `end` leave.
struct Search {
  Value sought;
  std::string_view within;
};

Search bind_search(const Call& call) {
  const auto [sought, start, end] = call.bind("sub", "start", "end");
  const Value part = start.given() || end.given() ? get_slice(call.heap, call.self, start, end, {}) : call.self;
  return {call.required(sought), part.bytes()};
}

template <Ends Side>
Value has_affix(const Call& call) {
  const Search search = bind_search(call);
  const bool is_tuple = search.sought.is(Kind::sequence) && search.sought.sequence().form == Form::tuple;
  for (const Value& affix : is_tuple ? search.sought.sequence().items : Values(&search.sought, 1)) {
    call.heap.spend(1 + affix.bytes().size() / 64);
    const bool found =
        Side == Ends::left ? search.within.starts_with(affix.bytes()) : search.within.ends_with(affix.bytes());
    if (found) return Value(true);
  }
  return Value(false);
}

template <Ends From, bool MustFind>
Value find(const Call& call) {
  const auto [sought, within] = bind_search(call);
  const size_t at =
      From == Ends::left ? find_bytes(within, sought.bytes()) : find_last_bytes(call.heap, within, sought.bytes());
  if (at == npos && MustFind) fail("the substring is not in the string");
  if (at == npos) return Value(int64_t{-1});
  const auto skipped = static_cast<size_t>(within.data() - call.self.bytes().data());
  return Value(static_cast<int64_t>(unicode::length(call.self.bytes().substr(0, skipped + at))));
}

Value count(const Call& call) {
  const auto [sought, within] = bind_search(call);
  const std::string_view part = sought.bytes();
  if (part.empty()) return Value(static_cast<int64_t>(unicode::length(within)) + 1);
  int64_t found = 0;
  for (size_t at = find_bytes(within, part); at != npos; at = find_bytes(within, part, at + part.size())) ++found;
  return Value(found);
}

template <Ends Side>
Value strip_method(const Call& call) {
  return strip(call.heap, call.self, call.bind("chars")[0], Side);
}

template <Ends Side>
Value remove_affix(const Call& call) {
  const std::string_view text = call.self.bytes();
  const std::string_view affix = call.only_argument().bytes();
  if (Side == Ends::left && text.starts_with(affix)) return substring(call.heap, call.self, affix.size(), text.size());
  if (Side == Ends::right && text.ends_with(affix))
    return substring(call.heap, call.self, 0, text.size() - affix.size());
  return call.self;
}

template <Ends From>
Value split_method(const Call& call) {
  const auto [separator, limit] = call.bind("sep", "maxsplit");
  return call.heap.sequence(split(call.heap, call.self, separator, limit.given() ? limit.integer() : -1, From));
}

template <Ends From>
Value partition(const Call& call) {
  const Value separator(&call.only_argument().text());
  const std::vector<Value> parts = split(call.heap, call.self, separator, 1, From);
  if (parts.size() == 2) return call.heap.tuple({parts[0], separator, parts[1]});
  const Value empty = call.heap.borrow("");
  return From == Ends::left ? call.heap.tuple({call.self, empty, empty}) : call.heap.tuple({empty, empty, call.self});
}

Value splitlines(const Call& call) {
  return call.heap.sequence(split_lines(call.heap, call.self, call.bind("keepends")[0].truthy()));
}

Value join_method(const Call& call) {
  call.heap.spend_on(call.only_argument());
  return join(call.heap, iterate(call.heap, call.only_argument()), call.self);
}

Value replace_method(const Call& call) {
  const auto [old_part, new_part, limit] = call.bind("old", "new", "count");
  return replace(call.heap, call.self, call.required(old_part), Value(&call.required(new_part).text()),
                 limit.given() ? limit.integer() : -1);
}

template <std::string (*Convert)(std::string_view)>
Value change_case(const Call& call) {
  call.heap.spend(call.self.bytes().size());
  return derive(call.heap, Convert(call.only_self().bytes()), call.self);
}

/// Pads the string so that it stands at `Side`, or in the middle.
template <Ends Side>
Value justify(const Call& call) {
  const auto [width, filler] = call.bind("width", "fillchar");
  const int64_t size = length(call.heap, call.self);
  const int64_t padding = std::max(call.required(width).integer(), size) - size;
  const int64_t centred = padding / 2 + (padding & width.integer() & 1);
  const int64_t before = Side == Ends::left ? 0 : Side == Ends::right ? padding : centred;
  const auto fill = [&](int64_t times) {
    return apply(call.heap, Operator::multiply, filler.or_else(call.heap.borrow(" ")), Value(times));
  };
  return concatenate(call.heap, std::array{fill(before), call.self, fill(padding - before)});
}

Value zfill(const Call& call) {
  const std::string_view text = call.self.bytes();
  const size_t sign = text.starts_with('-') || text.starts_with('+') ? 1 : 0;
  const Value padding = apply(call.heap, Operator::subtract, call.only_argument(), Value(length(call.heap, call.self)));
  return concatenate(call.heap, std::array{substring(call.heap, call.self, 0, sign),
                                           apply(call.heap, Operator::multiply, call.heap.borrow("0"), padding),
                                           substring(call.heap, call.self, sign, text.size())});
}

using CodeTest = bool (*)(char32_t);

size_t count_codes(const Call& call, CodeTest test) {
  const std::string_view text = call.only_self().bytes();
  size_t found = 0;
  for (size_t at = 0; at < text.size();) found += test(unicode::next(text, at)) ? 1 : 0;
  return found;
}

template <CodeTest Test, bool MayBeEmpty = false>
Value is_all(const Call& call) {
  return Value((MayBeEmpty || call.self.truthy()) && count_codes(call, Test) == unicode::length(call.self.bytes()));
}

template <CodeTest Some, CodeTest None>
Value is_in_case(const Call& call) {
  return Value(count_codes(call, Some) > 0 && count_codes(call, None) == 0);
}

bool is_alphanumeric(char32_t code) { return unicode::is_letter(code) || unicode::is_numeric(code); }

bool is_ascii(char32_t code) { return code < 0x80; }

Value unsupported(const Call& call) { refuse_unknown("string method", call.name); }

constexpr auto methods = std::to_array<NamedBuiltin>({
    {"split", split_method<Ends::left>},
    {"rsplit", split_method<Ends::right>},
    {"splitlines", splitlines},
    {"partition", partition<Ends::left>},
    {"rpartition", partition<Ends::right>},
    {"strip", strip_method<Ends::both>},
    {"lstrip", strip_method<Ends::left>},
    {"rstrip", strip_method<Ends::right>},
    {"startswith", has_affix<Ends::left>},
    {"endswith", has_affix<Ends::right>},
    {"removeprefix", remove_affix<Ends::left>},
    {"removesuffix", remove_affix<Ends::right>},
    {"find", find<Ends::left, false>},
    {"rfind", find<Ends::right, false>},
    {"index", find<Ends::left, true>},
    {"rindex", find<Ends::right, true>},
    {"count", count},
    {"replace", replace_method},
    {"join", join_method},
    {"format", format_braces},
    {"lower", change_case<unicode::lower>},
    {"upper", change_case<unicode::upper>},
    {"capitalize", change_case<unicode::capitalize>},
    {"title", change_case<unicode::title>},
    {"ljust", justify<Ends::left>},
    {"rjust", justify<Ends::right>},
    {"center", justify<Ends::both>},
    {"zfill", zfill},
    {"isalnum", is_all<is_alphanumeric>},
    {"isalpha", is_all<unicode::is_letter>},
    {"isascii", is_all<is_ascii, true>},
    {"isdecimal", is_all<unicode::is_decimal>},
    {"isdigit", is_all<unicode::is_decimal>},
    {"isnumeric", is_all<unicode::is_numeric>},
    {"isprintable", is_all<unicode::is_printable, true>},
    {"isspace", is_all<unicode::is_space>},
    {"islower", is_in_case<unicode::is_lower, unicode::is_upper>},
    {"isupper", is_in_case<unicode::is_upper, unicode::is_lower>},
    {"casefold", unsupported},
    {"encode", unsupported},
    {"expandtabs", unsupported},
    {"format_map", unsupported},
    {"isidentifier", unsupported},
    {"istitle", unsupported},
    {"maketrans", unsupported},
    {"swapcase", unsupported},
    {"translate", unsupported},
});

}  // namespace

Builtin find_string_method(std::string_view name) { return find_in(methods, name); }

}  // namespace burnish::jinja
