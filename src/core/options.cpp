#include "core/options.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <iomanip>
#include <ranges>
#include <sstream>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

template <class Number>
std::optional<Number> as_number(std::string text) {
  std::erase(text, '_');
  if (text.starts_with('+')) text.erase(0, 1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size() || !std::isfinite(number)) return std::nullopt;
  return number;
}

[[noreturn]] void reject(const Option& option, const Setting& setting) {
  const std::string written = fmt::format("{}", fmt::join(setting.values, " "));
  const std::string found = setting.values.empty() ? "has no value" : "is " + in_quotes(written);
  std::vector<std::string> longer = option.choices;
  std::erase_if(longer, [&](const std::string& choice) { return !choice.starts_with(written + "-"); });
  const std::optional<std::string> guess =
      longer.empty() ? nearest(written, option.choices) : fmt::to_string(fmt::join(longer, " or "));
  throw InputError(fmt::format("{} {}, but must be {}.", setting.name, found, option.describe_values()),
                   guess ? fmt::format("Did you mean {}?", *guess) : "");
}

const std::string& only_value(const Option& option, const Setting& setting) {
  if (setting.values.size() != 1) reject(option, setting);
  return setting.values[0];
}

void check_bounds(const Option& option, const Setting& setting, double number) {
  for (const Option::Bound& bound : option.bounds) {
    if (!bound.holds(number)) reject(option, setting);
  }
}

/// The first comma or space outside brackets, so that a regular expression stays whole.
size_t end_of_item(std::string_view items) {
  int depth = 0;
  for (size_t at = 0; at < items.size(); ++at) {
    const char letter = items[at];
    if (depth <= 0 && (letter == ',' || letter == ' ')) return at;
    if (letter == '(' || letter == '[' || letter == '{') ++depth;
    if (letter == ')' || letter == ']' || letter == '}') --depth;
  }
  return items.size();
}

std::string_view trim(std::string_view text, std::string_view letters) {
  text.remove_prefix(std::min(text.find_first_not_of(letters), text.size()));
  return text.substr(0, text.find_last_not_of(letters) + 1);
}

/// Quotes the items of a verbatim list whose ends a space would not show. std::quoted reads them back.
std::string spell_verbatim(const std::vector<std::string>& items) {
  std::ostringstream text;
  for (const std::string& item : items) {
    if (&item != &items.front()) text << ' ';
    if (item.empty() || item.starts_with('"') || item.find_first_of(" \t\n\v\f\r") != std::string::npos) {
      text << std::quoted(item);
    } else {
      text << item;
    }
  }
  return text.str();
}

}  // namespace

std::optional<bool> as_boolean(const std::string& text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  return std::nullopt;
}

bool same_value(const std::string& a, const std::string& b) {
  return lower_case(a) == lower_case(b) || (as_boolean(a) && as_boolean(a) == as_boolean(b)) ||
         (as_number<double>(a) && as_number<double>(a) == as_number<double>(b));
}

namespace option_values {

void read(const Option& option, const Setting& setting, bool& field) {
  if (setting.values.empty()) {
    field = true;
    return;
  }
  const auto value = as_boolean(only_value(option, setting));
  if (!value) reject(option, setting);
  field = *value;
}

void read(const Option& option, const Setting& setting, int64_t& field) {
  auto value = as_number<int64_t>(only_value(option, setting));
  // Spreadsheets and YAML writers turn 1000 into 1e3 or 1000.0.
  if (const auto real = as_number<double>(setting.values[0]); !value && real) {
    if (*real == std::trunc(*real) && std::abs(*real) < 0x1p53) value = static_cast<int64_t>(*real);
  }
  if (!value) reject(option, setting);
  check_bounds(option, setting, static_cast<double>(*value));
  field = *value;
}

void read(const Option& option, const Setting& setting, double& field) {
  const auto value = as_number<double>(only_value(option, setting));
  if (!value) reject(option, setting);
  check_bounds(option, setting, *value);
  field = *value;
}

void read(const Option& option, const Setting& setting, std::string& field) {
  const bool is_bare = option.bare_means_true && setting.values.empty();
  const std::string value = is_bare ? "true" : only_value(option, setting);
  if (option.choices.empty()) {
    field = value;
    return;
  }
  const auto choice = std::ranges::find_if(option.choices, [&](const auto& word) { return same_value(word, value); });
  if (choice == option.choices.end()) reject(option, setting);
  field = *choice;
}

void read(const Option& option, const Setting& setting, std::vector<std::string>& field) {
  field = option.splits_items ? std::vector<std::string>() : setting.values;
  if (!option.splits_items) return;
  if (option.bare_means_true && setting.values.empty()) field = {"true"};
  const std::string joined = fmt::to_string(fmt::join(setting.values, " "));
  std::string_view items = joined;
  // A list pasted from Python has brackets and quotes.
  if (items.starts_with('[') && items.find(']') == items.size() - 1) items = items.substr(1, items.size() - 2);
  while (!items.empty()) {
    const size_t end = end_of_item(items);
    if (const auto item = trim(items.substr(0, end), "\t\"'"); !item.empty()) field.emplace_back(item);
    items.remove_prefix(std::min(end + 1, items.size()));
  }
}

void read(const Option& option, const Setting& setting, std::vector<double>& field) {
  std::vector<std::string> items;
  read(option, setting, items);
  field.resize(items.size());
  for (size_t i = 0; i < items.size(); ++i)
    read(option, {.name = setting.name, .values = {items[i]}, .place = setting.place}, field[i]);
}

void describe(Option& option, const std::vector<double>& value) {
  option.kind = Option::Kind::numbers;
  option.default_value = fmt::to_string(fmt::join(value, " "));
}

void describe(Option& option, bool value) {
  option.kind = Option::Kind::boolean;
  option.default_value = fmt::to_string(value);
}

void describe(Option& option, int64_t value) {
  option.kind = Option::Kind::integer;
  option.default_value = fmt::to_string(value);
}

void describe(Option& option, double value) {
  option.kind = Option::Kind::number;
  option.default_value = fmt::to_string(value);
}

void describe(Option& option, const std::string& value) { option.default_value = value; }

void describe(Option& option, const std::vector<std::string>& value) {
  option.kind = Option::Kind::list;
  option.default_value = fmt::format("{}", fmt::join(value, " "));
}

}  // namespace option_values

bool Option::is_none(const Setting& setting) const {
  if (setting.is_null) return true;
  if (setting.values.size() != 1) return false;
  // Text may well be the word "none", so only Python's spelling counts there.
  if (kind == Kind::text) return setting.values[0] == "None";
  const std::string word = lower_case(setting.values[0]);
  return word == "none" || word == "null" || (auto_means_none && word == "auto");
}

Option& Option::or_auto() {
  auto_means_none = true;
  default_value = "auto";
  return *this;
}

Option& Option::at_least(double bound) {
  bounds.push_back({fmt::format("at least {}", bound), [bound](double value) { return value >= bound; }});
  return *this;
}

Option& Option::above(double bound) {
  bounds.push_back({fmt::format("above {}", bound), [bound](double value) { return value > bound; }});
  return *this;
}

Option& Option::at_most(double bound) {
  bounds.push_back({fmt::format("at most {}", bound), [bound](double value) { return value <= bound; }});
  return *this;
}

Option& Option::below(double bound) {
  bounds.push_back({fmt::format("below {}", bound), [bound](double value) { return value < bound; }});
  return *this;
}

Option& Option::one_of(std::vector<std::string> values) {
  choices = std::move(values);
  return *this;
}

Option& Option::or_bare() {
  bare_means_true = true;
  return *this;
}

Option& Option::verbatim() {
  splits_items = false;
  spell = [](const Option&, const Setting& setting) { return spell_verbatim(setting.values); };
  return *this;
}

std::string Option::describe_values() const {
  if (!choices.empty()) return fmt::format("{}{}", choices.size() > 1 ? "one of " : "", fmt::join(choices, ", "));
  std::string words = kind == Kind::boolean   ? "true or false"
                      : kind == Kind::integer ? "an integer"
                      : kind == Kind::number  ? "a number"
                      : kind == Kind::list    ? "a list"
                      : kind == Kind::numbers ? "a list of numbers"
                                              : "text";
  for (const Bound& bound : bounds) words += (&bound == &bounds.front() ? ", " : " and ") + bound.words;
  return auto_means_none ? words + ", or auto" : words;
}

Option& OptionTable::add(std::string name, std::string help) {
  require(find(name) == nullptr, "option " + name + " is declared once");
  return options_.emplace_back(Option{.name = std::move(name), .help = std::move(help), .section = section_});
}

Option& OptionTable::secret(std::string name, std::string& field, std::string help) {
  Option& declared = option(std::move(name), field, std::move(help));
  declared.assign = [&field](const Option& self, const Setting& setting) {
    if (setting.values.size() != 1) throw InputError(self.name + " takes one token.", "Give one, or leave it out.");
    field = setting.values[0];
  };
  declared.spell = [](const Option&, const Setting&) { return ""; };
  return declared;
}

Option& OptionTable::without_effect(std::string name) {
  Option& declared = add(std::move(name), "");
  declared.effect = Option::Effect::none;
  declared.assign = [](const Option&, const Setting&) {};
  return declared;
}

Option& OptionTable::refuse(std::string name, std::vector<std::string> neutral, std::string reason) {
  Option& declared = add(std::move(name), std::move(reason));
  declared.effect = Option::Effect::refused;
  declared.choices = std::move(neutral);
  declared.assign = [](const Option& self, const Setting& setting) {
    const std::string value = setting.values.empty() ? "true" : fmt::format("{}", fmt::join(setting.values, " "));
    if (std::ranges::any_of(self.choices, [&](const auto& word) { return same_value(word, value); })) return;
    throw InputError(fmt::format("{} is {}, which Burnish does not support.", setting.name, in_quotes(value)),
                     self.help);
  };
  return declared;
}

Option& OptionTable::forward(std::string name, OptionTable& other, std::string_view other_name) {
  auto& target = const_cast<Option&>(*other.find(other_name));
  Option& declared = add(name, "") = target;
  declared.name = std::move(name);
  declared.section = section_;
  declared.aliases.clear();
  declared.assign = [&target](const Option& self, const Setting& setting) {
    target.assign(self, setting);
    target.given = true;
  };
  return declared;
}

bool OptionTable::share(std::string_view name, OptionTable& other) {
  auto* own = const_cast<Option*>(find(name));
  if (own == nullptr || own->effect != Option::Effect::honoured) return false;
  own->assign = [first = own->assign, second = other.find(name)->assign](const Option& self, const Setting& setting) {
    first(self, setting);
    second(self, setting);
  };
  return true;
}

const Option* OptionTable::find(std::string_view name) const {
  std::string wanted(name);
  std::ranges::replace(wanted, '-', '_');
  const auto found = std::ranges::find_if(options_, [&](const Option& option) {
    return option.name == wanted || std::ranges::count(option.aliases, wanted) > 0;
  });
  return found == options_.end() ? nullptr : &*found;
}

void OptionTable::apply(const Setting& setting) {
  try {
    auto* option = const_cast<Option*>(find(setting.name));
    if (option == nullptr) {
      std::vector<std::string> names;
      for (const Option& known : options_) {
        names.push_back(known.name);
        names.insert(names.end(), known.aliases.begin(), known.aliases.end());
      }
      const auto guess = nearest(setting.name, names);
      throw InputError(fmt::format("unknown option {}.", in_quotes(setting.name)),
                       guess ? fmt::format("Did you mean {}?", *guess) : "Run the command with --help for a list.");
    }
    if (option->is_none(setting) && !option->is_optional) return;
    option->assign(*option, setting);
    if (option->spell) option->value = option->spell(*option, setting);
    // Only this tells a text that is null from an empty one.
    option->given = option->kind != Option::Kind::text || !option->is_none(setting);
    option->place = setting.place;
  } catch (const InputError& error) {
    if (setting.place.empty()) throw;
    throw error.at(setting.place);
  }
}

void OptionTable::apply_all(const std::vector<Setting>& settings) {
  for (auto setting = settings.begin(); setting != settings.end(); ++setting) {
    const Option* option = find(setting->name);
    const auto sets_it_too = [&](const Setting& later) { return find(later.name) == option; };
    if (option == nullptr || std::none_of(setting + 1, settings.end(), sets_it_too)) apply(*setting);
  }
}

bool OptionTable::given(std::string_view name) const {
  const Option* option = find(name);
  require(option != nullptr, "only declared options are asked about");
  return option->given;
}

std::vector<std::string> OptionTable::given_without_effect() const {
  std::vector<std::string> names;
  for (const Option& option : options_) {
    if (option.given && option.effect == Option::Effect::none) names.push_back(option.name);
  }
  return names;
}

}  // namespace burnish
