#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "io/files/digest.h"
#include "io/files/files.h"
#include "io/hub/listing.h"

namespace burnish {

struct Repository {
  enum class Kind { model, dataset };

  std::string name;
  Kind kind = Kind::model;
};

/// One repository's part of the Hugging Face cache, laid out and locked as huggingface_hub does it:
///
///     models--ORG--NAME/blobs/ID               the content
///                       snapshots/COMMIT/FILE  a link to its blob
///                       refs/REVISION          a commit
///                       .no_exist/COMMIT/FILE  says that the commit has no such file
///                       trees/COMMIT.json      the name, size and hash of each of its files
///     .locks/models--ORG--NAME/ID.lock
///
/// A data set has "datasets" for "models". The caller sees to it that every name stays inside its folder.
class HubCache {
 public:
  HubCache(const Path& root, const Repository& repository);

  [[nodiscard]] bool exists() const;
  /// The commit that a revision named when it was last fetched.
  [[nodiscard]] std::optional<std::string> commit_of(const std::string& revision) const;
  [[nodiscard]] std::optional<Listing> listing_of(const std::string& commit) const;
  /// The files that its snapshot holds, without their hashes.
  [[nodiscard]] Listing downloaded_files(const std::string& commit) const;
  [[nodiscard]] Path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  [[nodiscard]] Path blob_path(const Blob& blob) const { return folder_ / "blobs" / blob.id; }
  /// Waits for whoever else works on the blob of this id.
  [[nodiscard]] FileLock lock(const std::string& id) const;
  [[nodiscard]] bool has(const Blob& blob) const;
  [[nodiscard]] bool has(const std::string& commit, std::string_view file) const;
  /// Whether the snapshot has the file with this content, going by its size and the name of the blob that it links to.
  [[nodiscard]] bool has(const std::string& commit, std::string_view file, const Blob& blob) const;
  [[nodiscard]] bool is_absent(const std::string& commit, std::string_view file) const;

  /// Makes a whole blob appear in a snapshot.
  void link(const std::string& commit, const std::string& file, const Blob& blob) const;
  /// These only serve later runs without a network, so they do nothing where the cache is read-only.
  void record_revision(const std::string& revision, const std::string& commit) const;
  void record_listing(const Listing& listing) const;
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
  Path destination_;
  Path path_;
  Blob blob_;
  int descriptor_;
  int64_t size_ = 0;
  Digest digest_;
};

}  // namespace burnish
