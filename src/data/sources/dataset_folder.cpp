#include "data/sources/dataset_folder.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "core/strings.h"
#include "data/sources/local_files.h"

namespace burnish {
namespace {

/// `datasets` knows a split only by a word in lower case, and so trains on a "Test.csv".
void doubt_capitals(const FolderSplits& layout, std::vector<std::string>& warnings) {
  if (layout.names_splits || layout.splits.empty()) return;
  FileNames lowered;
  for (const std::string& name : layout.splits[0].second) lowered.push_back(lower_case(name));
  std::ranges::sort(lowered);
  const FolderSplits other = splits_by_names(lowered);
  if (find_split(other.splits, "test") == nullptr && find_split(other.splits, "validation") == nullptr) return;
  warnings.emplace_back(
      "All its files are the split train, since only a word in lower case, such as test, names another.");
}

}  // namespace

DatasetFolder::DatasetFolder(const Source& source, bool is_on_hub) : source_(source), root_(source.name) {
  if (!is_on_hub) {
    names_ = names_under(root_, unread_folders_);
    return;
  }
  hub_.emplace(source.name, source.revision.empty() ? "main" : source.revision, HubSettings::from_environment(),
               source.progress);
  root_ = hub_->folder();
  names_ = hub_->names();
}

FolderSplits DatasetFolder::lay_out(Selection& selection) {
  CardConfig config{.data_dir = source_.data_dir, .data_files = source_.data_files};
  if (config.data_dir.empty() && config.data_files.empty()) {
    const std::vector<CardConfig> configs = read_configs(selection);
    config = configs.empty() ? config_by_folder() : choose(configs);
  }
  base_ = (Path(config.data_dir) / "").lexically_normal();
  if (base_ == ".") base_.clear();
  const bool knows_all_names = !hub_ || hub_->knows_all_names();
  wants_all_shards_ = config.data_files.empty() || (!knows_all_names && source_.data_files.empty());

  const FileNames names = names_in_base();
  FolderSplits layout;
  try {
    layout = config.data_files.empty() ? splits_by_names(names) : splits_by_patterns(names, config.data_files);
  } catch (const InputError& error) {
    throw error.at(source_.name);
  }
  if (selection.options.field.empty()) selection.options.field = config.field;
  if (selection.options.encoding.empty()) selection.options.encoding = config.encoding;
  selection.folder = root_ / base_;
  selection.commit = hub_ ? hub_->commit() : "";
  selection.left_out = layout.left_out;
  selection.left_out.emplace_back("a folder that cannot be read", unread_folders_);
  if (!knows_all_names)
    selection.warnings.emplace_back("The hub was not asked, so only the files that were downloaded before are known.");
  doubt_capitals(layout, selection.warnings);
  return layout;
}

std::vector<Path> DatasetFolder::fetch(const FileNames& names) {
  if (wants_all_shards_) check_shards(names, source_.name);
  std::vector<Path> paths;
  for (const std::string& name : names) {
    if (hub_) hub_->fetch(base_ / name);
    paths.push_back(root_ / base_ / name);
  }
  if (hub_) hub_->record_revision();
  return paths;
}

std::vector<CardConfig> DatasetFolder::read_configs(Selection& selection) {
  for (const std::string name : {".huggingface.yaml", "README.md"}) {
    if (!std::ranges::binary_search(names_, name)) continue;
    if (hub_ && !hub_->can_fetch(name)) {
      selection.warnings.push_back(
          fmt::format("Its {} is not in the cache, so the names of its files tell the splits.", name));
      continue;
    }
    if (hub_) hub_->fetch(name);
    if (std::vector<CardConfig> configs = read_card(root_ / name); !configs.empty()) return configs;
  }
  return {};
}

CardConfig DatasetFolder::choose(const std::vector<CardConfig>& configs) const {
  const std::string& wanted = source_.config;
  FileNames all;
  std::vector<CardConfig> fitting;
  for (const CardConfig& config : configs) {
    all.push_back(config.name);
    const bool is_default = configs.size() == 1 || config.is_default || config.name == "default";
    if (wanted.empty() ? is_default : config.name == wanted) fitting.push_back(config);
  }
  if (fitting.size() != 1) {
    throw InputError(
        fmt::format("{}: has {} {}. Its README lists {}.", source_.name, fitting.empty() ? "no" : "more than one",
                    wanted.empty() ? "default configuration" : "configuration " + in_quotes(wanted), listed(all)),
        "Name one of them with --dataset_config.");
  }
  if (fitting[0].unsupported_key.empty()) return fitting[0];
  throw InputError(fmt::format("{}: its configuration {} sets {}, which Burnish does not apply.", source_.name,
                               in_quotes(fitting[0].name), fitting[0].unsupported_key),
                   "Load it with `datasets`, save it with to_json or to_parquet, and name that file.");
}

CardConfig DatasetFolder::config_by_folder() const {
  if (source_.config.empty()) return {};
  std::set<std::string> folders;
  for (const std::string& name : names_) {
    const size_t at = ("/" + name).find("/" + source_.config + "/");
    if (at != std::string::npos) folders.insert(name.substr(0, at + source_.config.size()));
  }
  if (folders.size() == 1 || folders.contains(source_.config))
    return {.data_dir = folders.size() == 1 ? *folders.begin() : source_.config};
  if (folders.empty() && source_.config == "default") return {};
  throw InputError(fmt::format("{}: has {} folder for the configuration {}, and no README that lists it. It holds {}.",
                               source_.name, folders.empty() ? "no" : "more than one", in_quotes(source_.config),
                               listed(folders.empty() ? names_ : FileNames(folders.begin(), folders.end()))),
                   "Give dataset_config the path of the folder that has its files.");
}

FileNames DatasetFolder::names_in_base() const {
  FileNames names;
  for (const std::string& name : names_) {
    if (name.starts_with(base_.native())) names.push_back(name.substr(base_.native().size()));
  }
  if (!names.empty() || base_.empty()) return names;
  throw InputError(fmt::format("{}: has no files in {}.", source_.name, in_quotes(base_.native())), "Check data_dir.");
}

}  // namespace burnish
