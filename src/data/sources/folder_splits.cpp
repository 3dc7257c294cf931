#include "data/sources/folder_splits.h"

#include <algorithm>
#include <functional>
#include <map>
#include <regex>
#include <set>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

enum class Where { in_folder, in_file };

/// Those that fit the first pattern, then the second, and so on. A file that fits several is still read once.
FileNames matching(const FileNames& names, const FileNames& patterns) {
  const std::vector<Path> paths(names.begin(), names.end());
  std::vector<bool> is_taken(names.size());
  FileNames found;
  for (const Path pattern : patterns) {
    for (size_t i = 0; i < names.size(); ++i) {
      if (is_taken[i] || !fits_pattern(paths[i], pattern)) continue;
      is_taken[i] = true;
      found.push_back(names[i]);
    }
  }
  return found;
}

/// The files with one of these words in their own name or in a folder's. Digits end a word too.
FileNames with_words(const FileNames& names, const FileNames& words, Where where) {
  const std::string gap = "[-._ 0-9]";
  FileNames patterns;
  for (const std::string& word : words) {
    for (const std::string& start : {"**/" + word, fmt::format("**/*{}{}", gap, word)}) {
      if (where == Where::in_folder) patterns.push_back(start + "/**");
      patterns.push_back(start + gap + (where == Where::in_folder ? "*/**" : "*"));
    }
  }
  return matching(names, patterns);
}

FilesBySplit by_words(const FileNames& names, Where where) {
  FilesBySplit splits = {{"train", {"train", "training"}},
                         {"validation", {"validation", "valid", "dev", "val"}},
                         {"test", {"test", "testing", "eval", "evaluation"}}};
  for (auto& [split, words] : splits) words = with_words(names, words, where);
  std::erase_if(splits, [](const auto& split) { return split.second.empty(); });
  return splits;
}

/// By the first group of a pattern for whole names, with the three usual splits first.
FilesBySplit by_capture(const FileNames& names, const std::regex& pattern) {
  std::map<std::string, FileNames> found;
  for (const std::string& name : names) {
    if (std::smatch match; std::regex_match(name, match, pattern)) found[match[1]].push_back(name);
  }
  FilesBySplit splits;
  for (const char* usual : {"train", "validation", "test"}) {
    if (auto node = found.extract(usual)) splits.emplace_back(usual, std::move(node.mapped()));
  }
  splits.insert(splits.end(), found.begin(), found.end());
  return splits;
}

/// The first way that finds any split finds them all.
FilesBySplit named_splits(const FileNames& names, bool is_saved_dict) {
  static const std::regex saved(R"(([^/]+)/[^/]+)");
  static const std::regex pushed(R"(data/([\w.]+)-\d{5}-of-\d{5}[^/]*)");
  FilesBySplit splits = by_capture(names, is_saved_dict ? saved : pushed);
  if (splits.empty()) splits = by_words(names, Where::in_folder);
  return splits.empty() ? by_words(names, Where::in_file) : splits;
}

/// Takes out the names for which `holds` is true, unless those are all, and returns them.
FileNames take_some(FileNames& names, const std::function<bool(const std::string&)>& holds) {
  if (std::ranges::all_of(names, holds)) return {};
  const auto taken = std::ranges::stable_partition(names, std::not_fn(holds));
  FileNames result(taken.begin(), taken.end());
  names.erase(taken.begin(), taken.end());
  return result;
}

/// Whether a name is in a subfolder that holds a model, a run or prepared rows. A job would else read its own output.
auto is_output_among(const FileNames& names) {
  static const std::set<std::string> marks = {"adapter_config.json", "tokenizer_config.json", "trainer_state.json",
                                              "options.yaml", "train.records"};
  std::set<std::string> folders;
  for (const Path name : names) {
    if (name.has_parent_path() && marks.contains(name.filename())) folders.insert(name.parent_path().native() + "/");
  }
  return [folders](const std::string& name) {
    return std::ranges::any_of(folders, [&](const std::string& folder) { return name.starts_with(folder); });
  };
}

}  // namespace

const FileNames* find_split(const FilesBySplit& splits, std::string_view name) {
  const auto found = std::ranges::find(splits, name, &FilesBySplit::value_type::first);
  return found == splits.end() ? nullptr : &found->second;
}

FileNames FolderSplits::files_of(const std::string& split) const {
  if (const FileNames* files = find_split(splits, split)) return *files;
  FileNames files = with_words(candidates, {split}, Where::in_folder);
  if (files.empty()) files = with_words(candidates, {split}, Where::in_file);
  const std::set<std::string> found(files.begin(), files.end());
  const auto has_some = [&](const auto& other) {
    return std::ranges::any_of(other.second, [&](const std::string& name) { return found.contains(name); });
  };
  // "train_sft" and "train_gen" do not make one "train".
  if (std::ranges::count_if(splits, has_some) > 1) return {};
  take_some(files, is_sample);
  return of_main_format(std::move(files));
}

FolderSplits splits_by_names(const FileNames& names) {
  const auto has_file = [&](const Path& name) { return std::ranges::binary_search(names, name.native()); };
  FolderSplits layout{.candidates = matching(names, {"**"})};
  FileNames& files = layout.candidates;
  std::erase_if(files, [&](const Path& name) {
    const bool is_saved_state = name.filename() == "state.json" && has_file(name.parent_path() / "dataset_info.json");
    return is_saved_state || !is_data_file(name);
  });
  const FileNames output = take_some(files, is_output_among(names));
  const FileNames metadata = take_some(files, is_metadata);

  layout.splits = named_splits(files, has_file("dataset_dict.json"));
  layout.names_splits = !layout.splits.empty();
  if (!layout.names_splits && !files.empty()) layout.splits = {{"train", files}};

  std::set<std::string> unused(files.begin(), files.end());
  FileNames samples;
  FileNames others;
  for (auto& [split, own] : layout.splits) {
    for (const std::string& name : own) unused.erase(name);
    std::ranges::copy(take_some(own, is_sample), std::back_inserter(samples));
    FileNames main = of_main_format(own);
    const std::set<std::string> kept(main.begin(), main.end());
    std::ranges::copy_if(own, std::back_inserter(others),
                         [&](const std::string& name) { return !kept.contains(name); });
    own = std::move(main);
  }
  layout.left_out = {{"in no split", {unused.begin(), unused.end()}},
                     {"a sample", samples},
                     {"metadata", metadata},
                     {"of another format", others},
                     {"the output of a job", output}};
  return layout;
}

FolderSplits splits_by_patterns(const FileNames& names, const FilesBySplit& patterns) {
  FileNames data = names;
  std::erase_if(data, [](const std::string& name) { return !is_data_file(name); });
  FolderSplits layout;
  for (auto [split, wanted] : patterns) {
    FileNames candidates = data;
    for (std::string& pattern : wanted) {
      pattern = Path(pattern).lexically_normal();
      if (has_wildcards(pattern)) continue;
      if (!std::ranges::binary_search(names, pattern))
        throw InputError(fmt::format("there is no file {}.", in_quotes(pattern)), "Correct data_files.");
      if (!is_data_file(pattern)) candidates.push_back(pattern);
    }
    if (FileNames files = matching(candidates, wanted); !files.empty())
      layout.splits.emplace_back(split, std::move(files));
  }
  return layout;
}

}  // namespace burnish
