#include "compat/translator.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"
#include "io/formats/json.h"

namespace burnish::compat {
namespace {

/// The row that a config's key belongs to.
struct Match {
  const Key* row = nullptr;
  std::string name;
  /// The name as the config writes it, without the keys nested in it.
  std::string written;
};

/// A row for the key itself beats one for a key that holds it.
Match match(const KeyTable& keys, const std::string& key) {
  Match holder;
  for (const Key& row : keys) {
    for (const std::string& name : row.names) {
      for (const std::string& written : {name, row.prefix + name}) {
        if (key == written) return {&row, name, written};
        if (row.kind != Key::Kind::value && key.starts_with(written + ".")) holder = {&row, name, written};
      }
    }
  }
  return holder;
}

/// An empty mapping where known keys could stand is no fault.
void refuse_unknown(const KeyTable& keys, const Setting& key) {
  Words known;
  for (const Key& row : keys) {
    for (const std::string& name : row.names) {
      if (key.is_null && name.starts_with(key.name + ".")) return;
      known.push_back(key.name.starts_with(row.prefix) ? row.prefix + name : name);
    }
  }
  auto guess = nearest(key.name, known);
  if (!guess) guess = nearest(key.name.substr(0, key.name.find('.')), known);
  throw InputError(fmt::format("{}: unknown key {}.", key.place, in_quotes(key.name)),
                   guess ? fmt::format("Did you mean {}?", *guess) : "Check its indentation, or remove it.");
}

/// A config's key is checked as an option would be, so that the errors read alike.
Option checked(const Key& row, Setting setting) {
  std::ranges::replace(setting.name, '-', '_');
  OptionTable table;
  row.declare(setting.name, table);
  table.apply(setting);
  return table.options().front();
}

std::string text_of(const Setting& setting) { return fmt::to_string(fmt::join(setting.values, ",")); }

[[noreturn]] void contradict(const Translation::Entry& entry, const Setting& other) {
  const Setting& setting = entry.setting;
  if (entry.precedence == Precedence::equal) {
    throw InputError(fmt::format("{} sets {} to {}, but that is given as {}.", entry.key, setting.name,
                                 in_quotes(text_of(setting)), in_quotes(text_of(other))),
                     "Leave one of them out.");
  }
  throw InputError(
      fmt::format("{}: sets {} to {}, but {} sets it to {}.", setting.place, setting.name, setting.values[0],
                  other.place.empty() ? "the command line" : other.place, other.values[0]),
      "Make the two agree, or write \"auto\" in DeepSpeed's config.");
}

/// Whether an entry replaces a setting of the job itself.
bool replaces(const Translation::Entry& entry, const Setting& other) {
  const auto agrees = [&] { return same_value(text_of(entry.setting), text_of(other)); };
  const bool is_flag = entry.setting.place.empty();
  const bool other_is_flag = other.place.empty();
  if (entry.precedence == Precedence::equal) {
    if (!agrees() && is_flag == other_is_flag) contradict(entry, other);
    return !agrees() && is_flag;
  }
  if (entry.precedence == Precedence::binding && !agrees()) contradict(entry, other);
  return false;
}

/// Of a job's keys, one that is given beats a default. Of the configs' keys, the later one holds.
bool replaces(const Translation::Entry& entry, const Translation::Entry& earlier) {
  if (earlier.precedence == Precedence::equal) return replaces(entry, earlier.setting);
  if (entry.precedence == Precedence::binding && !same_value(entry.setting.values[0], earlier.setting.values[0]))
    contradict(entry, earlier.setting);
  return true;
}

/// Some options come in pairs, and a job that sets one has spoken for the other.
bool is_spoken_for(const std::string& option, const OptionTable& job) {
  if (option == "lr_scheduler_kwargs") return job.given("lr_scheduler_type");
  return (option == "bf16" || option == "fp16") &&
         (job.find("bf16")->value == "true" || job.find("fp16")->value == "true");
}

}  // namespace

std::vector<Setting> Translation::settle(const OptionTable& job) const {
  std::vector<Entry> kept;
  for (const Entry& entry : entries) {
    const std::string& name = entry.setting.name;
    if (entry.precedence == Precedence::job && is_spoken_for(name, job)) continue;
    const auto earlier = std::ranges::find_if(kept, [&](const Entry& other) { return other.setting.name == name; });
    if (earlier != kept.end()) {
      if (!replaces(entry, *earlier)) continue;
      kept.erase(earlier);
    } else if (const Option* own = job.find(name); own != nullptr && own->given) {
      if (!replaces(entry, as_given(*own))) continue;
    }
    kept.push_back(entry);
  }
  std::vector<Setting> settings;
  std::ranges::transform(kept, std::back_inserter(settings), &Entry::setting);
  return settings;
}

Translation Translator::translate(const KeyTable& keys, const OptionTable& given, const OptionTable& job,
                                  Precedence precedence) {
  Translation result;
  Translator translator(job, result, precedence);
  for (const Key& row : keys) {
    for (const std::string& name : row.names) translator.keys_[name] = *given.find(name);
  }
  translator.run(keys);
  return result;
}

void Translator::translate_config(const KeyTable& keys, const std::vector<Setting>& config) {
  Translator translator(job_, result_, Precedence::job);
  for (const Key& row : keys) {
    for (const std::string& name : row.names) translator.keys_[name] = checked(row, {.name = name, .is_null = true});
  }
  for (const Setting& setting : config) translator.take(keys, setting);
  translator.run(keys);
}

void Translator::take(const KeyTable& keys, const Setting& setting) {
  const auto [row, name, written] = match(keys, setting.name);
  if (row == nullptr) return refuse_unknown(keys, setting);
  if (row->kind == Key::Kind::value && !taken_.insert(name).second) {
    throw InputError(fmt::format("{}: {} is set again.", setting.place, in_quotes(setting.name)),
                     "Remove one of the two.");
  }
  if (row->kind == Key::Kind::value || row->kind == Key::Kind::refused) {
    if (!is_left_open(setting)) keys_[name] = checked(*row, setting);
    return;
  }
  if (!setting.is_null) keys_[name] = {.name = written, .given = true, .place = setting.place};
  if (row->kind != Key::Kind::section || (setting.name == written && is_left_open(setting))) return;
  sections_[name].emplace_back(setting).name.erase(0, written.size() + 1);
}

void Translator::run(const KeyTable& keys) {
  for (const Key& row : keys) {
    if (!row.condition_key.empty() && std::ranges::count(row.condition_values, read(row.condition_key).value) == 0)
      continue;
    is_binding_ = row.is_binding;
    if (row.kind == Key::Kind::rule) row.conversion(*this, Option());
    for (const std::string& name : row.names) {
      if (row.kind == Key::Kind::section) {
        if (const Option& key = read(name); std::ranges::count(sections_[name], "", &Setting::name) > 0)
          refuse_key(key, name + " is a value, but must hold keys.", "Indent its keys below it.");
        translate_config(row.inner, sections_[name]);
      } else if (row.conversion && (is_given(name) || row.has_own_default)) {
        row.conversion(*this, read(name));
      }
    }
  }
  for (const Key& row : keys) {
    for (const std::string& name : row.names) {
      if (row.kind != Key::Kind::refused && is_given(name) && !read_.contains(name))
        result_.without_effect.push_back(keys_.at(name).name);
    }
  }
}

const Option& Translator::read(const std::string& name) {
  read_.insert(name);
  return keys_.at(name);
}

void Translator::set(const Option& key, std::string option, Words values) {
  const Precedence precedence = !key.given ? Precedence::job : is_binding_ ? Precedence::binding : precedence_;
  result_.entries.push_back({key.name, {std::move(option), std::move(values), false, key.place}, precedence});
}

void take_keys(std::vector<Setting>& settings, OptionTable& keys) {
  const auto theirs =
      std::ranges::stable_partition(settings, [&](const Setting& own) { return keys.find(own.name) == nullptr; });
  keys.apply_all({theirs.begin(), theirs.end()});
  settings.erase(theirs.begin(), theirs.end());
}

void apply_own_options(const std::vector<Setting>& settings, const OptionTable& keys, OptionTable& job) {
  for (const Setting& setting : settings) {
    if (job.find(setting.name) != nullptr) continue;
    Words known;
    for (const Option& option : keys.options()) known.push_back(option.name);
    for (const Option& option : job.options()) known.push_back(option.name);
    const auto guess = nearest(setting.name, known);
    refuse_key({.place = setting.place}, fmt::format("unknown option {}.", in_quotes(setting.name)),
               guess ? fmt::format("Did you mean {}?", *guess) : "Run `burnish train --help` for a list.");
  }
  job.apply_all(settings);
}

bool is_left_open(const Setting& key) { return key.is_null || key.values == Words{"auto"}; }

Words items_of(const Option& key) {
  if (!key.splits_items) return key.value.empty() ? Words() : Json::parse(key.value).get<Words>();
  Words items;
  option_values::read(key, as_given(key), items);
  return items;
}

Setting as_given(const Option& option) {
  return {.name = option.name, .values = {option.value}, .place = option.place};
}

void refuse_key(const Option& key, const std::string& problem, const std::string& remedy) {
  throw InputError(key.place.empty() ? problem : fmt::format("{}: {}", key.place, problem), remedy);
}

}  // namespace burnish::compat
