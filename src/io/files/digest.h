#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/files/files.h"

struct evp_md_ctx_st;

namespace burnish {

/// A cryptographic hash of bytes that arrive in pieces.
class Digest {
 public:
  enum class Kind { sha1, sha256 };

  explicit Digest(Kind kind);

  void add(std::span<const std::byte> bytes);
  void add(std::string_view text) { add(std::as_bytes(std::span(text))); }
  /// The hash of everything added, in lower-case hexadecimal.
  [[nodiscard]] std::string finish() &&;

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

/// The SHA-256 of each of these files, in hexadecimal, taken on all cores.
std::vector<std::string> hash_files(std::span<const Path> files);

constexpr const char* checksums_name = "SHA256SUMS";

/// Such hashes, by the files' paths from a folder.
using Checksums = std::map<std::string, std::string>;

/// In the form that `sha256sum --check` takes.
void write_checksums(const Path& file, const Checksums& checksums);
/// Throws InputError for a line of another form, or a path that leads out of the folder.
Checksums read_checksums(const Path& file);

}  // namespace burnish
