#include "compat/settings.h"

#include <algorithm>
#include <map>
#include <regex>
#include <utility>

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include "core/error.h"
#include "core/strings.h"
#include "io/formats/json.h"

namespace burnish {
namespace {

/// Aliases let a small file name a huge or endless value.
constexpr int max_nested_values = 10'000;

/// Configs that Python printed have None for null.
bool is_null(const YAML::Node& node) { return node.IsNull() || (node.Tag() == "?" && node.Scalar() == "None"); }

Json as_json(const YAML::Node& node, int depth, int& values_left) {
  if (--values_left < 0 || depth > max_json_depth) throw InputError("the value is too large.", "Write it out plainly.");
  if (is_null(node)) return nullptr;
  if (node.IsScalar()) {
    if (double number = 0; node.Tag() == "?" && YAML::convert<double>::decode(node, number)) return number;
    return node.Scalar();
  }
  Json json = node.IsMap() ? Json::object() : Json::array();
  for (const auto& entry : node) {
    if (node.IsMap()) {
      json[entry.first.Scalar()] = as_json(entry.second, depth + 1, values_left);
    } else {
      json.push_back(as_json(entry, depth + 1, values_left));
    }
  }
  return json;
}

std::string as_text(const YAML::Node& node) {
  int values_left = max_nested_values;
  return node.IsScalar() ? node.Scalar() : to_line(as_json(node, 0, values_left));
}

Setting setting_of(const YAML::Node& key, const YAML::Node& value, std::string place) {
  Setting setting{.name = key.Scalar(), .is_null = is_null(value), .place = std::move(place)};
  try {
    if (value.IsSequence()) {
      for (const YAML::Node& item : value) setting.values.push_back(as_text(item));
      setting.is_null = setting.values.empty();
    } else if (!setting.is_null) {
      setting.values = {as_text(value)};
    }
  } catch (const InputError& error) {
    throw error.at(setting.place);
  }
  return setting;
}

/// "--no_packing" is "--packing false", as in transformers.
void resolve_negation(Setting& setting, const OptionTable& table) {
  const bool is_negated = setting.name.starts_with("no_") || setting.name.starts_with("no-");
  if (!is_negated || !setting.values.empty() || table.find(setting.name.substr(3)) == nullptr) return;
  setting = {.name = setting.name.substr(3), .values = {"false"}};
}

/// The one mapping in a text; an empty one for an empty text.
YAML::Node parse_mapping(std::string text, const std::string& source) {
  // Old Mac line ends; the parser knows the other two kinds.
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  std::vector<YAML::Node> documents;
  try {
    documents = YAML::LoadAll(text);
  } catch (const YAML::Exception& error) {
    throw InputError(fmt::format("{}:{}: not valid YAML: {}.", source, error.mark.line + 1, error.msg),
                     text.find("\u00a0") != std::string::npos
                         ? "The file has no-break spaces, as text from a web page may. Replace them with plain ones."
                         : "Fix the syntax there. Indent with spaces, and put text with a colon in quotes.");
  }
  std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
  if (documents.empty()) return YAML::Node(YAML::NodeType::Map);
  if (documents.size() > 1 || !documents[0].IsMap()) {
    throw InputError(fmt::format("{}: is not one YAML mapping of options.", source),
                     "Write a line \"name: value\" for each option.");
  }
  return documents[0];
}

/// "job.yaml:12".
std::string line_of(const YAML::Node& key, const std::string& file) {
  return fmt::format("{}:{}", file, key.Mark().line + 1);
}

template <class Place>
void flatten(const YAML::Node& mapping, const std::string& prefix, const Place& place_of,
             std::vector<Setting>& settings) {
  for (const auto& entry : mapping) {
    const YAML::Node& key = entry.first;
    const bool is_mapping = entry.second.IsMap();
    if (std::ranges::count(prefix, '.') > max_json_depth || settings.size() > max_nested_values) {
      throw InputError(fmt::format("{}: the value is too large.", place_of(key)), "Write it out plainly.");
    }
    if (is_mapping && entry.second.size() > 0) {
      flatten(entry.second, prefix + key.Scalar() + ".", place_of, settings);
    } else {
      settings.push_back(setting_of(key, is_mapping ? YAML::Node() : entry.second, place_of(key)));
      settings.back().name.insert(0, prefix);
    }
  }
}

}  // namespace

bool names_file(const Setting& option) { return !option.values.at(0).starts_with('{'); }

std::vector<Setting> read_nested_settings(const Setting& option) {
  const std::string& value = option.values.at(0);
  const bool is_file = names_file(option);
  const std::string source = is_file ? value : option.place.empty() ? "--" + option.name : option.place;
  std::string text = value;
  try {
    if (is_file) text = read_text_file(value);
  } catch (const InputError& error) {
    throw error.at(option.place.empty() ? option.name : option.place);
  }
  if (text.find_first_not_of(" \t\r\n") == std::string::npos) {
    throw InputError(fmt::format("{}: is empty.", source), fmt::format("Fill it in, or remove {}.", option.name));
  }
  std::vector<Setting> settings;
  const auto place_of = [&](const YAML::Node& key) { return is_file ? line_of(key, source) : source; };
  flatten(parse_mapping(text, source), "", place_of, settings);
  return settings;
}

std::vector<Setting> read_settings_file(const Path& path) {
  std::vector<Setting> settings;
  std::map<std::string, std::string> places;
  for (const auto& entry : parse_mapping(read_text_file(path), path)) {
    const Setting& setting = settings.emplace_back(setting_of(entry.first, entry.second, line_of(entry.first, path)));
    if (const auto [first, is_new] = places.emplace(setting.name, setting.place); !is_new) {
      throw InputError(
          fmt::format("{}: {} is set again, after {}.", setting.place, in_quotes(setting.name), first->second),
          "Remove one of the two.");
    }
  }
  return settings;
}

std::vector<std::string> assignments_as_flags(std::span<const std::string> arguments, const OptionTable& keys,
                                              const OptionTable& options) {
  static const std::regex name(R"([a-z][a-z0-9_]*)");
  std::vector<std::string> words;
  for (const std::string& word : arguments) {
    const std::string key = word.substr(0, word.find('='));
    const bool follows_flag = !words.empty() && words.back().starts_with("--") && words.back().find('=') == npos;
    const bool is_known = keys.find(key) != nullptr || options.find(key) != nullptr;
    if (key == word || (!is_known && (follows_flag || !std::regex_match(key, name)))) {
      words.push_back(word);
    } else {
      words.push_back(word == key + "=null" ? "--" + key + "=None" : "--" + word);
    }
  }
  return words;
}

const Option* positional_option(const OptionTable& table) {
  for (const char* name : {"runs", "models", "folder"}) {
    if (const Option* list = table.find(name)) return list;
  }
  return nullptr;
}

std::vector<Setting> read_settings(std::span<const std::string> arguments, const OptionTable& table) {
  std::vector<std::string> files;
  std::vector<Setting> flags;
  for (const std::string& argument : arguments) {
    if (argument.starts_with("--")) {
      const size_t equals = argument.find('=');
      flags.push_back({.name = argument.substr(0, equals).substr(2)});
      if (equals != std::string::npos) flags.back().values = {argument.substr(equals + 1)};
    } else if (!flags.empty()) {
      flags.back().values.push_back(argument);
    } else {
      files.push_back(argument);
    }
  }
  if (const Option* list = positional_option(table); list != nullptr && !files.empty())
    flags.insert(flags.begin(), {.name = list->name, .values = std::exchange(files, {})});
  std::error_code unreadable;
  if (table.find("model_name_or_path") != nullptr && files.size() == 1 &&
      (std::filesystem::is_directory(files[0], unreadable) || files[0].ends_with(".gguf")))
    flags.insert(flags.begin(), {.name = "model_name_or_path", .values = std::exchange(files, {})});
  for (Setting& flag : flags) {
    if (flag.name == "config") files.insert(files.end(), flag.values.begin(), flag.values.end());
    resolve_negation(flag, table);
  }
  std::erase_if(flags, [](const Setting& flag) { return flag.name == "config" && !flag.values.empty(); });
  if (files.size() > 1) {
    throw InputError(fmt::format("{} is neither an option nor the one YAML file.", in_quotes(files[1])),
                     "Write options as --name value.");
  }

  std::vector<Setting> settings = files.empty() ? std::vector<Setting>() : read_settings_file(files[0]);
  settings.insert(settings.end(), flags.begin(), flags.end());
  return settings;
}

}  // namespace burnish
