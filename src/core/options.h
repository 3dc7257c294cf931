#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace burnish {

/// One option as the user wrote it, on the command line or in a file.
struct Setting {
  std::string name;
  /// Empty for a bare flag or an empty list.
  std::vector<std::string> values;
  /// YAML's null.
  bool is_null = false;
  /// "job.yaml:12", or empty on the command line.
  std::string place;
};

/// "true", "False", "yes", "0" and the like; none for any other text.
std::optional<bool> as_boolean(const std::string& text);

/// Whether two texts are one word, one truth value or one number, however they are spelled.
bool same_value(const std::string& a, const std::string& b);

/// The declaration of one option: the single source for its flag, its YAML key, its checks and its documentation.
class Option {
 public:
  enum class Kind { boolean, integer, number, text, list, numbers };
  enum class Effect { honoured, none, refused };

  template <class... Names>
  Option& alias(Names... names) {
    (aliases.emplace_back(names), ...);
    return *this;
  }
  Option& at_least(double bound);
  Option& above(double bound);
  Option& at_most(double bound);
  Option& below(double bound);
  /// Restricts a text option to these values.
  Option& one_of(std::vector<std::string> values);
  /// Lets a text or a list be a bare flag, which stands for "true".
  Option& or_bare();
  /// Lets "auto" unset an optional number.
  Option& or_auto();
  /// Keeps each item of a list as it was given, with its spaces and commas.
  Option& verbatim();

  /// "an integer, at least 1", for errors and documentation.
  [[nodiscard]] std::string describe_values() const;

  /// Whether the setting is null, or a word for it.
  [[nodiscard]] bool is_none(const Setting& setting) const;

  struct Bound {
    std::string words;
    std::function<bool(double)> holds;
  };

  std::string name;
  std::string help;
  std::string section;
  std::vector<std::string> aliases;
  Effect effect = Effect::honoured;
  Kind kind = Kind::text;
  std::vector<std::string> choices;
  std::vector<Bound> bounds;
  bool bare_means_true = false;
  bool auto_means_none = false;
  bool splits_items = true;
  /// Whether null is one of its values. For any other option, null leaves the default.
  bool is_optional = false;
  /// The value that the field had when it was declared; empty when it had none.
  std::string default_value;
  /// The default, or the last setting as `spell` has it.
  std::string value;
  /// Whether the user set it.
  bool given = false;
  /// Where they did; see Setting.
  std::string place;
  std::function<void(const Option&, const Setting&)> assign;
  /// One spelling for all the ways to write a setting's value. Only an option that is honoured has this.
  std::function<std::string(const Option&, const Setting&)> spell;
};

namespace option_values {

void read(const Option& option, const Setting& setting, bool& field);
void read(const Option& option, const Setting& setting, int64_t& field);
void read(const Option& option, const Setting& setting, double& field);
void read(const Option& option, const Setting& setting, std::string& field);
void read(const Option& option, const Setting& setting, std::vector<std::string>& field);
void read(const Option& option, const Setting& setting, std::vector<double>& field);

template <class T>
void read(const Option& option, const Setting& setting, std::optional<T>& field) {
  if (option.is_none(setting)) return field.reset();
  read(option, setting, field.emplace());
}

void describe(Option& option, bool value);
void describe(Option& option, int64_t value);
void describe(Option& option, double value);
void describe(Option& option, const std::string& value);
void describe(Option& option, const std::vector<std::string>& value);
void describe(Option& option, const std::vector<double>& value);

template <class T>
void describe(Option& option, const std::optional<T>& value) {
  describe(option, value.value_or(T{}));
  option.is_optional = true;
  if (!value) option.default_value.clear();
}

}  // namespace option_values

/// The options of one command, each bound to the field that receives it. The fields must outlive the table.
class OptionTable {
 public:
  /// Puts the options declared next under this heading.
  void section(std::string title) { section_ = std::move(title); }

  /// Declares an option of type bool, int64_t, double, std::string, a vector of the last two, or an optional.
  /// The field's present value is the default.
  template <class T>
  Option& option(std::string name, T& field, std::string help) {
    Option& declared = add(std::move(name), std::move(help));
    option_values::describe(declared, field);
    declared.assign = [&field](const Option& self, const Setting& setting) {
      option_values::read(self, setting, field);
    };
    declared.value = declared.default_value;
    declared.spell = [](const Option& self, const Setting& setting) {
      T read{};
      option_values::read(self, setting, read);
      Option described;
      option_values::describe(described, read);
      return described.default_value;
    };
    return declared;
  }

  /// Declares an option that names one value of an enumeration. Several names may stand for one value.
  template <class Enum>
  Option& choice(std::string name, Enum& field, std::vector<std::pair<std::string, std::type_identity_t<Enum>>> values,
                 std::string help) {
    Option& declared = add(std::move(name), std::move(help));
    for (const auto& [word, value] : values) {
      declared.choices.push_back(word);
      if (value == field && declared.default_value.empty()) declared.default_value = word;
    }
    declared.value = declared.default_value;
    const auto chosen = [values](const Option& self, const Setting& setting) {
      std::string word;
      option_values::read(self, setting, word);
      return std::ranges::find(values, word, &std::pair<std::string, Enum>::first)->second;
    };
    declared.assign = [&field, chosen](const Option& self, const Setting& setting) { field = chosen(self, setting); };
    declared.spell = [chosen, values = std::move(values)](const Option& self, const Setting& setting) {
      return std::ranges::find(values, chosen(self, setting), &std::pair<std::string, Enum>::second)->first;
    };
    return declared;
  }

  /// Declares a text that only its field gets, so that it stays out of saved options and of messages.
  Option& secret(std::string name, std::string& field, std::string help);

  /// Accepts an option that only steers another tool's machinery. See `given_without_effect`.
  Option& without_effect(std::string name);

  /// Refuses an option that would change the result, unless it is null or has one of the `neutral` values.
  Option& refuse(std::string name, std::vector<std::string> neutral, std::string reason);

  /// Offers an option of another table, which must outlive this one, under a new name.
  Option& forward(std::string name, OptionTable& other, std::string_view other_name);
  /// Has an option that both tables declare set the other's too. Returns whether this table honours it.
  bool share(std::string_view name, OptionTable& other);

  /// Sets one option. Throws InputError for an unknown name or a bad value.
  void apply(const Setting& setting);
  /// Applies the last setting of each option, so that a flag can replace a value in a file that would be refused.
  void apply_all(const std::vector<Setting>& settings);

  /// The option of that name or alias, where '-' counts as '_'; null when there is none.
  [[nodiscard]] const Option* find(std::string_view name) const;
  [[nodiscard]] bool given(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> given_without_effect() const;
  [[nodiscard]] const std::deque<Option>& options() const { return options_; }

 private:
  Option& add(std::string name, std::string help);

  std::deque<Option> options_;
  std::string section_;
};

}  // namespace burnish
