#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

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

}  // namespace burnish
