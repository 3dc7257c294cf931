#include "data/row_cache.h"

#include <algorithm>
#include <chrono>
#include <regex>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/error.h"
#include "io/files/digest.h"
#include "io/formats/json.h"
#include "io/hub/settings.h"

// An entry is a folder with SPLIT.json, SPLIT.records and SPLIT.ends for each split, and their checksums.

namespace burnish {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::days time_kept{30};
constexpr const char* lock_suffix = ".burnish-lock";

void write_bytes(const Path& path, const Bytes& bytes) {
  AtomicFile file(path);
  for_each_piece(bytes, [&](std::string_view piece) { file.write(piece); });
  file.commit();
}

void write_split(const std::string& stem, const Dataset& data) {
  Json files = Json::array();
  for (const auto& [name, lines_before, is_indexed] : data.origins.files)
    files.push_back({name, lines_before, is_indexed});
  const auto& [tokens, targets, fingerprint] = data.rows.summary();
  write_file(stem + ".json", to_line({{"source", data.source},
                                      {"files", files},
                                      {"notes", data.notes},
                                      {"parts", data.named_parts},
                                      {"tokens", tokens},
                                      {"targets", targets},
                                      {"fingerprint", fingerprint}}));
  write_bytes(stem + ".records", data.rows.records());
  write_bytes(stem + ".ends", data.rows.ends());
}

Dataset read_split(const std::string& stem) {
  const Json json = read_json_object(stem + ".json");
  Dataset data{.source = json.at("source"),
               .rows = {Bytes(InputFile(stem + ".records")),
                        Bytes(InputFile(stem + ".ends")),
                        {json.at("tokens"), json.at("targets"), json.at("fingerprint")}},
               .notes = json.at("notes"),
               .named_parts = json.at("parts")};
  for (const Json& file : json.at("files")) data.origins.files.push_back({file.at(0), file.at(1), file.at(2)});
  return data;
}

Checksums checksums_of(const Path& folder) {
  std::vector<Path> files(fs::directory_iterator(folder), {});
  std::erase(files, folder / checksums_name);
  const std::vector<std::string> hashes = hash_files(files);
  Checksums checksums;
  for (size_t i = 0; i < files.size(); ++i) checksums[files[i].filename()] = hashes[i];
  return checksums;
}

void write_entry(const Path& path, const Splits& splits) {
  AtomicFolder entry(path);
  write_split(entry.staging() / "train", splits.train);
  if (splits.eval) write_split(entry.staging() / "eval", *splits.eval);
  write_checksums(entry.staging() / checksums_name, checksums_of(entry.staging()));
  entry.commit();
}

std::optional<Splits> read_entry(const Path& path) {
  try {
    if (!exists(path) || read_checksums(path / checksums_name) != checksums_of(path)) return std::nullopt;
    ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
    Splits splits{read_split(path / "train")};
    if (exists(path / "eval.json")) splits.eval = read_split(path / "eval");
    return splits;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

/// Other tools name files and folders by a SHA-256 too, so a folder is ours only if all that it holds is.
bool is_entry(const fs::directory_entry& entry) {
  static const std::regex whole("[0-9a-f]{64}");
  static const std::regex staged(R"(\.[0-9a-f]{64}\.partial)");
  static const std::regex part(R"(\.?((train|eval)\.(json|records|ends)|SHA256SUMS)(\.partial)?)");
  const std::string name = entry.path().filename();
  std::error_code error;
  const bool is_named_so = std::regex_match(name, staged) ||
                           (std::regex_match(name, whole) && exists(entry.path() / "train.records", error));
  if (!is_named_so || entry.is_symlink(error)) return false;
  const fs::directory_iterator files(entry, error);
  return !error && std::all_of(begin(files), end(files), [&](const fs::directory_entry& file) {
    return file.is_regular_file(error) && std::regex_match(file.path().filename().native(), part);
  });
}

bool is_lock(const fs::directory_entry& entry) {
  std::error_code ignored;
  return entry.path().extension() == lock_suffix && entry.file_size(ignored) == 0;
}

}  // namespace

RowCache::RowCache(const std::string& folder)
    : folder_(folder.empty() ? user_cache_folder() / "burnish/rows" : Path(folder)) {
  std::error_code ignored;
  fs::create_directories(folder_, ignored);
  if (is_directory(folder_, ignored) && ::access(folder_.c_str(), W_OK) == 0) return;
  if (!folder.empty()) {
    throw InputError(fmt::format("dataset_cache_dir {} cannot be written.", folder), "Check its permissions.");
  }
  folder_.clear();
}

Splits RowCache::find_or_prepare(const std::string& key, const std::function<Splits()>& prepare) const {
  if (folder_.empty()) return prepare();
  const Path path = folder_ / key;
  if (std::optional<Splits> found = read_entry(path)) return *found;
  const FileLock lock(::open((path.native() + lock_suffix).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (std::optional<Splits> found = read_entry(path)) return *found;
  remove_unused();
  Splits splits = prepare();
  try {
    write_entry(path, splits);
  } catch (const std::runtime_error&) {
    (splits.train.rows.empty() ? *splits.eval : splits.train)
        .notes.push_back(fmt::format("The rows could not be cached in {}. See --dataset_cache_dir.", folder_.string()));
  }
  // The ranks of a machine then share the pages of one file.
  return read_entry(path).value_or(splits);
}

/// A job that still has an entry mapped is not disturbed by its removal.
void RowCache::remove_unused() const {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, ignored)) {
    const bool is_old = entry.last_write_time(ignored) < fs::file_time_type::clock::now() - time_kept;
    if (is_old && (is_entry(entry) || is_lock(entry))) fs::remove_all(entry, ignored);
  }
}

}  // namespace burnish
