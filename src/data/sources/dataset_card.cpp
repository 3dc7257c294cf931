#include "data/sources/dataset_card.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include "core/error.h"
#include "core/strings.h"
#include "data/readers/row_reader.h"

namespace burnish {
namespace {

/// What stands between the first two lines of dashes, after as many line breaks as come before it in the file.
std::string front_matter(std::string_view text) {
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  const size_t open = text.find_first_not_of(" \t\r\n");
  if (open == std::string_view::npos || !text.substr(open).starts_with("---")) return "";
  const size_t close = text.find("\n---", open);
  return close == std::string_view::npos ? "" : std::string(text.substr(0, close + 1));
}

void expect(bool holds, const YAML::Node& node, const char* rule) {
  if (!holds) throw YAML::Exception(node.Mark(), rule);
}

std::string text_at(const YAML::Node& map, const char* key) {
  return map[key] && !map[key].IsNull() ? map[key].as<std::string>() : "";
}

FileNames patterns_of(const YAML::Node& node) {
  return node.IsSequence() ? node.as<FileNames>() : FileNames{node.as<std::string>()};
}

FilesBySplit data_files_in_card(const YAML::Node& node) {
  if (!node.IsSequence() || node.size() == 0 || !node[0].IsMap()) {
    expect(!node.IsMap(), node, "data_files must be a pattern or a list");
    return {{"train", patterns_of(node)}};
  }
  FilesBySplit splits;
  for (const YAML::Node& item : node) {
    expect(item.IsMap() && item["split"] && item["path"], item, "an item of data_files needs a split and a path");
    expect(find_split(splits, text_at(item, "split")) == nullptr, item, "this split is listed twice");
    splits.emplace_back(text_at(item, "split"), patterns_of(item["path"]));
  }
  return splits;
}

CardConfig config_of(const YAML::Node& node) {
  expect(node.IsMap() && node["config_name"], node, "a configuration needs a config_name");
  CardConfig config{.name = text_at(node, "config_name"),
                    .is_default = node["default"] && node["default"].as<bool>(false),
                    .data_dir = text_at(node, "data_dir"),
                    .field = text_at(node, "field"),
                    .encoding = text_at(node, "encoding")};
  if (node["data_files"] && !node["data_files"].IsNull()) config.data_files = data_files_in_card(node["data_files"]);
  for (const char* key : {"names", "column_names", "skiprows", "skipfooter", "nrows", "comment", "quotechar",
                          "escapechar", "usecols", "columns", "filters"}) {
    if (node[key] && !node[key].IsNull()) config.unsupported_key = key;
  }
  if (const std::string unit = text_at(node, "sample_by"); !unit.empty() && unit != "line")
    config.unsupported_key = "sample_by";
  return config;
}

}  // namespace

std::vector<CardConfig> read_card(const Path& file) {
  // The prose of a README may be in any encoding.
  std::string text = read_file(file, max_config_bytes);
  if (file.extension() == ".md") text = front_matter(text);
  if (text.find("configs") == std::string::npos) return {};
  try {
    const YAML::Node card = YAML::Load(text);
    if (!card.IsMap() || !card["configs"] || card["configs"].IsNull()) return {};
    expect(card["configs"].IsSequence(), card["configs"], "configs must be a list");
    std::vector<CardConfig> configs;
    for (const YAML::Node& node : card["configs"]) configs.push_back(config_of(node));
    return configs;
  } catch (const YAML::Exception& error) {
    throw InputError(
        fmt::format("{}:{}: its configs cannot be read: {}.", file.string(), error.mark.line + 1, printable(error.msg)),
        "Correct them, or name the files in the data_files of an entry of --datasets.");
  }
}

}  // namespace burnish
