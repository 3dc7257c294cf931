#include "io/files/bytes.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/error.h"
#include "core/os/memory.h"

namespace burnish {
namespace {

constexpr size_t most_buffered = 1 << 20;
/// What the system may map around a page that is read out of turn.
constexpr size_t surroundings = 256 << 10;

[[noreturn]] void cannot_spool(const Path& folder, int code) {
  throw Error(
      fmt::format("{}: cannot hold the rows while they are prepared: {}.", folder.string(), std::strerror(code)),
      "Free some space, or name another disk in --dataset_cache_dir.");
}

}  // namespace

Bytes::Held::~Held() {
  if (mapping != nullptr) ::munmap(mapping, view.size());
}

Bytes::Bytes(std::string text) { held_->view = held_->text = std::move(text); }

Bytes::Bytes(const InputFile& file) { map(file.descriptor(), file.size(), file.path()); }

void Bytes::map(int descriptor, int64_t size, const Path& place) {
  if (size == 0) return;
  void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED) {
    throw Error(fmt::format("{}: cannot be mapped into memory: {}.", place.string(), std::strerror(errno)),
                "Copy it to a local disk, or lift the limit on virtual memory.");
  }
  held_->mapping = start;
  held_->view = {static_cast<const char*>(start), static_cast<size_t>(size)};
}

void Bytes::touched(std::string_view part) const {
  if (held_->mapping == nullptr) return;
  const char* const before = held_->last_end.exchange(std::to_address(part.end()));
  const bool goes_on = before != nullptr && std::abs(std::to_address(part.begin()) - before) < 4096;
  const auto touched = held_->touched += part.size() + (goes_on ? 0 : surroundings);
  if (touched < most_resident) return;
  held_->touched = 0;
  release_pages(held_->mapping, held_->view.size());
}

Spool::~Spool() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void Spool::append(std::string_view bytes) {
  // In pieces, so that a very long row is not held twice.
  for (; !bytes.empty(); bytes.remove_prefix(std::min(bytes.size(), most_buffered))) {
    buffer_ += bytes.substr(0, most_buffered);
    if (buffer_.size() >= most_buffered) flush();
  }
}

void Spool::flush() {
  if (descriptor_ < 0) {
    if (folder_.empty()) folder_ = std::filesystem::temp_directory_path();
    std::string name = folder_ / ".burnish-XXXXXX";
    descriptor_ = ::mkostemp(name.data(), O_CLOEXEC);
    if (descriptor_ < 0) cannot_spool(folder_, errno);
    ::unlink(name.c_str());
  }
  for (std::string_view rest = buffer_; !rest.empty();) {
    const ssize_t count = ::write(descriptor_, rest.data(), rest.size());
    if (count < 0 && errno != EINTR) cannot_spool(folder_, errno);
    rest.remove_prefix(std::max<ssize_t>(count, 0));
  }
  written_ += std::ssize(buffer_);
  buffer_.clear();
}

Bytes Spool::finish() && {
  if (descriptor_ < 0) return Bytes(std::move(buffer_));
  flush();
  Bytes bytes;
  bytes.map(descriptor_, written_, folder_);
  return bytes;
}

Bytes spool_pipe(int descriptor, const Path& scratch) {
  Spool spool(scratch);
  std::array<char, 1 << 16> piece{};
  for (ssize_t count = 0; (count = ::read(descriptor, piece.data(), piece.size())) != 0;) {
    if (count < 0 && errno != EINTR) throw Error(fmt::format("a pipe cannot be read: {}.", std::strerror(errno)));
    if (count > 0) spool.append({piece.data(), static_cast<size_t>(count)});
  }
  return std::move(spool).finish();
}

Bytes read_bytes(const Path& path, const Path& scratch) {
  const InputFile file(path);
  return is_regular_file(path) ? Bytes(file) : spool_pipe(file.descriptor(), scratch);
}

}  // namespace burnish
