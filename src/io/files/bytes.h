#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "io/files/files.h"

namespace burnish {

/// Bytes that never change, and may be more than fit in memory. It is cheap to copy, and safe to use from many threads.
class Bytes {
 public:
  static constexpr size_t most_resident = 16 << 20;

  Bytes() : Bytes(std::string()) {}
  explicit Bytes(std::string text);
  /// Maps a regular file.
  explicit Bytes(const InputFile& file);

  [[nodiscard]] std::string_view view() const { return held_->view; }
  [[nodiscard]] int64_t size() const { return std::ssize(view()); }

  /// Says that a part was read. Mapped pages are handed back now and then, so that few are ever resident.
  void touched(std::string_view part) const;

 private:
  friend class Spool;

  struct Held {
    ~Held();

    std::string text;
    void* mapping = nullptr;
    std::string_view view;
    std::atomic<size_t> touched = 0;
    std::atomic<const char*> last_end = nullptr;
  };

  void map(int descriptor, int64_t size, const Path& place);

  std::shared_ptr<Held> held_ = std::make_shared<Held>();
};

/// Gathers bytes: a few in memory, and more in a file without a name, which no crash can leave behind.
class Spool {
 public:
  /// That file goes into `folder`, or else into the system's temporary one.
  explicit Spool(Path folder = {}) : folder_(std::move(folder)) {}
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool();

  void append(std::string_view bytes);
  [[nodiscard]] int64_t size() const { return written_ + std::ssize(buffer_); }
  [[nodiscard]] Bytes finish() &&;

 private:
  void flush();

  Path folder_;
  std::string buffer_;
  int descriptor_ = -1;
  int64_t written_ = 0;
};

/// Calls `use` with each piece in turn.
template <class Use>
void for_each_piece(const Bytes& bytes, const Use& use) {
  constexpr size_t piece_bytes = 1 << 20;
  for (size_t at = 0; at < bytes.view().size(); at += piece_bytes) {
    const std::string_view piece = bytes.view().substr(at, piece_bytes);
    use(piece);
    bytes.touched(piece);
  }
}

/// All that comes from a pipe.
Bytes spool_pipe(int descriptor, const Path& scratch);

/// A file's content, mapped; or a pipe's.
Bytes read_bytes(const Path& path, const Path& scratch);

}  // namespace burnish
