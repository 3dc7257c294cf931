#include "data/sources.h"

#include <algorithm>
#include <regex>

#include <fmt/format.h>
#include <fnmatch.h>
#include <glob.h>
#include <unistd.h>

#include "core/strings.h"
#include "data/file_names.h"
#include "io/hub_dataset.h"

namespace burnish {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

enum class Kind { file, pattern, folder, hub };

Kind kind_of(const std::string& name) {
  if (name.empty()) {
    throw InputError("no data set is named.", "Pass --dataset_name with a file, a folder or a name on the hub.");
  }
  std::error_code ignored;
  const Path path = name;
  if (fs::exists(path, ignored)) return fs::is_directory(path, ignored) ? Kind::folder : Kind::file;
  if (name.find_first_of("*?[") != std::string::npos) return Kind::pattern;
  static const std::regex hub_name(R"(\w[\w.-]{0,95}/\w[\w.-]{0,95})");
  if (std::regex_match(name, hub_name) && !is_data_file(path) && !fs::is_directory(path.parent_path(), ignored)) {
    return Kind::hub;
  }
  throw InputError(fmt::format("there is no data file or folder {}.", in_quotes(name)),
                   "Check the path. A data set on the hub is named OWNER/NAME.");
}

std::vector<Path> files_matching(const std::string& pattern) {
  glob_t found{};
  ::glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found);
  std::vector<Path> files(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  ::globfree(&found);
  std::erase_if(files, [](const Path& file) { return is_directory(file); });
  std::ranges::sort(files);
  if (files.empty()) throw InputError(fmt::format("no file matches {}.", in_quotes(pattern)), "Check the pattern.");
  return files;
}

Names names_in(const Path& folder) {
  constexpr int deepest = 3;
  Names names;
  std::error_code error;
  using Options = fs::directory_options;
  fs::recursive_directory_iterator entry(folder, Options::follow_directory_symlink, error);
  for (; !error && entry != fs::end(entry); entry.increment(error)) {
    const Path name = entry->path().lexically_relative(folder);
    if (std::error_code dangling; !entry->is_directory(dangling)) names.push_back(name);
    if (entry.depth() == deepest || name.filename().native().starts_with('.') ||
        ::access(entry->path().c_str(), R_OK) != 0)
      entry.disable_recursion_pending();
  }
  if (error) {
    throw InputError(fmt::format("{}: cannot be read: {}.", folder.string(), error.message()),
                     "Check its permissions.");
  }
  return names;
}

Names within_config(Names names, const Source& source) {
  if (source.config.empty()) return names;
  Names kept = names;
  std::erase_if(
      kept, [&](const std::string& name) { return ("/" + name).find("/" + source.config + "/") == std::string::npos; });
  if (!kept.empty()) return kept;
  if (source.config == "default") return names;
  throw InputError(fmt::format("{}: has no folder for the configuration {}. It holds {}.", source.name,
                               in_quotes(source.config), listed(names)),
                   "Give dataset_config the name of the folder that has its files.");
}

Names choose(Names names, const Source& source, bool takes_unnamed, bool is_local) {
  std::erase_if(names, [](const std::string& name) { return !is_data_file(name); });
  std::ranges::sort(names);
  names = within_config(std::move(names), source);
  Names chosen;
  if (!source.patterns.empty()) {
    std::ranges::copy_if(names, std::back_inserter(chosen), [&](const std::string& name) {
      return std::ranges::any_of(source.patterns, [&](const std::string& pattern) {
        return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
      });
    });
  } else {
    // In a folder of the user's, JSON at the top beats whatever else lies about.
    Names top = is_local ? names : Names();
    std::erase_if(top, [](const Path& name) { return name.has_parent_path() || !is_json_file(name); });
    chosen = files_of_split(top, source.split, takes_unnamed, source.name);
    if (chosen.empty()) chosen = files_of_split(names, source.split, takes_unnamed, source.name);
  }
  if (!chosen.empty()) return chosen;
  const std::string wanted = source.patterns.empty() ? "the split " + in_quotes(source.split) : listed(source.patterns);
  throw NoSuchSplit(fmt::format("{}: has no file for {}.", source.name, wanted),
                    fmt::format("It holds {}.", names.empty() ? "no data files" : listed(names)));
}

}  // namespace

bool Source::has_splits() const {
  const Kind kind = kind_of(name);
  return kind == Kind::folder || kind == Kind::hub;
}

std::vector<Path> Source::local_paths() const {
  if (std::error_code ignored; fs::exists(name, ignored)) return {name};
  try {
    return files_matching(name);
  } catch (const InputError&) {
    return {};
  }
}

std::vector<Path> Source::files(bool takes_unnamed) const {
  takes_unnamed = takes_unnamed || split == "train";
  const Kind kind = kind_of(name);
  if (kind == Kind::hub) {
    const auto pick = [&](Names names) { return choose(std::move(names), *this, takes_unnamed, /*is_local=*/false); };
    return fetch_dataset(name, "main", pick, HubSettings::from_environment(), progress);
  }
  if (kind == Kind::folder) {
    std::vector<Path> paths;
    for (const std::string& file : choose(names_in(name), *this, takes_unnamed, /*is_local=*/true))
      paths.push_back(Path(name) / file);
    return paths;
  }
  if ((!config.empty() && config != "default") || !patterns.empty()) {
    throw InputError(fmt::format("{} is no folder, and so has no configurations.", name), "Leave out dataset_config.");
  }
  return kind == Kind::file ? std::vector<Path>{name} : files_matching(name);
}

}  // namespace burnish
