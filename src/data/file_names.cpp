#include "data/file_names.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <functional>
#include <map>
#include <regex>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

using Names = std::vector<std::string>;

/// Of a split that is there in several formats, the first is read.
constexpr std::array extensions = {".jsonl", ".json", ".ndjson", ".parquet", ".arrow", ".csv", ".tsv", ".txt"};
constexpr std::array split_words = {"train", "test", "validation", "valid", "val", "dev", "eval"};

Path without_compression(Path file) {
  const std::string extension = lower_case(file.extension());
  return extension == ".gz" || extension == ".zst" ? file.replace_extension() : file;
}

bool has_word(const std::string& name, const std::string& word) {
  const std::string text = " " + lower_case(without_compression(name).replace_extension()) + " ";
  const auto is_letter = [&](size_t at) { return std::isalpha(static_cast<unsigned char>(text[at])) != 0; };
  for (size_t at = text.find(word, 1); at != std::string::npos && at + word.size() < text.size();
       at = text.find(word, at + 1)) {
    if (!is_letter(at - 1) && !is_letter(at + word.size())) return true;
  }
  return false;
}

/// What the shards of one whole have in common: "data/train-00001-of-00002-5d3e.parquet" is of "data/train".
std::string whole_of(const std::string& name) {
  static const std::regex numbers(R"(-\d+-of-\d+.*|[-_.]?\d+)");
  const Path path = without_compression(name);
  return path.parent_path() / std::regex_replace(path.stem().string(), numbers, "");
}

void keep_best_format(Names& names) {
  const auto rank = [](const std::string& name) {
    return std::pair(std::ranges::find(extensions, format_extension(name)),
                     lower_case(Path(name).extension()) != format_extension(name));
  };
  const auto best = rank(std::ranges::min(names, {}, rank));
  std::erase_if(names, [&](const std::string& name) { return rank(name) != best; });
}

/// Narrows the names to those for which `holds` is true, if there are any.
template <class Holds>
void prefer(Names& names, const Holds& holds) {
  if (std::ranges::any_of(names, holds)) std::erase_if(names, std::not_fn(holds));
}

void check_one_whole(const Names& names, const std::string& split, const std::string& place) {
  std::map<std::string, std::string> wholes;
  std::set<std::string> folders;
  for (const std::string& name : names) {
    wholes.emplace(whole_of(name), name);
    folders.insert(Path(name).parent_path());
  }
  if (folders.size() > 1) {
    throw InputError(fmt::format("{}: several folders have the split {}: {}.", place, in_quotes(split),
                                 listed({folders.begin(), folders.end()})),
                     "Name one of them with --dataset_config.");
  }
  if (wholes.size() > 1) {
    Names examples;
    for (const auto& [whole, name] : wholes) examples.push_back(name);
    throw InputError(
        fmt::format("{}: several files belong to the split {}: {}.", place, in_quotes(split), listed(examples)),
        "Name one of them, give the split's whole name, or take them all with a pattern such as '*.jsonl'.");
  }
  static const std::regex count(R"(-\d+-of-(\d{1,9}))");
  if (std::smatch match; std::regex_search(names[0], match, count) && std::stoll(match[1]) != std::ssize(names)) {
    throw InputError(fmt::format("{}: has {} of the {} shards of {}.", place, names.size(), std::stoll(match[1]),
                                 in_quotes(wholes.begin()->first)),
                     "Copy the folder again, or take the shards that are there with a pattern such as '*.parquet'.");
  }
}

}  // namespace

std::string format_extension(const Path& file) { return lower_case(without_compression(file).extension()); }

bool is_json_file(const Path& name) { return format_extension(name).find("json") != std::string::npos; }

bool is_data_file(const Path& name) {
  constexpr std::array about_data = {"dataset_info", "dataset_infos", "dataset_dict", "state",
                                     "readme",       "license",       "requirements"};
  const std::string stem = lower_case(name.stem());
  const std::string extension = format_extension(name);
  return std::ranges::count(extensions, extension) > 0 && std::ranges::count(about_data, stem) == 0 &&
         !(extension == ".arrow" && stem.starts_with("cache-")) &&
         std::ranges::none_of(name, [](const Path& part) { return part.native().starts_with('.'); });
}

Names files_of_split(Names names, const std::string& split, bool takes_unnamed, const std::string& place) {
  const auto names_a_split = [](const std::string& name) {
    return std::ranges::any_of(split_words, [&](const char* word) { return has_word(name, word); });
  };
  const auto is_other = [&](const std::string& name) { return split.empty() || !has_word(name, lower_case(split)); };
  if (!takes_unnamed || std::ranges::any_of(names, names_a_split)) std::erase_if(names, is_other);
  if (names.empty()) return names;

  // The hub keeps the default configuration at the top or in "data", and "test" apart from "test_hard".
  prefer(names, [&](const std::string& name) {
    const Path folder = Path(name).parent_path();
    return folder.empty() || folder == "data" || folder == "default" || folder == split;
  });
  prefer(names, [&](const std::string& name) { return Path(name).filename().native().starts_with(split + "-0"); });
  keep_best_format(names);
  std::ranges::sort(names);
  check_one_whole(names, split, place);
  return names;
}

std::string listed(const Names& names) {
  constexpr size_t most = 10;
  Names quoted;
  for (const std::string& name : std::span(names).first(std::min(names.size(), most)))
    quoted.push_back(in_quotes(name));
  return fmt::format("{}{}", fmt::join(quoted, ", "), names.size() > most ? ", ..." : "");
}

}  // namespace burnish
