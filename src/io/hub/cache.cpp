#include "io/hub/cache.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <utility>
#include <vector>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "core/error.h"

namespace burnish {
namespace {

namespace fs = std::filesystem;

Digest start_digest(const Blob& blob) {
  require(is_hash(blob.id), "a download has a hash to be checked by");
  const bool is_gits = is_commit(blob.id);
  Digest digest(is_gits ? Digest::Kind::sha1 : Digest::Kind::sha256);
  if (is_gits) digest.add(fmt::format("blob {}{}", blob.size, '\0'));
  return digest;
}

[[noreturn]] void cannot_store(const Path& path, int code) {
  throw Error(fmt::format("{}: the download cannot be stored: {}.", path.string(), std::strerror(code)),
              "Set HF_HOME to a folder that you may write to, on a disk with room for the model.");
}

int open_in_cache(const Path& path, int flags) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) cannot_store(path, error.value());
  const int descriptor = ::open(path.c_str(), flags | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) cannot_store(path, errno);
  return descriptor;
}

std::string folder_name(const Repository& repository) {
  std::string name = repository.kind == Repository::Kind::model ? "models--" : "datasets--";
  for (const char letter : repository.name) name += letter == '/' ? std::string("--") : std::string(1, letter);
  return name;
}

}  // namespace

HubCache::HubCache(const Path& root, const Repository& repository)
    : folder_(root / folder_name(repository)), locks_(root / ".locks" / folder_name(repository)) {}

bool HubCache::exists() const {
  std::error_code ignored;
  return fs::is_directory(folder_ / "snapshots", ignored);
}

std::optional<std::string> HubCache::commit_of(const std::string& revision) const {
  if (is_commit(revision)) return revision;
  std::string commit;
  std::ifstream(folder_ / "refs" / revision) >> commit;
  return is_commit(commit) ? std::optional(commit) : std::nullopt;
}

std::optional<Listing> HubCache::listing_of(const std::string& commit) const {
  return Listing::from_cache_file(folder_ / "trees" / (commit + ".json"), commit);
}

Listing HubCache::downloaded_files(const std::string& commit) const {
  Listing listing{.commit = commit};
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(snapshot(commit), ignored)) {
    if (entry.is_regular_file(ignored)) listing.files[entry.path().lexically_relative(snapshot(commit))];
  }
  return listing;
}

FileLock HubCache::lock(const std::string& id) const {
  return FileLock(open_in_cache(locks_ / (id + ".lock"), O_RDWR));
}

bool HubCache::has(const Blob& blob) const {
  std::error_code ignored;
  return std::cmp_equal(fs::file_size(blob_path(blob), ignored), blob.size);
}

bool HubCache::has(const std::string& commit, std::string_view file) const {
  std::error_code ignored;
  return fs::is_regular_file(snapshot(commit) / file, ignored);
}

bool HubCache::has(const std::string& commit, std::string_view file, const Blob& blob) const {
  std::error_code ignored;
  const Path name = snapshot(commit) / file;
  if (!std::cmp_equal(fs::file_size(name, ignored), blob.size)) return false;
  return !fs::is_symlink(name, ignored) || fs::read_symlink(name, ignored).filename() == blob.id;
}

bool HubCache::is_absent(const std::string& commit, std::string_view file) const {
  std::error_code ignored;
  return fs::exists(folder_ / ".no_exist" / commit / file, ignored);
}

void HubCache::link(const std::string& commit, const std::string& file, const Blob& blob) const {
  if (has(commit, file, blob)) return;
  const Path name = snapshot(commit) / file;
  make_folder(name.parent_path());
  std::error_code error;
  fs::remove(name, error);
  fs::create_symlink(blob_path(blob).lexically_relative(name.parent_path()), name, error);
  // On a file system without links, the snapshot holds the content itself.
  if (error) fs::rename(blob_path(blob), name, error);
  if (error) cannot_store(name, error.value());
}

void HubCache::record_revision(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) == commit || ::access(folder_.c_str(), W_OK) != 0) return;
  const FileLock held = lock("refs");
  const Path file = folder_ / "refs" / revision;
  make_folder(file.parent_path());
  write_file(file, commit);
}

void HubCache::record_listing(const Listing& listing) const {
  // Without its hashes, it would stand in for good for the one that a token or another endpoint gets.
  if (!std::ranges::all_of(listing.files, [](const auto& file) { return file.second.blob().has_value(); })) return;
  std::error_code ignored;
  fs::create_directories(folder_ / "trees", ignored);
  if (::access((folder_ / "trees").c_str(), W_OK) != 0) return;
  const FileLock held = lock("refs");
  write_file(folder_ / "trees" / (listing.commit + ".json"), listing.to_cache_file());
}

void HubCache::record_absent(const std::string& commit, std::string_view file) const {
  const Path marker = folder_ / ".no_exist" / commit / file;
  std::error_code ignored;
  fs::create_directories(marker.parent_path(), ignored);
  const std::ofstream empty(marker, std::ios::app);
}

PartialBlob::PartialBlob(Path destination, Blob blob)
    : destination_(std::move(destination)),
      path_(destination_.string() + ".incomplete"),
      blob_(std::move(blob)),
      descriptor_(open_in_cache(path_, O_RDWR | O_APPEND)),
      digest_(start_digest(blob_)) {
  std::vector<char> piece(1 << 20);
  for (ssize_t count = 0; (count = ::read(descriptor_, piece.data(), piece.size())) > 0; size_ += count) {
    digest_.add(std::string_view(piece.data(), count));
  }
}

PartialBlob::~PartialBlob() { ::close(descriptor_); }

void PartialBlob::append(std::string_view bytes) {
  digest_.add(bytes);
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) cannot_store(path_, errno);
    bytes.remove_prefix(count);
    size_ += count;
  }
}

void PartialBlob::clear() {
  if (::ftruncate(descriptor_, 0) != 0) cannot_store(path_, errno);
  size_ = 0;
  digest_ = start_digest(blob_);
}

bool PartialBlob::commit() {
  if (size_ != blob_.size || std::move(digest_).finish() != blob_.id) {
    clear();
    return false;
  }
  if (::fsync(descriptor_) != 0 || ::rename(path_.c_str(), destination_.c_str()) != 0) cannot_store(path_, errno);
  return true;
}

}  // namespace burnish
