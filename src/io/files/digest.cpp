#include "io/files/digest.h"

#include <array>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include "core/error.h"

namespace burnish {

Digest::Digest(Kind kind) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const EVP_MD* algorithm = kind == Kind::sha1 ? EVP_sha1() : EVP_sha256();
  require(context_ && EVP_DigestInit_ex(context_.get(), algorithm, nullptr) == 1, "OpenSSL has SHA-1 and SHA-256");
}

void Digest::add(std::span<const std::byte> bytes) {
  require(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1, "a digest takes more bytes");
}

std::string Digest::finish() && {
  std::array<unsigned char, EVP_MAX_MD_SIZE> hash{};
  unsigned size = 0;
  require(EVP_DigestFinal_ex(context_.get(), hash.data(), &size) == 1, "a digest is finished once");
  return fmt::format("{:02x}", fmt::join(std::span(hash).first(size), ""));
}

}  // namespace burnish
