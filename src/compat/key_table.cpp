#include "compat/key_table.h"

#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compat/translator.h"
#include "io/formats/json.h"

namespace burnish::compat {

Key& Key::when(std::string key, Words values) {
  if (kind == Kind::value) help += fmt::format(" Only when {} is {}.", key, fmt::join(values, " or "));
  condition_key = std::move(key);
  condition_values = std::move(values);
  return *this;
}

Key& Key::even_if_unset() {
  has_own_default = true;
  return *this;
}

Key& Key::binding() {
  is_binding = true;
  return *this;
}

void Key::declare(const std::string& name, OptionTable& table) const {
  Option& option = kind == Kind::value     ? add(table, name, help)
                   : kind == Kind::refused ? table.refuse(name, {}, help)
                                           : table.without_effect(name);
  option.aliases = limits.aliases;
  option.choices = limits.choices;
  option.bounds = limits.bounds;
  option.bare_means_true = limits.bare_means_true;
  if (limits.splits_items) return;
  // Conversions see only the spelling, from which `items_of` must get each item back whole.
  option.verbatim().spell = [](const Option&, const Setting& setting) { return to_line(setting.values); };
}

Words split_words(std::string_view text) {
  Words words;
  for (const auto word : std::views::split(text, ' ')) words.emplace_back(word.begin(), word.end());
  return words;
}

Conversion same_as(std::string option) {
  return [option = std::move(option)](Translator& to, const Option& key) { to.set(key, option, key.value); };
}

Conversion if_true(std::string option, std::string value) {
  return [option = std::move(option), value = std::move(value)](Translator& to, const Option& key) {
    if (key.value == "true") to.set(key, option, value);
  };
}

Key same(std::string_view names) {
  const auto pass_on = [](Translator& to, const Option& key) { to.set(key, key.name, key.value); };
  return convert(names, "", pass_on, "The option of that name.");
}

Key rename_values(std::string_view names, const std::string& option,
                  std::vector<std::pair<std::string, std::string>> values) {
  Words choices;
  for (const auto& [theirs, ours] : values) choices.push_back(theirs);
  Key row = rename(names, option).one_of(choices);
  row.conversion = [option, values = std::move(values)](Translator& to, const Option& key) {
    for (const auto& [theirs, ours] : values) {
      if (theirs == key.value) to.set(key, option, ours);
    }
  };
  return row;
}

Key no_effect(std::string_view names) { return {.kind = Key::Kind::no_effect, .names = split_words(names)}; }

Key refused(std::string_view names, Words neutral, std::string remedy) {
  return Key{.kind = Key::Kind::refused, .names = split_words(names), .help = std::move(remedy)}.one_of(
      std::move(neutral));
}

Key section(std::string_view names, KeyTable inner) {
  return {.kind = Key::Kind::section, .names = split_words(names), .inner = std::move(inner)};
}

Key rule(std::function<void(Translator&)> step) {
  return {.kind = Key::Kind::rule, .conversion = [step = std::move(step)](Translator& to, const Option&) { step(to); }};
}

Key implied(std::string option, std::string value) {
  return rule([option = std::move(option), value = std::move(value)](Translator& to) { to.imply(option, value); });
}

Key heading(std::string title) { return {.kind = Key::Kind::heading, .help = std::move(title)}; }

KeyTable or_prefixed(const std::string& prefix, KeyTable keys) {
  for (Key& row : keys) row.prefix = prefix;
  return keys;
}

KeyTable operator+(KeyTable first, const KeyTable& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void declare(const KeyTable& keys, OptionTable& table) {
  for (const Key& row : keys) {
    if (row.kind == Key::Kind::heading) table.section(row.help);
    for (const std::string& name : row.names) row.declare(name, table);
  }
}

}  // namespace burnish::compat
