#include "io/files/files.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/error.h"
#include "core/os/system.h"
#include "io/files/encoding.h"

namespace burnish {
namespace {

constexpr std::string_view partial_suffix = ".partial";

[[noreturn]] void cannot_read(const Path& path, int code) {
  throw InputError(fmt::format("{}: cannot be read: {}.", path.string(), std::strerror(code)),
                   "Check the path and its permissions.");
}

[[noreturn]] void cannot_write(const Path& path, int code) {
  throw Error(fmt::format("{}: cannot be written: {}.", path.string(), std::strerror(code)),
              code == ENOSPC || code == EDQUOT ? "Free some space, or write to another disk."
                                               : "Check the path and its permissions.");
}

/// A rename survives a power cut only once its folder is synced. Some file systems cannot, which is no failure.
void sync_folder_of(const Path& path) {
  const int folder = ::open(path.has_parent_path() ? path.parent_path().c_str() : ".", O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  ::fsync(folder);
  ::close(folder);
}

}  // namespace

void rename_durably(const Path& from, const Path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) cannot_write(to, errno);
  sync_folder_of(to);
}

InputFile::InputFile(Path path) : path_(std::move(path)), descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) cannot_read(path_, errno);
}

InputFile::~InputFile() { ::close(descriptor_); }

int64_t InputFile::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) cannot_read(path_, errno);
  return status.st_size;
}

void InputFile::read(int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pread(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) cannot_read(path_, errno);
    if (count == 0) {
      throw InputError(fmt::format("{}: ends early, at byte {}.", path_.string(), offset),
                       "The file is cut short. Copy or download it again.");
    }
    bytes = bytes.subspan(count);
    offset += count;
  }
}

std::string InputFile::read_rest(int64_t most_bytes) const {
  const auto check = [&](int64_t bytes) {
    if (bytes <= most_bytes) return;
    throw InputError(
        fmt::format("{}: is larger than {} MiB, the limit for such a file.", path_.string(), most_bytes >> 20),
        "Check that it is the right file.");
  };
  check(size());
  std::string content(size() + 4096, '\0');
  size_t filled = 0;
  while (true) {
    if (filled == content.size()) content.resize(2 * filled);
    const ssize_t count = ::read(descriptor_, content.data() + filled, content.size() - filled);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) cannot_read(path_, errno);
    if (count == 0) break;
    filled += count;
    check(static_cast<int64_t>(filled));
  }
  content.resize(filled);
  return content;
}

AtomicFile::AtomicFile(Path path)
    : path_(std::move(path)),
      partial_(partial_name(path_)),
      descriptor_(::open(partial_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) cannot_write(path_, errno);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ < 0) return;
  ::close(descriptor_);
  ::unlink(partial_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  const int64_t start = written_;
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) cannot_write(path_, errno);
    bytes = bytes.subspan(count);
    written_ += count;
  }
  // The disk starts on large writes now, so that `commit` has little left to wait for.
  if (written_ - start >= (1 << 20)) start_writeback(descriptor_, start, written_ - start);
}

void AtomicFile::commit() {
  if (::fsync(descriptor_) != 0) cannot_write(path_, errno);
  rename_durably(partial_, path_);
  ::close(std::exchange(descriptor_, -1));
}

AtomicFolder::AtomicFolder(Path path) : path_(std::move(path)), partial_(partial_name(path_)) {
  std::filesystem::remove_all(partial_);
  make_folder(partial_);
}

AtomicFolder::~AtomicFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(partial_, ignored);
}

void AtomicFolder::commit() {
  // Swapping leaves no moment without a whole folder; the destructor then removes the old one.
  if (exchange_paths(partial_, path_)) return sync_folder_of(path_);
  std::filesystem::remove_all(path_);
  rename_durably(partial_, path_);
}

FileLock::FileLock(int descriptor) : descriptor_(descriptor) {
  // Some network file systems have no locks. There, a hash still catches two writers.
  while (::flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) continue;
}

FileLock::~FileLock() { ::close(descriptor_); }

std::string read_file(const Path& path, int64_t most_bytes) { return InputFile(path).read_rest(most_bytes); }

std::string read_text_file(const Path& path, int64_t most_bytes) {
  return to_utf8(read_file(path, most_bytes), path.string());
}

void write_file(const Path& path, std::string_view content) {
  AtomicFile file(path);
  file.write(content);
  file.commit();
}

FolderContent read_folder(const Path& folder) {
  FolderContent content;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) content[entry.path().lexically_relative(folder)] = read_file(entry.path());
  }
  return content;
}

void write_folder(const Path& folder, const FolderContent& content) {
  for (const auto& [name, bytes] : content) {
    make_folder((folder / name).parent_path());
    write_file(folder / name, bytes);
  }
}

void make_folder(const Path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) cannot_write(path, error.value());
}

void remove_folder(const Path& path) {
  const Path doomed = partial_name(path);
  std::filesystem::remove_all(doomed);
  rename_durably(path, doomed);
  std::filesystem::remove_all(doomed);
}

Path partial_name(const Path& path) {
  return path.parent_path() / fmt::format(".{}{}", path.filename().string(), partial_suffix);
}

bool is_partial(const Path& name) {
  const std::string text = name.filename().string();
  return text.starts_with('.') && text.ends_with(partial_suffix);
}

bool stays_inside(std::string_view name) {
  const Path path(name);
  return !name.empty() && name.find('\0') == std::string_view::npos && path.is_relative() &&
         std::none_of(path.begin(), path.end(), [](const Path& part) { return part == ".."; });
}

}  // namespace burnish
