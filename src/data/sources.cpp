#include "data/sources.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

namespace fs = std::filesystem;

struct OtherFormat {
  std::string_view name;
  std::string_view extension;
  /// How such a file starts, if it has a mark.
  std::string_view magic;
  std::string_view remedy;
};

constexpr auto other_formats = std::to_array<OtherFormat>({
    {"CSV", ".csv", "", R"(Convert it in Python: datasets.Dataset.from_csv(FILE).to_json("rows.jsonl"))"},
    {"TSV", ".tsv", "", R"(Convert it in Python: datasets.Dataset.from_csv(FILE, sep="\t").to_json("rows.jsonl"))"},
    {"plain text", ".txt", "", R"(Convert it in Python: datasets.Dataset.from_text(FILE).to_json("rows.jsonl"))"},
    {"Parquet", ".parquet", "PAR1",
     R"(Convert it in Python: datasets.Dataset.from_parquet(FILE).to_json("rows.jsonl"))"},
    {"Arrow", ".arrow", "\xff\xff\xff\xff",
     R"(Convert it in Python: datasets.Dataset.from_file(FILE).to_json("rows.jsonl"))"},
    {"a spreadsheet", ".xlsx", "",
     R"(Convert it in Python: pandas.read_excel(FILE).to_json("rows.jsonl", orient="records", lines=True))"},
    {"compressed with gzip", ".gz", "\x1f\x8b", "Unpack it with gunzip."},
    {"compressed with zstd", ".zst", "\x28\xb5\x2f\xfd", "Unpack it with unzstd."},
    {"compressed with bzip2", ".bz2", "BZh", "Unpack it with bunzip2."},
    {"compressed with xz", ".xz", "\xfd\x37\x7a\x58\x5a", "Unpack it with unxz."},
    {"a zip archive", ".zip", "PK\x03\x04", "Unpack it with unzip."},
    {"a Git LFS pointer", "", "version https://git-lfs", "Fetch its content with: git lfs pull"},
});

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

const OtherFormat* other_format_of(const Path& file, std::string_view content) {
  const std::string extension = lower_case(file.extension());
  const auto found = std::ranges::find_if(other_formats, [&](const OtherFormat& format) {
    return (!extension.empty() && extension == format.extension) ||
           (!format.magic.empty() && content.starts_with(format.magic));
  });
  return found == other_formats.end() ? nullptr : &*found;
}

bool is_json_file(const Path& file) {
  const std::string extension = lower_case(file.extension());
  return extension == ".jsonl" || extension == ".json" || extension == ".ndjson";
}

bool has_word(const Path& file, const std::string& word) {
  const std::string name = " " + lower_case(file.stem()) + " ";
  const auto is_letter = [&](size_t at) { return std::isalpha(static_cast<unsigned char>(name[at])) != 0; };
  for (size_t at = name.find(word, 1); at != std::string::npos && at + word.size() < name.size();
       at = name.find(word, at + 1)) {
    if (!is_letter(at - 1) && !is_letter(at + word.size())) return true;
  }
  return false;
}

/// The JSON files of a folder, or failing those its files of other data formats, so that an error can name the format.
std::vector<Path> data_files(const Path& folder) {
  std::vector<Path> json;
  std::vector<Path> others;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    const Path name = entry.path().filename();
    if (name.string().starts_with('.') || name == "dataset_info.json" || name == "state.json") continue;
    if (is_json_file(name)) json.push_back(name);
    if (other_format_of(name, "") != nullptr) others.push_back(name);
  }
  if (error)
    throw InputError(fmt::format("{}: cannot be read: {}.", folder.string(), error.message()),
                     "Check its permissions.");
  std::vector<Path>& files = json.empty() ? others : json;
  std::ranges::sort(files);
  return files;
}

std::string listed(const std::vector<Path>& files) {
  std::vector<std::string> names;
  for (const Path& file : std::span(files).first(std::min<size_t>(files.size(), 10)))
    names.push_back(in_quotes(file.native()));
  return fmt::format("{}{}", fmt::join(names, ", "), files.size() > names.size() ? ", ..." : "");
}

}  // namespace

bool has_splits(const std::string& dataset_name) {
  if (dataset_name.empty()) {
    throw InputError("no data set is named.",
                     "Pass --dataset_name with a JSON Lines or JSON file, or a folder of them.");
  }
  std::error_code ignored;
  const Path path = dataset_name;
  if (fs::exists(path, ignored)) return fs::is_directory(path, ignored);

  const bool is_path = is_json_file(path) || other_format_of(path, "") != nullptr || path.is_absolute() ||
                       dataset_name.starts_with('.') || fs::is_directory(path.parent_path(), ignored);
  throw InputError(fmt::format("there is no data file or folder {}.", in_quotes(dataset_name)),
                   is_path ? "Check the path."
                           : fmt::format("Burnish does not read data sets from the hub. Save one in Python: "
                                         R"(datasets.load_dataset({}, split="train").to_json("rows.jsonl"))",
                                         in_quotes(dataset_name)));
}

std::optional<Path> find_split(const Path& folder, const std::string& split) {
  std::vector<Path> files = data_files(folder);
  if (files.size() == 1 && split == "train") {
    const auto others = {"test", "validation", "valid", "val", "dev", "eval"};
    if (std::ranges::none_of(others, [&](const char* word) { return has_word(files[0], word); }))
      return folder / files[0];
  }
  std::erase_if(files, [&](const Path& file) { return split.empty() || !has_word(file, lower_case(split)); });
  if (files.empty()) return std::nullopt;
  refuse_other_formats(folder / files[0], "");
  if (files.size() == 1) return folder / files[0];
  throw InputError(
      fmt::format("{}: several files belong to the split {}: {}.", folder.string(), in_quotes(split), listed(files)),
      "Name one of them, or join them into one with cat.");
}

Path split_file(const std::string& dataset_name, const std::string& split) {
  if (!has_splits(dataset_name)) return dataset_name;
  if (const auto file = find_split(dataset_name, split)) return *file;
  const std::vector<Path> files = data_files(dataset_name);
  throw InputError(
      fmt::format("{}: has no file for the split {}. It holds {}.", dataset_name, in_quotes(split),
                  files.empty() ? "no data files" : listed(files)),
      fmt::format("Name a file in place of the folder, choose another split, or add {}.jsonl.", printable(split)));
}

void refuse_other_formats(const Path& file, std::string_view content) {
  if (const OtherFormat* format = other_format_of(file, content)) {
    throw InputError(fmt::format("{}: is {}, but Burnish reads only JSON Lines and JSON.", file.string(), format->name),
                     std::string(format->remedy));
  }
}

}  // namespace burnish
