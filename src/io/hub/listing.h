#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "io/files/files.h"

namespace burnish {

/// The content of a file on the hub.
struct Blob {
  /// The SHA-256 of a large file, or git's SHA-1 of a small one.
  std::string id;
  int64_t size = 0;
};

/// What the hub's tree says of one file.
struct TreeEntry {
  int64_t size = 0;
  /// For a large file, that of its pointer.
  std::string git_id;
  /// Only a large file has these. The hub hides them from those who may not read a gated repository.
  std::string sha256;
  std::string xet_hash;

  /// None when the entry has no hash by which to check the content.
  [[nodiscard]] std::optional<Blob> blob() const;
};

/// A repository at one commit.
struct Listing {
  std::string commit;
  /// Only names that stay inside their folder.
  std::map<std::string, TreeEntry, std::less<>> files;

  /// Adds the files of one page of the hub's tree. Throws InputError when it is no such page.
  void add_page(std::string_view page);

  /// The form in which huggingface_hub keeps a listing, as trees/COMMIT.json.
  [[nodiscard]] std::string to_cache_file() const;
  /// None when the file is missing, damaged or of another version.
  static std::optional<Listing> from_cache_file(const Path& file, const std::string& commit);
};

/// Whether this is the full hash of a commit.
bool is_commit(std::string_view revision);

/// Whether this is a SHA-1 or a SHA-256.
bool is_hash(std::string_view id);

}  // namespace burnish
