#include "ops/kernels/cpu/arena.h"

#include <algorithm>
#include <span>

#include <gtest/gtest.h>

#include "core/random.h"

namespace burnish::cpu {
namespace {

TEST(Arena, LiveBlocksNeverOverlapAndFreedOnesJoinAgain) {
  constexpr size_t region = size_t{64} << 20;
  Arena arena(region);
  void* const start = arena.allocate(1);
  arena.release(start);

  const RandomKey key(5);
  std::vector<std::span<char>> blocks(40);
  for (uint64_t turn = 0; turn < 2000; ++turn) {
    const size_t slot = key.bits(2 * turn) % blocks.size();
    const auto mark = static_cast<char>(slot);
    if (!blocks[slot].empty()) {
      ASSERT_EQ(std::ranges::count(blocks[slot], mark), blocks[slot].size());
      arena.release(blocks[slot].data());
    }
    const size_t bytes = 1 + key.bits(2 * turn + 1) % 20'000;
    blocks[slot] = {static_cast<char*>(arena.allocate(bytes)), bytes};
    ASSERT_EQ(reinterpret_cast<uintptr_t>(blocks[slot].data()) % 64, 0);
    ASSERT_LT(blocks[slot].data() - static_cast<char*>(start), 1'000'000) << "memory is not reused";
    std::ranges::fill(blocks[slot], mark);
  }
  for (const auto& block : blocks) arena.release(block.data());
  EXPECT_EQ(arena.allocate(region), start);
}

TEST(Arena, TrimmingDropsFreedPagesAndNoOthers) {
  Arena arena;
  constexpr size_t bytes = (size_t{7} << 20) + 64;
  std::vector<std::span<char>> blocks(3);
  for (auto& block : blocks) std::ranges::fill(block = {static_cast<char*>(arena.allocate(bytes)), bytes}, 1);
  arena.release(blocks[1].data());
  arena.trim();
  EXPECT_EQ(std::ranges::count(blocks[0], 1) + std::ranges::count(blocks[2], 1), 2 * bytes);
  EXPECT_GE(std::ranges::count(blocks[1], 0), 4 << 20) << "a page that was handed back reads as zeros";
}

TEST(Arena, GrowsForABlockLargerThanItsReserve) {
  Arena arena(size_t{2} << 20);
  constexpr size_t bytes = size_t{9} << 20;
  const std::span first(static_cast<char*>(arena.allocate(bytes)), bytes);
  const std::span second(static_cast<char*>(arena.allocate(bytes)), bytes);
  std::ranges::fill(first, 1);
  std::ranges::fill(second, 2);
  EXPECT_EQ(std::ranges::count(first, 1), bytes);
}

}  // namespace
}  // namespace burnish::cpu
