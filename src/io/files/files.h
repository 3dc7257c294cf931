#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace burnish {

using Path = std::filesystem::path;

/// An open file that is read at any offset, from any thread. Failures are InputErrors that name it.
class InputFile {
 public:
  explicit InputFile(Path path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] int64_t size() const;
  /// Fills all of `bytes` from `offset` on.
  void read(int64_t offset, std::span<std::byte> bytes) const;
  /// Everything that is left; also works on a pipe.
  [[nodiscard]] std::string read_rest(int64_t most_bytes) const;

 private:
  Path path_;
  int descriptor_;
};

/// A file that appears under its name only when it is whole and on disk. Dropped without `commit`, it leaves nothing.
class AtomicFile {
 public:
  explicit AtomicFile(Path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void commit();

 private:
  Path path_;
  Path partial_;
  int descriptor_;
  int64_t written_ = 0;
};

/// A folder that appears under its name only when it is whole and on disk, replacing any folder of that name.
class AtomicFolder {
 public:
  explicit AtomicFolder(Path path);
  AtomicFolder(const AtomicFolder&) = delete;
  AtomicFolder& operator=(const AtomicFolder&) = delete;
  ~AtomicFolder();

  /// Where its files go until `commit`.
  [[nodiscard]] const Path& staging() const { return partial_; }
  void commit();

 private:
  Path path_;
  Path partial_;
};

/// Holds a lock on an open file against other processes and threads, after waiting for them. Ends with its process.
class FileLock {
 public:
  /// It closes the descriptor.
  explicit FileLock(int descriptor);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  int descriptor_;
};

/// The bytes of a file, unchanged. Throws InputError when they are more than `most_bytes`.
std::string read_file(const Path& path, int64_t most_bytes = INT64_MAX);

/// The limit of a config, a template or a job's file, and that of a tokenizer's file.
constexpr int64_t max_config_bytes = 64 << 20;
constexpr int64_t max_vocabulary_bytes = 512 << 20;

/// A text file as UTF-8. A byte-order mark is dropped, and UTF-16 and UTF-32 are converted. Line ends are kept.
/// Throws InputError, with the line, for any other encoding.
std::string read_text_file(const Path& path, int64_t most_bytes = max_config_bytes);

/// Replaces a file atomically.
void write_file(const Path& path, std::string_view content);

/// The files under a folder, by their paths from it.
using FolderContent = std::map<Path, std::string>;
FolderContent read_folder(const Path& folder);
void write_folder(const Path& folder, const FolderContent& content);

/// Makes a folder and its parents.
void make_folder(const Path& path);

/// Renames so that a power cut does not undo it.
void rename_durably(const Path& from, const Path& to);

/// Removes a folder so that a crash never leaves a part of it under its name.
void remove_folder(const Path& path);

/// Where an AtomicFile or AtomicFolder is until its `commit`.
Path partial_name(const Path& path);

/// Whether `name` is what a crash leaves of an AtomicFile or AtomicFolder.
bool is_partial(const Path& name);

/// Whether a name from a file or a server is a relative path that stays inside its folder.
bool stays_inside(std::string_view name);

}  // namespace burnish
