#include "text/jinja/value.h"

#include <array>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish::jinja {

Value Value::none() {
  Value value;
  value.kind_ = Kind::none;
  return value;
}

Value Value::undefined(Value name) {
  Value value(name.is_string() ? name.text_ : nullptr);
  value.kind_ = Kind::undefined;
  return value;
}

bool Value::truthy() const {
  switch (kind_) {
    case Kind::absent:
    case Kind::undefined:
    case Kind::none:
      return false;
    case Kind::boolean:
    case Kind::integer:
      return integer_ != 0;
    case Kind::real:
      return real_ != 0;
    case Kind::string:
      return !text_->bytes.empty();
    case Kind::sequence:
      return !sequence_->items.empty() || sequence_->form == Form::generator;
    case Kind::dict:
      return !mapping_->entries.empty();
    default:
      return true;
  }
}

bool Value::same_as(Value other) const {
  if (kind_ != other.kind_) return false;
  switch (kind_) {
    case Kind::none:
      return true;
    case Kind::boolean:
    case Kind::integer:
      return integer_ == other.integer_ && flag_ == other.flag_;
    case Kind::string:
      return text_ == other.text_;
    case Kind::sequence:
      return sequence_ == other.sequence_;
    case Kind::dict:
    case Kind::name_space:
      return mapping_ == other.mapping_;
    case Kind::loop:
      return loop_ == other.loop_;
    case Kind::callable:
      return callable_ == other.callable_;
    default:
      return false;
  }
}

Value Value::as_markup(bool markup) const {
  Value value(&text());
  value.flag_ = markup;
  return value;
}

int64_t Value::integer() const {
  if (!is_integral()) fail_type("an integer");
  if (flag_) refuse("arithmetic beyond 64 bits");
  return integer_;
}

double Value::real() const {
  if (!is_number()) fail_type("a number");
  if (is(Kind::real)) return real_;
  return flag_ ? static_cast<double>(wide_integer()) : static_cast<double>(integer_);
}

std::string_view Value::type_name() const {
  constexpr std::array forms{"a list", "a tuple", "a range", "a view of a dict", "a generator"};
  constexpr std::array kinds{"nothing",  "an undefined value", "None",   "a boolean",   "an integer", "a float",
                             "a string", "a sequence",         "a dict", "a namespace", "a loop",     "a function"};
  return is(Kind::sequence) ? forms[static_cast<size_t>(sequence_->form)] : kinds[static_cast<size_t>(kind_)];
}

void Value::require_defined() const {
  if (!is(Kind::undefined)) return;
  fail(text_ == nullptr ? "a value is undefined" : fmt::format("{} is undefined", in_quotes(text_->bytes)));
}

void Value::fail_type(std::string_view expected) const {
  require_defined();
  fail(fmt::format("expected {}, but found {}", expected, type_name()));
}

Value* Mapping::find(std::string_view key) const {
  for (Entry& entry : entries) {
    if (entry.key.is_string() && entry.key.bytes() == key) return &entry.value;
  }
  return nullptr;
}

void fail(std::string_view problem) {
  throw InputError(fmt::format("{}.", problem),
                   "Give the chat the form that the template expects, or pass another with --chat_template_path.");
}

void refuse(std::string_view feature) {
  throw InputError(fmt::format("{} is not supported in chat templates.", feature),
                   "Rewrite the template without it, and pass the result with --chat_template_path.");
}

}  // namespace burnish::jinja
