#include "compat/launchers/keys.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

bool is_left_open(const Setting& key) { return key.is_null || key.values == std::vector<std::string>{"auto"}; }

/// A key is checked as an option would be, so that the errors read alike.
template <class T, class Restrict>
T read_as(const Setting& key, Restrict restrict) {
  T value{};
  OptionTable table;
  restrict(table.option(key.name, value, ""));
  table.apply(key);
  return value;
}

}  // namespace

void Translation::set(const Setting& key, std::string option, std::string value, bool is_binding) {
  entries.push_back({{.name = std::move(option), .values = {std::move(value)}, .place = key.place}, is_binding});
}

std::string_view Keys::bare(const Setting& key) const {
  return std::string_view(key.name).substr(key.name.starts_with(prefix_) ? prefix_.size() : 0);
}

std::optional<Setting> Keys::take(std::string_view name) {
  known_.emplace_back(name);
  const auto found = std::ranges::find_if(left_, [&](const Setting& key) { return bare(key) == name; });
  if (found == left_.end()) return std::nullopt;
  Setting key = std::move(*found);
  left_.erase(found);
  return is_left_open(key) ? std::nullopt : std::optional(key);
}

std::vector<Setting> Keys::take_with_inner(std::string_view name) {
  known_.emplace_back(name);
  const std::string prefix = fmt::format("{}.", name);
  const auto is_other = [&](const Setting& key) { return bare(key) != name && !bare(key).starts_with(prefix); };
  const auto taken = std::ranges::stable_partition(left_, is_other);
  std::vector<Setting> keys(taken.begin(), taken.end());
  left_.erase(taken.begin(), taken.end());
  return keys;
}

Keys Keys::take_section(std::string_view name) {
  if (const auto key = take(name)) {
    throw InputError(fmt::format("{}: {} is a value, but must hold keys.", key->place, name),
                     "Indent its keys below it.");
  }
  std::vector<Setting> inner = take_with_inner(name);
  for (Setting& key : inner) key.name = std::string(bare(key).substr(std::min(name.size() + 1, bare(key).size())));
  return {std::move(inner), translation_};
}

void Keys::pass(std::string_view name, std::string option, bool is_binding) {
  if (const auto key = take(name)) translation_.set(*key, std::move(option), text_of(*key), is_binding);
}

void Keys::without_effect(Names names) {
  for (const std::string_view name : names) {
    for (const Setting& key : take_with_inner(name)) {
      const size_t length = key.name.size() - bare(key).size() + name.size();
      if (!key.is_null) translation_.without_effect.push_back(key.name.substr(0, length));
    }
  }
}

void Keys::refuse(Names names, const std::vector<std::string>& neutral, const std::string& remedy) {
  for (const std::string_view name : names) {
    for (Setting& key : take_with_inner(name)) {
      if (is_left_open(key)) continue;
      std::ranges::replace(key.name, '-', '_');
      OptionTable table;
      table.refuse(key.name, neutral, remedy);
      table.apply(key);
    }
  }
}

void Keys::finish() const {
  for (const Setting& key : left_) {
    const auto holds_known = [&](const std::string& name) { return name.starts_with(key.name + "."); };
    if (key.is_null && std::ranges::any_of(known_, holds_known)) continue;
    const std::string_view name = bare(key);
    if (std::ranges::count(known_, name) > 0) {
      throw InputError(fmt::format("{}: {} is set again.", key.place, in_quotes(key.name)), "Remove one of the two.");
    }
    auto guess = nearest(name, known_);
    if (!guess) guess = nearest(name.substr(0, name.find('.')), known_);
    if (guess && name != key.name) guess = prefix_ + *guess;
    throw InputError(fmt::format("{}: unknown key {}.", key.place, in_quotes(key.name)),
                     guess ? fmt::format("Did you mean {}?", *guess) : "Check its indentation, or remove it.");
  }
}

bool boolean_of(const Setting& key) {
  return read_as<bool>(key, [](Option&) {});
}

int64_t count_of(const Setting& key) {
  return read_as<int64_t>(key, [](Option& option) { option.at_least(1); });
}

std::string text_of(const Setting& key) {
  return read_as<std::string>(key, [](Option&) {});
}

std::string choice_of(const Setting& key, std::vector<std::string> choices) {
  return read_as<std::string>(key, [&](Option& option) { option.one_of(std::move(choices)); });
}

}  // namespace burnish
