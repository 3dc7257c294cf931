#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "io/digest.h"
#include "io/files.h"

namespace burnish {

/// The content of a file on the hub.
struct Blob {
  /// The SHA-256 of a large file, or git's SHA-1 of a small one. Mirrors may use other names, which check nothing.
  std::string id;
  int64_t size = 0;
};

/// Whether this is the full hash of a commit.
bool is_commit(std::string_view revision);

/// One repository's part of the Hugging Face cache, laid out and locked as huggingface_hub does it:
///
///     models--ORG--NAME/blobs/ID               the content
///                       snapshots/COMMIT/FILE  a link to its blob
///                       refs/REVISION          a commit
///                       .no_exist/COMMIT/FILE  says that the commit has no such file
///     .locks/models--ORG--NAME/ID.lock
///
/// The caller sees to it that every name stays inside its folder.
class HubCache {
 public:
  HubCache(const Path& root, std::string_view repository);

  [[nodiscard]] bool exists() const;
  /// The commit that a revision named when it was last fetched.
  [[nodiscard]] std::optional<std::string> commit_of(const std::string& revision) const;
  [[nodiscard]] Path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  [[nodiscard]] Path blob_path(const Blob& blob) const { return folder_ / "blobs" / blob.id; }
  [[nodiscard]] Path lock_path(const Blob& blob) const { return locks_ / (blob.id + ".lock"); }
  [[nodiscard]] bool has(const Blob& blob) const;
  [[nodiscard]] bool has(const std::string& commit, std::string_view file) const;
  [[nodiscard]] bool is_absent(const std::string& commit, std::string_view file) const;

  /// Makes a whole blob appear in a snapshot.
  void link(const std::string& commit, const std::string& file, const Blob& blob) const;
  /// These two only serve later runs without a network, so they do nothing where the cache is read-only.
  void record_revision(const std::string& revision, const std::string& commit) const;
  void record_absent(const std::string& commit, std::string_view file) const;

 private:
  Path folder_;
  Path locks_;
};

/// Holds a lock file against other processes and threads, after waiting for them. Ends with its process.
class FileLock {
 public:
  explicit FileLock(const Path& path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  int descriptor_;
};

/// A blob on its way into the cache, with whatever an earlier try left of it. Its lock must be held.
class PartialBlob {
 public:
  PartialBlob(Path destination, Blob blob);
  PartialBlob(const PartialBlob&) = delete;
  PartialBlob& operator=(const PartialBlob&) = delete;
  ~PartialBlob();

  [[nodiscard]] int64_t size() const { return size_; }
  void append(std::string_view bytes);
  void clear();
  /// Moves it into place if its size and hash are right. If not, clears it and returns false.
  [[nodiscard]] bool commit();

 private:
  void restart_digest();

  Path destination_;
  Path path_;
  Blob blob_;
  int descriptor_;
  int64_t size_ = 0;
  std::optional<Digest> digest_;
};

}  // namespace burnish
