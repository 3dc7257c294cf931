#include "data/sources/file_names.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <regex>
#include <set>
#include <span>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

/// Of formats with equally many files, `datasets` reads the first. It knows no workbooks.
constexpr std::array extensions = {".parquet", ".arrow", ".jsonl",  ".json", ".csv",
                                   ".txt",     ".tsv",   ".ndjson", ".zip",  ".xlsx"};

/// The runs of letters before the first dot of its name, in lower case.
std::vector<std::string> words_of(const Path& name) {
  const std::string text = lower_case(name.filename());
  std::vector<std::string> words(1);
  for (const char letter : text.substr(0, text.find('.'))) {
    if (std::isalpha(static_cast<unsigned char>(letter)) != 0) {
      words.back() += letter;
    } else {
      words.emplace_back();
    }
  }
  std::erase(words, "");
  return words;
}

std::string family_of(const std::string& extension) {
  return is_among(extension, {".jsonl", ".ndjson"}) ? ".json" : extension == ".tsv" ? ".csv" : extension;
}

bool fits_parts(Path::iterator name, const Path::iterator& name_end, Path::iterator pattern,
                const Path::iterator& pattern_end) {
  if (pattern == pattern_end || name == name_end) return pattern == pattern_end && name == name_end;
  const std::string& part = name->native();
  const std::string& wanted = pattern->native();
  const bool is_last = std::next(name) == name_end;
  const bool is_hidden = (part.starts_with('.') && !wanted.starts_with('.')) ||
                         (!is_last && part.starts_with("__") && !wanted.starts_with("__"));
  if (wanted != "**") {
    return !is_hidden && ::fnmatch(wanted.c_str(), part.c_str(), FNM_NOESCAPE) == 0 &&
           fits_parts(std::next(name), name_end, std::next(pattern), pattern_end);
  }
  if (fits_parts(name, name_end, std::next(pattern), pattern_end)) return true;
  if (is_hidden) return false;
  return is_last ? std::next(pattern) == pattern_end : fits_parts(std::next(name), name_end, pattern, pattern_end);
}

}  // namespace

std::string format_extension(const Path& file) {
  for (Path name = lower_case(file.filename()); name.has_extension(); name.replace_extension()) {
    if (std::ranges::count(extensions, name.extension().native()) > 0) return name.extension();
  }
  return "";
}

bool is_data_file(const Path& name) {
  const std::string file = name.filename();
  // Excel keeps a "~$" beside a workbook that is open, and `Dataset.map` its results beside saved rows.
  return !format_extension(name).empty() && !file.starts_with("~$") &&
         !(file.starts_with("cache-") && file.ends_with(".arrow")) &&
         !is_among(file,
                   {"config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json", "dummy_data.zip"});
}

bool is_metadata(const Path& name) {
  if (is_among(lower_case(name.extension()),
               {".bak", ".old", ".orig", ".tmp", ".swp", ".lock", ".md5", ".sha1", ".sha256", ".crc", ".idx", ".dvc",
                ".metadata", ".incomplete", ".partial"}))
    return true;
  const std::vector<std::string> words = words_of(name);
  if (words.empty()) return false;
  if (is_among(words.back(), {"metadata", "readme", "license"})) return true;
  // Among files of other formats, "statistics" is more often a subject.
  return is_among(format_extension(name), {".json", ".txt"}) &&
         is_among(words.back(), {"meta", "info", "stats", "statistics", "schema", "manifest", "index", "state",
                                 "croissant", "requirements", "changelog", "citation", "checksums"});
}

bool is_sample(const Path& name) {
  return std::ranges::any_of(words_of(name),
                             [](const std::string& word) { return is_among(word, {"sample", "example", "preview"}); });
}

FileNames of_main_format(FileNames names) {
  std::map<std::string, int64_t> counts;
  for (const std::string& name : names) ++counts[format_extension(name)];
  const std::string most = std::ranges::max(extensions, {}, [&](const std::string& extension) {
    return std::pair(counts[extension] > 0 && extension != ".xlsx", counts[extension]);
  });
  std::erase_if(names, [&](const std::string& name) {
    const std::string extension = format_extension(name);
    return family_of(extension) != family_of(most) && extension != ".zip";
  });
  return names;
}

void check_shards(const FileNames& names, const std::string& place) {
  static const std::regex shard(R"(-(\d{1,9})-of-(\d{1,9}))");
  std::map<std::pair<std::string, int64_t>, std::set<int64_t>> found;
  for (const Path name : names) {
    const std::string file = name.filename();
    if (std::smatch match; std::regex_search(file, match, shard))
      found[{name.parent_path() / match.prefix().str(), std::stoll(match[2])}].insert(std::stoll(match[1]));
  }
  for (const auto& [whole, numbers] : found) {
    if (std::ssize(numbers) >= whole.second) continue;
    throw InputError(
        fmt::format("{}: has {} of the {} shards of {}.", place, numbers.size(), whole.second, in_quotes(whole.first)),
        "Copy or download it again, or take the shards that are there with a pattern such as '*.parquet'.");
  }
}

bool fits_pattern(const Path& name, const Path& pattern) {
  return fits_parts(name.begin(), name.end(), pattern.begin(), pattern.end());
}

bool has_wildcards(std::string_view pattern) { return pattern.find_first_of("*?[") != std::string_view::npos; }

std::string listed(const FileNames& names) {
  constexpr size_t most = 10;
  FileNames quoted;
  for (const std::string& name : std::span(names).first(std::min(names.size(), most)))
    quoted.push_back('"' + printable(name) + '"');
  return fmt::format(
      "{}{}", fmt::join(quoted, ", "),
      names.size() > most ? fmt::format(" and {} more", with_commas(std::ssize(names) - std::ssize(quoted))) : "");
}

}  // namespace burnish
