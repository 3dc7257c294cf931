#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "io/digest.h"
#include "io/files.h"

namespace burnish {

struct Repository {
  enum class Kind { model, dataset };

  std::string name;
  Kind kind = Kind::model;
};

/// A repository at one commit.
struct Listing {
  std::string commit;
  /// Only names that stay inside their folder.
  std::set<std::string, std::less<>> files;
};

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
///                       .burnish/COMMIT        ours alone: the names of a data set's files
///     .locks/models--ORG--NAME/ID.lock
///
/// A data set has "datasets" for "models". The caller sees to it that every name stays inside its folder.
class HubCache {
 public:
  HubCache(const Path& root, const Repository& repository);

  [[nodiscard]] bool exists() const;
  /// The commit that a revision named when it was last fetched.
  [[nodiscard]] std::optional<std::string> commit_of(const std::string& revision) const;
  [[nodiscard]] std::optional<Listing> listing_of(const std::string& revision) const;
  [[nodiscard]] Path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  [[nodiscard]] Path blob_path(const Blob& blob) const { return folder_ / "blobs" / blob.id; }
  /// Waits for whoever else works on the blob of this id.
  [[nodiscard]] FileLock lock(const std::string& id) const;
  [[nodiscard]] bool has(const Blob& blob) const;
  [[nodiscard]] bool has(const std::string& commit, std::string_view file) const;
  [[nodiscard]] bool is_absent(const std::string& commit, std::string_view file) const;

  /// Makes a whole blob appear in a snapshot.
  void link(const std::string& commit, const std::string& file, const Blob& blob) const;
  /// These only serve later runs without a network, so they do nothing where the cache is read-only.
  void record_revision(const std::string& revision, const std::string& commit) const;
  void record_listing(const std::string& revision, const Listing& listing) const;
  void record_absent(const std::string& commit, std::string_view file) const;

 private:
  Path folder_;
  Path locks_;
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
