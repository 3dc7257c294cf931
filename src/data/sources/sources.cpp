#include "data/sources/sources.h"

#include <algorithm>
#include <regex>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/strings.h"
#include "data/sources/dataset_folder.h"
#include "data/sources/local_files.h"

namespace burnish {
namespace {

namespace fs = std::filesystem;

enum class SourceKind { files, listed_files, folder, hub };

SourceKind kind_of(const Source& source) {
  const std::string& name = source.name;
  if (name.empty() && !source.data_files.empty()) return SourceKind::listed_files;
  if (name.empty()) {
    throw InputError("no data set is named.", "Pass --dataset_name with a file, a folder or a name on the hub.");
  }
  std::error_code ignored;
  const Path path = name;
  if (fs::is_directory(path, ignored)) return SourceKind::folder;
  if (fs::exists(path, ignored) || has_wildcards(name)) return SourceKind::files;
  static const std::regex hub_name(R"(\w[\w.-]{0,95}/\w[\w.-]{0,95})");
  if (std::regex_match(name, hub_name) && !is_data_file(path) && !fs::is_directory(path.parent_path(), ignored)) {
    return SourceKind::hub;
  }
  throw InputError(fmt::format("there is no data file or folder {}.", in_quotes(name)),
                   "Check the path. A data set on the hub is named OWNER/NAME.");
}

/// A name may have brackets without being a pattern.
std::vector<Path> paths_named(const std::string& pattern) {
  std::error_code ignored;
  return fs::exists(pattern, ignored) ? std::vector<Path>{pattern} : files_matching(pattern);
}

FileNames files_named(const FileNames& patterns) {
  FileNames files;
  for (const std::string& pattern : patterns) {
    const std::vector<Path> found = paths_named(pattern);
    if (found.empty()) throw InputError(fmt::format("no file matches {}.", in_quotes(pattern)), "Check the pattern.");
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

void refuse_unused_options(const Source& source, SourceKind kind) {
  const bool has_folder = kind == SourceKind::folder || kind == SourceKind::hub;
  const bool names_part = (!source.config.empty() && source.config != "default") || !source.data_dir.empty() ||
                          (kind == SourceKind::files && !source.data_files.empty());
  if (!has_folder && names_part) {
    throw InputError(fmt::format("{} is no folder, and so has no configurations.", source.title()),
                     "Leave out dataset_config, data_dir and data_files.");
  }
  if (kind == SourceKind::hub && source.is_streamed && source.data_files.empty()) {
    throw InputError(fmt::format("{} is to be streamed, but Burnish downloads and checks all rows before it trains.",
                                 source.title()),
                     "Name the files to train on in data_files, or turn streaming off to download the whole split.");
  }
  if (kind != SourceKind::hub && !source.revision.empty()) {
    throw InputError(fmt::format("{} is not on the hub, and so has no revisions.", source.title()),
                     "Leave out dataset_revision, or give it only to the entries of datasets that are on the hub.");
  }
}

[[noreturn]] void reject_split(const Source& source, const std::string& split, const FolderSplits& layout) {
  FileNames splits;
  FileNames files;
  for (const auto& [name, own] : layout.splits) {
    splits.push_back(name);
    files.insert(files.end(), own.begin(), own.end());
  }
  for (const auto& [reason, own] : layout.left_out) files.insert(files.end(), own.begin(), own.end());
  throw NoSuchSplit(fmt::format("{}: has no file for the split {}.", source.title(), in_quotes(split)),
                    files.empty() ? "It holds no data files."
                                  : fmt::format("It holds {}. Its splits are {}.", listed(files), listed(splits)));
}

FileNames files_of(const Source& source, const FolderSplits& layout, const std::string& split, bool takes_unnamed) {
  FileNames files;
  if (split == "all") {
    for (const auto& [name, own] : layout.splits) files.insert(files.end(), own.begin(), own.end());
  } else {
    files = layout.files_of(split);
  }
  if (files.empty() && takes_unnamed && !layout.names_splits) files = layout.files_of("train");
  if (files.empty()) reject_split(source, split, layout);
  return files;
}

}  // namespace

std::string Source::title() const {
  if (!name.empty() || data_files.empty()) return name;
  const FileNames* own = find_split(data_files, split);
  return fmt::to_string(fmt::join(own != nullptr ? *own : data_files[0].second, " + "));
}

bool Source::has_splits() const { return kind_of(*this) != SourceKind::files; }

std::vector<Path> Source::local_paths() const {
  if (!name.empty()) return paths_named(name);
  std::vector<Path> paths;
  for (const auto& [own_split, patterns] : data_files) {
    for (const std::string& pattern : patterns) std::ranges::copy(paths_named(pattern), std::back_inserter(paths));
  }
  return paths;
}

Selection Source::select(bool takes_unnamed) const {
  const SourceKind kind = kind_of(*this);
  refuse_unused_options(*this, kind);
  const std::vector<Slice> slices = parse_slices(split);
  Selection selection{.options = options};
  std::optional<DatasetFolder> folder;
  FolderSplits layout{.names_splits = kind != SourceKind::files};
  if (kind == SourceKind::files) {
    layout.splits = {{"train", files_named({name})}};
  } else if (kind == SourceKind::listed_files) {
    for (const auto& [own_split, patterns] : data_files) layout.splits.emplace_back(own_split, files_named(patterns));
  } else {
    layout = folder.emplace(*this, /*is_on_hub=*/kind == SourceKind::hub).lay_out(selection);
  }
  // Files that are listed under no split are as unnamed as those of a folder.
  if (data_files.size() == 1 && data_files[0].first == "train") layout.names_splits = false;

  for (const Slice& slice : slices) {
    const FileNames names = files_of(*this, layout, slice.split, takes_unnamed || kind == SourceKind::files);
    const std::vector<Path> files = folder ? folder->fetch(names) : std::vector<Path>(names.begin(), names.end());
    selection.files.insert(selection.files.end(), files.begin(), files.end());
    selection.parts.push_back({slice, files.size()});
  }
  return selection;
}

}  // namespace burnish
