#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace burnish::jinja {

struct Callable;
struct Mapping;
struct Sequence;
class Loop;

/// In place of the index of a chat message, for what belongs to none.
constexpr int32_t no_message = -1;

/// Says where some bytes of a string came from. Marks follow their bytes through slicing and joining into the output.
struct Mark {
  enum class Kind {
    /// Copied from a message. Empty text leaves an empty mark.
    data,
    /// Written by one pass of a loop. It has a message when that was the loop's item.
    iteration,
    /// Written inside `{% generation %}`.
    generation,
  };

  Kind kind;
  int32_t message;
  size_t begin;
  size_t end;
};

/// A UTF-8 string. It owns nothing.
struct Text {
  std::string_view bytes;
  std::span<const Mark> marks;
  /// Unused bytes at the end of its buffer, shared by the strings in that buffer. See `concatenate`.
  std::span<char>* spare = nullptr;
};

/// A Python value. It is two words, and points into a Heap or into the data being rendered.
class Value {
 public:
  enum class Kind : uint8_t {
    /// An argument that was not passed or a variable that was not set. Templates never see it.
    absent,
    undefined,
    none,
    boolean,
    integer,
    real,
    string,
    sequence,
    dict,
    name_space,
    loop,
    callable,
  };

  Value() = default;
  explicit Value(bool truth) : kind_(Kind::boolean), integer_(truth ? 1 : 0) {}
  explicit Value(int64_t number) : kind_(Kind::integer), integer_(number) {}
  /// Beyond the range of int64_t it can be printed, but not computed with.
  explicit Value(uint64_t number)
      : kind_(Kind::integer), flag_(number > INT64_MAX), integer_(static_cast<int64_t>(number)) {}
  explicit Value(double number) : kind_(Kind::real), real_(number) {}
  explicit Value(const Text* text) : kind_(Kind::string), text_(text) {}
  explicit Value(Sequence* sequence) : kind_(Kind::sequence), sequence_(sequence) {}
  explicit Value(Mapping* mapping, Kind kind = Kind::dict) : kind_(kind), mapping_(mapping) {}
  explicit Value(Loop* loop) : kind_(Kind::loop), loop_(loop) {}
  explicit Value(const Callable* callable) : kind_(Kind::callable), callable_(callable) {}
  explicit Value(const char*) = delete;

  static Value none();
  /// `name` is the string that was looked up in vain, for the error if the result is used.
  static Value undefined(Value name);
  static Value undefined() { return undefined(none()); }

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] bool is(Kind kind) const { return kind_ == kind; }
  [[nodiscard]] bool is_string() const { return is(Kind::string); }
  /// As in Python, booleans count.
  [[nodiscard]] bool is_integral() const { return is(Kind::integer) || is(Kind::boolean); }
  [[nodiscard]] bool is_number() const { return is_integral() || is(Kind::real); }
  [[nodiscard]] bool is_wide_integer() const { return is(Kind::integer) && flag_; }
  /// Whether it went through `safe` or `escape`. Python HTML-escapes whatever is added to such a string.
  [[nodiscard]] bool is_markup() const { return is_string() && flag_; }
  /// Whether an optional argument has a value other than None.
  [[nodiscard]] bool given() const { return !is(Kind::absent) && !is(Kind::none); }
  [[nodiscard]] bool truthy() const;
  /// Python's `is`.
  [[nodiscard]] bool same_as(Value other) const;

  [[nodiscard]] Value or_else(Value fallback) const { return is(Kind::absent) ? fallback : *this; }
  [[nodiscard]] Value as_markup(bool markup = true) const;

  // These throw InputError for a value of another type.
  [[nodiscard]] int64_t integer() const;
  [[nodiscard]] double real() const;
  [[nodiscard]] const Text& text() const {
    if (!is_string()) fail_type("a string");
    return *text_;
  }
  [[nodiscard]] std::string_view bytes() const { return text().bytes; }

  // These need a value of that kind.
  [[nodiscard]] uint64_t wide_integer() const { return static_cast<uint64_t>(integer_); }
  [[nodiscard]] Sequence& sequence() const { return *sequence_; }
  [[nodiscard]] Mapping& mapping() const { return *mapping_; }
  [[nodiscard]] Loop& loop() const { return *loop_; }
  [[nodiscard]] const Callable& callable() const { return *callable_; }

  /// "a string", "None", for errors.
  [[nodiscard]] std::string_view type_name() const;
  /// Throws the InputError for using an undefined value, if it is one.
  void require_defined() const;
  /// Throws the InputError that says that `expected`, such as "a string", was needed in its place.
  [[noreturn]] void fail_type(std::string_view expected) const;

 private:
  Kind kind_ = Kind::absent;
  bool flag_ = false;
  union {
    int64_t integer_ = 0;
    double real_;
    const Text* text_;
    Sequence* sequence_;
    Mapping* mapping_;
    Loop* loop_;
    const Callable* callable_;
  };
};

using Kind = Value::Kind;
using Values = std::span<const Value>;

struct Sequence {
  /// A `view` is a dict's keys, values or items. A `generator`, as `map` and `select` give, is always true, has no
  /// length, and is used up by reading.
  enum class Form { list, tuple, range, view, generator };

  Values items;
  Form form = Form::list;
  /// The message that it is a part of.
  int32_t message = no_message;
  /// Whether it is a pair from `groupby`, whose items are also called `grouper` and `list`.
  bool is_group = false;

  [[nodiscard]] bool has_indices() const { return form != Form::view && form != Form::generator; }
};

using Form = Sequence::Form;

struct Entry {
  Value key;
  Value value;
};

/// A dict or a namespace, in the order of insertion.
struct Mapping {
  std::span<Entry> entries;
  /// The message that it is, or is a part of.
  int32_t message = no_message;
  bool is_whole_message = false;

  /// Null when there is no such key.
  [[nodiscard]] Value* find(std::string_view key) const;
};

/// Throws an InputError with the remedy for a template that cannot render a chat. The evaluator adds the line.
[[noreturn]] void fail(std::string_view problem);

/// Throws an InputError that says that `feature`, such as `the filter "urlize"`, is not supported.
[[noreturn]] void refuse(std::string_view feature);

}  // namespace burnish::jinja
