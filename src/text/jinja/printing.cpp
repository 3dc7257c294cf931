#include "text/jinja/printing.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include <fmt/format.h>

#include "text/jinja/operators.h"
#include "text/jinja/unicode.h"

namespace burnish::jinja {
namespace {

std::string number_repr(Value number) {
  if (number.is_wide_integer()) return fmt::to_string(number.wide_integer());
  if (number.is_integral()) return fmt::to_string(number.integer());
  if (std::isnan(number.real())) return "nan";
  // fmt chooses the shortest digits and switches to an exponent where Python does.
  const std::string digits = fmt::to_string(number.real());
  return digits.find_first_of(".ei") == std::string::npos ? digits + ".0" : digits;
}

/// Writes a value and all that it holds. What came from a message is marked as one piece, quotes and brackets included.
class Printer {
 public:
  Printer(Heap& heap, Output& output) : heap_(heap), output_(output) {}
  virtual ~Printer() = default;

  void print(Value value) {
    const Heap::Nesting nesting(heap_);
    const size_t begin = output_.text.size();
    const size_t earlier_marks = output_.marks.size();
    write(value);
    if (value.is_string()) output_.mark_like(value.text(), begin);
    const int32_t message = value.is(Kind::dict)       ? value.mapping().message
                            : value.is(Kind::sequence) ? value.sequence().message
                                                       : no_message;
    if (message == no_message) return;
    output_.marks.resize(earlier_marks);
    output_.mark(Mark::Kind::data, message, begin);
  }

 protected:
  virtual void write(Value value) = 0;

  /// Writes `text` in quotes. `escape_of` gives the replacement of a code point, or nothing to keep it.
  template <class Escape>
  void write_quoted(std::string_view text, std::string_view quote, Escape escape_of) {
    heap_.spend(text.size() / 4);
    output_.write(quote);
    size_t kept = 0;
    for (size_t at = 0; at < text.size();) {
      const size_t begin = at;
      if (text[at] >= ' ' && text[at] <= '~' && text[at] != '\\' && text[at] != quote[0]) {
        ++at;
      } else if (const std::string escaped = escape_of(unicode::next(text, at)); !escaped.empty()) {
        output_.write(text.substr(kept, begin - kept));
        output_.write(escaped);
        kept = at;
      }
    }
    output_.write(text.substr(kept));
    output_.write(quote);
  }

  /// The escape such as `\n` of one of `letters`, or nothing.
  static std::string short_escape(char32_t code, std::string_view letters, std::string_view names) {
    const size_t at = code < 0x80 ? letters.find(static_cast<char>(code)) : std::string_view::npos;
    return at == std::string_view::npos ? std::string() : std::string{'\\', names[at]};
  }

  Heap& heap() { return heap_; }
  void put(std::string_view text) { output_.write(text); }

 private:
  Heap& heap_;
  Output& output_;
};

class ReprPrinter final : public Printer {
 public:
  using Printer::Printer;

 private:
  void write(Value value) override {
    switch (value.kind()) {
      case Kind::undefined:
        return put("Undefined");
      case Kind::none:
        return put("None");
      case Kind::boolean:
        return put(value.truthy() ? "True" : "False");
      case Kind::integer:
      case Kind::real:
        return put(number_repr(value));
      case Kind::string:
        put(value.is_markup() ? "Markup(" : "");
        write_string(value.bytes());
        return put(value.is_markup() ? ")" : "");
      case Kind::dict:
        return write_entries(value.mapping());
      case Kind::name_space:
        put("<Namespace ");
        write_entries(value.mapping());
        return put(">");
      case Kind::sequence:
        if (value.sequence().form == Form::list) return write_items("[", value.sequence().items, "]");
        if (value.sequence().form == Form::tuple) {
          return write_items("(", value.sequence().items, value.sequence().items.size() == 1 ? ",)" : ")");
        }
        [[fallthrough]];
      default:
        // Python writes the object's type, most often with its address, which no template means to show a model.
        refuse(fmt::format("printing {}", value.type_name()));
    }
  }

  void write_string(std::string_view text) {
    const bool double_quotes = text.find('\'') != std::string_view::npos && text.find('"') == std::string_view::npos;
    write_quoted(text, double_quotes ? "\"" : "'", [](char32_t code) {
      std::string escaped = short_escape(code, "\\'\n\r\t", "\\'nrt");
      if (!escaped.empty() || unicode::is_printable(code)) return escaped;
      const auto number = static_cast<uint32_t>(code);
      if (code < 0x100) return fmt::format("\\x{:02x}", number);
      return code < 0x10000 ? fmt::format("\\u{:04x}", number) : fmt::format("\\U{:08x}", number);
    });
  }

  void write_items(std::string_view open, Values items, std::string_view close) {
    put(open);
    for (const Value& item : items) {
      if (&item != &items.front()) put(", ");
      print(item);
    }
    put(close);
  }

  void write_entries(const Mapping& mapping) {
    put("{");
    for (const Entry& entry : mapping.entries) {
      if (&entry != &mapping.entries.front()) put(", ");
      print(entry.key);
      put(": ");
      print(entry.value);
    }
    put("}");
  }
};

class JsonPrinter final : public Printer {
 public:
  JsonPrinter(Heap& heap, Output& output, const JsonStyle& style) : Printer(heap, output), style_(style) {}

 private:
  void write(Value value) override {
    if (value.is_string()) return write_string(value.bytes());
    if (value.is(Kind::dict)) return write_object(value.mapping().entries);
    if (value.is(Kind::sequence) && (value.sequence().form == Form::list || value.sequence().form == Form::tuple)) {
      return write_block("[", value.sequence().items, "]", [&](Value item) { print(item); });
    }
    put(scalar(value));
  }

  static std::string scalar(Value value) {
    if (value.is(Kind::none)) return "null";
    if (value.is(Kind::boolean)) return value.truthy() ? "true" : "false";
    if (!value.is_number()) value.fail_type("a value that JSON can hold");
    if (std::isnan(value.real())) return "NaN";
    if (std::isinf(value.real())) return value.real() < 0 ? "-Infinity" : "Infinity";
    return number_repr(value);
  }

  void write_string(std::string_view text) {
    write_quoted(text, "\"", [&](char32_t code) {
      std::string escaped = short_escape(code, "\\\"\n\r\t\b\f", "\\\"nrtbf");
      if (!escaped.empty() || (code >= ' ' && !style_.ensure_ascii)) return escaped;
      const auto number = static_cast<uint32_t>(code);
      if (code < 0x10000) return fmt::format("\\u{:04x}", number);
      return fmt::format("\\u{:04x}\\u{:04x}", 0xd800 + ((number - 0x10000) >> 10), 0xdc00 + (number & 0x3ff));
    });
  }

  void write_object(std::span<const Entry> entries) {
    std::vector<Entry> sorted;
    if (style_.sort_keys) {
      sorted.assign(entries.begin(), entries.end());
      std::ranges::stable_sort(
          sorted, [&](Value a, Value b) { return std::is_lt(compare(heap(), a, b)); }, &Entry::key);
      entries = sorted;
    }
    write_block("{", entries, "}", [&](const Entry& entry) {
      entry.key.is_string() ? print(entry.key) : write_string(scalar(entry.key));
      put(style_.key_separator);
      print(entry.value);
    });
  }

  template <class Item, class WriteItem>
  void write_block(std::string_view open, std::span<const Item> items, std::string_view close, WriteItem write_item) {
    put(open);
    ++level_;
    for (const Item& item : items) {
      if (&item != &items.front()) put(style_.item_separator);
      start_line();
      write_item(item);
    }
    --level_;
    if (!items.empty()) start_line();
    put(close);
  }

  void start_line() {
    if (!style_.indent) return;
    heap().spend(static_cast<size_t>(level_));
    put("\n");
    for (int level = 0; level < level_; ++level) put(*style_.indent);
  }

  const JsonStyle& style_;
  int level_ = 0;
};

}  // namespace

void write_str(Heap& heap, Output& output, Value value) {
  if (value.is_string()) return output.write(value.text());
  if (!value.is(Kind::undefined)) ReprPrinter(heap, output).print(value);
}

Value to_str(Heap& heap, Value value) {
  if (value.is_string()) return value;
  return value.is(Kind::undefined) ? heap.borrow("") : to_repr(heap, value);
}

Value to_repr(Heap& heap, Value value) {
  Output output;
  ReprPrinter(heap, output).print(value);
  return output.finish(heap);
}

Value to_json_text(Heap& heap, Value value, const JsonStyle& style) {
  Output output;
  JsonPrinter(heap, output, style).print(value);
  return output.finish(heap);
}

}  // namespace burnish::jinja
