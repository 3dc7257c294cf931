#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

namespace burnish::cpu {

/// Memory that is reused from step to step. The system's allocator hands large blocks back to the kernel, and faulting
/// them in again costs more than most kernels that fill them. This one keeps its pages, asks for huge ones, and serves
/// each request from the smallest gap that fits, so its size stays near the peak of what is in use.
class Arena {
 public:
  /// Address space is reserved this much at a time; only touched pages take memory.
  explicit Arena(size_t reserve_bytes = size_t{1} << 30) : reserve_bytes_(reserve_bytes) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  /// Aligned to a cache line. Throws OutOfMemory when the system has no more.
  void* allocate(size_t bytes);
  /// Returns whether the block was one of its own.
  bool release(void* block);
  /// Hands the pages of all gaps back to the system.
  void trim();

 private:
  using Gaps = std::map<char*, size_t>;

  void reserve(size_t bytes);
  void add_gap(char* start, size_t bytes);
  void remove_gap(Gaps::iterator gap);

  size_t reserve_bytes_;
  std::mutex mutex_;
  std::vector<std::pair<char*, size_t>> regions_;
  std::map<char*, size_t> in_use_;
  Gaps gaps_;
  std::set<std::pair<size_t, char*>> gaps_by_size_;
};

/// Makes libtorch take all large host tensors from one arena, for the rest of the process.
void use_arena_for_tensors();

/// Trims that arena.
void return_unused_memory();

}  // namespace burnish::cpu
