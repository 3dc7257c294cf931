#include "cli/settings.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include "core/error.h"
#include "core/strings.h"
#include "io/json.h"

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

Setting setting_of(const YAML::Node& key, const YAML::Node& value, const Path& path) {
  Setting setting{.name = key.Scalar(),
                  .is_null = is_null(value),
                  .place = fmt::format("{}:{}", path.string(), key.Mark().line + 1)};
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

}  // namespace

std::vector<Setting> read_settings_file(const Path& path) {
  std::string text = read_text_file(path);
  // Old Mac line ends; the parser knows the other two kinds.
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  std::vector<YAML::Node> documents;
  try {
    documents = YAML::LoadAll(text);
  } catch (const YAML::Exception& error) {
    throw InputError(fmt::format("{}:{}: not valid YAML: {}.", path.string(), error.mark.line + 1, error.msg),
                     text.find("\u00a0") != std::string::npos
                         ? "The file has no-break spaces, as text from a web page may. Replace them with plain ones."
                         : "Fix the syntax there. Indent with spaces, and put text with a colon in quotes.");
  }
  std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
  if (documents.empty()) return {};
  if (documents.size() > 1 || !documents[0].IsMap()) {
    throw InputError(fmt::format("{}: is not one YAML mapping of options.", path.string()),
                     "Write a line \"name: value\" for each option.");
  }

  std::vector<Setting> settings;
  std::map<std::string, std::string> places;
  for (const auto& entry : documents[0]) {
    const Setting& setting = settings.emplace_back(setting_of(entry.first, entry.second, path));
    if (const auto [first, is_new] = places.emplace(setting.name, setting.place); !is_new) {
      throw InputError(
          fmt::format("{}: {} is set again, after {}.", setting.place, in_quotes(setting.name), first->second),
          "Remove one of the two.");
    }
  }
  return settings;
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
