#include "io/files/digest.h"

#include <array>
#include <sstream>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include "core/error.h"
#include "core/parallel.h"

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

std::vector<std::string> hash_files(std::span<const Path> files) {
  std::vector<std::string> hashes(files.size());
  parallel_for_each(std::ssize(files), [&](int64_t i) {
    const InputFile file(files[i]);
    Digest digest(Digest::Kind::sha256);
    const int64_t size = file.size();
    std::vector<std::byte> room(std::min<int64_t>(size, 1 << 20));
    for (int64_t done = 0; done < size; done += std::ssize(room)) {
      const auto piece = std::span(room).first(std::min(std::ssize(room), size - done));
      file.read(done, piece);
      digest.add(piece);
    }
    hashes[i] = std::move(digest).finish();
  });
  return hashes;
}

void write_checksums(const Path& file, const Checksums& checksums) {
  std::string text;
  for (const auto& [name, hash] : checksums) text += fmt::format("{}  {}\n", hash, name);
  write_file(file, text);
}

Checksums read_checksums(const Path& file) {
  constexpr size_t digits = 64;
  Checksums checksums;
  std::istringstream lines(read_file(file));
  for (std::string line; std::getline(lines, line);) {
    if (line.find(' ') != digits || line.size() <= digits + 2 || !stays_inside(line.substr(digits + 2)))
      throw InputError(fmt::format("{}:{}: is not a hash and a file's name.", file.string(), checksums.size() + 1));
    checksums[line.substr(digits + 2)] = line.substr(0, digits);
  }
  return checksums;
}

}  // namespace burnish
