#include "ops/kernels/cpu/arena.h"

#include <algorithm>
#include <memory>

#include <c10/core/CPUAllocator.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include "core/memory.h"
#include "core/os/memory.h"

namespace burnish::cpu {
namespace {

constexpr size_t cache_line = 64;
constexpr size_t huge_page = size_t{2} << 20;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

/// Never destroyed, because tensors may be freed during exit.
Arena& arena() {
  static auto* const instance = new Arena;
  return *instance;
}

class ArenaAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    if (bytes < smallest_block) return c10::GetDefaultCPUAllocator()->allocate(bytes);
    void* block = arena().allocate(bytes);
    return {block, block, [](void* freed) { arena().release(freed); }, c10::Device(c10::kCPU)};
  }

  /// oneDNN takes its memory without a DataPtr.
  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override {
    return [](void* freed) {
      if (!arena().release(freed)) c10::GetDefaultCPUAllocator()->raw_deallocate(freed);
    };
  }

  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }

 private:
  /// malloc is quick below this size.
  static constexpr size_t smallest_block = size_t{32} << 10;
};

}  // namespace

Arena::~Arena() {
  for (const auto& [start, bytes] : regions_) ::munmap(start, bytes);
}

void* Arena::allocate(size_t bytes) {
  bytes = round_up(std::max<size_t>(bytes, 1), cache_line);
  const std::scoped_lock lock(mutex_);
  if (gaps_by_size_.empty() || gaps_by_size_.rbegin()->first < bytes) reserve(bytes);

  const auto [gap_bytes, start] = *gaps_by_size_.lower_bound({bytes, nullptr});
  remove_gap(gaps_.find(start));
  if (gap_bytes > bytes) add_gap(start + bytes, gap_bytes - bytes);
  in_use_[start] = bytes;
  return start;
}

bool Arena::release(void* block) {
  const std::scoped_lock lock(mutex_);
  const auto entry = in_use_.extract(static_cast<char*>(block));
  if (entry) add_gap(entry.key(), entry.mapped());
  return !entry.empty();
}

void Arena::trim() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [start, bytes] : gaps_) {
    // Only whole huge pages, so that none is split.
    void* first = start;
    size_t left = bytes;
    if (std::align(huge_page, huge_page, first, left) != nullptr) release_pages(first, left / huge_page * huge_page);
  }
}

void Arena::reserve(size_t bytes) {
  const size_t size = round_up(std::max(bytes, reserve_bytes_), huge_page);
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    throw OutOfMemory(fmt::format("out of memory: the system refused {} MiB more.", size >> 20),
                      "Pass --gradient_checkpointing or --use_peft, or lower --max_length.");
  }
  prefer_huge_pages(start, size);
  regions_.emplace_back(static_cast<char*>(start), size);
  add_gap(static_cast<char*>(start), size);
}

/// Joins it with the gaps on either side.
void Arena::add_gap(char* start, size_t bytes) {
  if (const auto after = gaps_.find(start + bytes); after != gaps_.end()) {
    bytes += after->second;
    remove_gap(after);
  }
  if (auto before = gaps_.lower_bound(start); before != gaps_.begin()) {
    --before;
    if (before->first + before->second == start) {
      start = before->first;
      bytes += before->second;
      remove_gap(before);
    }
  }
  gaps_[start] = bytes;
  gaps_by_size_.emplace(bytes, start);
}

void Arena::remove_gap(Gaps::iterator gap) {
  gaps_by_size_.erase({gap->second, gap->first});
  gaps_.erase(gap);
}

void use_arena_for_tensors() {
  // AddressSanitizer can only guard blocks that it hands out itself.
#ifndef BURNISH_SANITIZED
  static auto* const allocator = new ArenaAllocator;
  c10::SetCPUAllocator(allocator, /*priority=*/1);
#endif
}

void return_unused_memory() { arena().trim(); }

}  // namespace burnish::cpu
