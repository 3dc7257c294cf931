#include "text/reply/python_calls.h"

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish::reply {
namespace {

class CallReader {
 public:
  explicit CallReader(std::string_view text) : rest_(text) {}

  Json calls(bool in_brackets) {
    Json all = Json::array();
    if (in_brackets) {
      expect('[');
      read_items(']', [&] { all.push_back(call()); });
    }
    while (!in_brackets && !trimmed(rest_).empty()) all.push_back(call());
    if (!trimmed(rest_).empty()) fail();
    return all;
  }

 private:
  static constexpr int most_depth = 100;

  [[noreturn]] void fail() const { throw InputError(fmt::format("no call can go on with {}.", in_quotes(rest_))); }

  bool take(char mark) {
    rest_ = trimmed(rest_);
    const bool is_next = rest_.starts_with(mark);
    rest_.remove_prefix(is_next ? 1 : 0);
    return is_next;
  }

  void expect(char mark) {
    if (!take(mark)) fail();
  }

  template <class Read>
  void read_items(char closing, const Read& read) {
    for (bool is_first = true; !take(closing); is_first = false) {
      if (!is_first) expect(',');
      read();
    }
  }

  /// A name, a number or a constant.
  std::string word() {
    rest_ = trimmed(rest_);
    const auto is_within = [](unsigned char byte) {
      return std::isalnum(byte) != 0 || std::string_view("_.+-").find(static_cast<char>(byte)) != npos;
    };
    const std::string found(rest_.begin(), std::ranges::find_if_not(rest_, is_within));
    if (found.empty()) fail();
    rest_.remove_prefix(found.size());
    return found;
  }

  void add_new(Json& object, const std::string& key, char separator, int depth) {
    expect(separator);
    if (object.contains(key)) fail();
    object[key] = value(depth);
  }

  Json call() {
    const std::string name = word();
    Json arguments = Json::object();
    expect('(');
    read_items(')', [&] { add_new(arguments, word(), '=', 0); });
    return {{"name", name}, {"arguments", std::move(arguments)}};
  }

  /// It has JSON's escapes, and one for the single quote.
  std::string text() {
    const char quote = take('\'') ? '\'' : '"';
    if (quote == '"') expect(quote);
    std::string as_json;
    while (!rest_.starts_with(quote)) {
      if (rest_.empty() || rest_[0] == '\n' || rest_[0] == '\r') fail();
      const std::string_view piece = rest_.substr(0, rest_[0] == '\\' ? 2 : 1);
      const bool needs_escape = piece == "\"" || static_cast<unsigned char>(piece[0]) < ' ';
      as_json += piece == "\\'" ? "'" : needs_escape ? fmt::format("\\u{:04x}", int{piece[0]}) : std::string(piece);
      rest_.remove_prefix(piece.size());
    }
    rest_.remove_prefix(1);
    return parse_json('"' + as_json + '"', "a call").get<std::string>();
  }

  Json value(int depth) {
    rest_ = trimmed(rest_);
    if (rest_.starts_with('\'') || rest_.starts_with('"')) return text();
    if (depth > most_depth) fail();
    Json items = take('[') ? Json::array() : take('{') ? Json::object() : Json();
    if (items.is_array()) read_items(']', [&] { items.push_back(value(depth + 1)); });
    if (items.is_object()) read_items('}', [&] { add_new(items, text(), ':', depth + 1); });
    if (!items.is_null()) return items;
    const std::string plain = word();
    return plain == "None" ? Json()
                           : parse_json(plain == "True" || plain == "False" ? lower_case(plain) : plain, "a call");
  }

  std::string_view rest_;
};

}  // namespace

Json read_python_calls(std::string_view text, bool in_brackets) { return CallReader(text).calls(in_brackets); }

}  // namespace burnish::reply
