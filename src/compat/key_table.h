#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "core/options.h"

namespace burnish::compat {

class Translator;
struct Key;

using Words = std::vector<std::string>;

/// All the keys of one kind of file of another tool. The rows are translated in order.
using KeyTable = std::vector<Key>;

/// Sets options on account of a key. The key has the checked value, and where it was given.
using Conversion = std::function<void(Translator&, const Option& key)>;

/// A row of such a table, made by one of the functions below. Where they take `names`, spaces separate several keys
/// that are treated alike.
struct Key {
  enum class Kind { heading, rule, value, no_effect, refused, section };

  /// Translates the row only if another key has one of these values. Otherwise it has no effect.
  Key& when(std::string key, Words values);
  /// Translates the row even if the key is not given, because the other tool's default is not Burnish's.
  Key& even_if_unset();
  /// Refuses a job whose own option says otherwise, as transformers does.
  Key& binding();

  // These are those of Option.
  Key& alias(const char* other) { return after(limits.alias(other)); }
  Key& one_of(Words values) { return after(limits.one_of(std::move(values))); }
  Key& at_least(double bound) { return after(limits.at_least(bound)); }
  Key& at_most(double bound) { return after(limits.at_most(bound)); }
  Key& or_bare() { return after(limits.or_bare()); }
  Key& verbatim() { return after(limits.verbatim()); }

  /// Adds the row to an option table under one of its names.
  void declare(const std::string& name, OptionTable& table) const;

  Kind kind = Kind::value;
  Words names;
  /// For a refused key, the remedy.
  std::string help;
  std::function<Option&(OptionTable&, const std::string& name, const std::string& help)> add;
  /// Holds the aliases and the allowed values.
  Option limits;
  Conversion conversion;
  KeyTable inner;
  /// What may stand in front of each name.
  std::string prefix;
  std::string condition_key;
  Words condition_values;
  bool has_own_default = false;
  bool is_binding = false;

 private:
  Key& after(const Option& /*limited*/) { return *this; }
};

Words split_words(std::string_view text);

/// A key with a conversion of its own. It has the type of `usual`, which is its default.
template <class T>
Key convert(std::string_view names, T usual, const Conversion& conversion, const std::string& help = "") {
  using Number = std::conditional_t<std::is_same_v<T, int>, int64_t, T>;
  using Value = std::conditional_t<std::is_same_v<T, const char*>, std::string, Number>;
  const auto add = [value = Value(std::move(usual))](OptionTable& table, const std::string& name,
                                                     const std::string& text) -> Option& {
    Value field = value;
    Option& option = table.option(name, field, text);
    // The option keeps the checked value as text, so no field needs to outlive this call.
    option.assign = [](const Option&, const Setting&) {};
    return option;
  };
  return {.names = split_words(names), .help = help, .add = add, .conversion = conversion};
}

/// A key that other rows' conversions read. If none does, it is listed as having no effect.
template <class T>
Key input(std::string_view names, T usual, const std::string& help = "") {
  return convert(names, std::move(usual), nullptr, help);
}

/// Gives an option the key's value.
Conversion same_as(std::string option);

/// Sets an option to `value` if the key is true.
Conversion if_true(std::string option, std::string value = "true");

/// A key that is an option under another name.
template <class T = const char*>
Key rename(std::string_view names, const std::string& option, T usual = "") {
  return convert(names, std::move(usual), same_as(option), "Sets " + option + ".");
}

/// Keys that are options of the same name, where the table must say when they count.
Key same(std::string_view names);

/// Like `rename`, where each of the key's values stands for one of the option's.
Key rename_values(std::string_view names, const std::string& option,
                  std::vector<std::pair<std::string, std::string>> values);

/// Keys that only steer the other tool's machinery, and all keys nested in them. A run lists those that it was given.
Key no_effect(std::string_view names);

/// Keys that would change the result, and all keys nested in them. Any value but null or a `neutral` one is an error.
Key refused(std::string_view names, Words neutral, std::string remedy);

/// A key that holds more keys.
Key section(std::string_view names, KeyTable inner);

/// A step that belongs to no one key.
Key rule(std::function<void(Translator&)> step);

/// An option that has no key, and whose default is not what the other tool does.
Key implied(std::string option, std::string value);

/// Puts the keys that follow under this heading in the help and the manual.
Key heading(std::string title);

/// Lets each of the keys also be written with `prefix` in front.
KeyTable or_prefixed(const std::string& prefix, KeyTable keys);

KeyTable operator+(KeyTable first, const KeyTable& second);

/// Makes the keys options of a command, so that its arguments, its help and the manual know them.
void declare(const KeyTable& keys, OptionTable& table);

}  // namespace burnish::compat
