#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "core/example.h"

namespace burnish {

/// The cache is handed out in pages of this many tokens (Kwon et al., 2023).
constexpr int64_t page_rows = 64;

inline int64_t pages_for(int64_t tokens) { return (tokens + page_rows - 1) / page_rows; }

/// Which pages of each pool are in use, and which hold the start of a prompt that may come again. Such a page stays
/// when its last user has left, until a pool has no other.
class PageTable {
 public:
  /// A page's worth of a prompt. It is known by its tokens and by the block before it, so two never get mixed up.
  struct Block {
    uint64_t id = 0;
    /// In each pool, unless it has been taken for something else.
    std::vector<std::optional<int64_t>> pages;
  };
  using Tokens = std::span<const TokenId, page_rows>;
  /// Ids below this one are no block's, and so may stand before the first block of a prompt.
  static constexpr uint64_t first_id = 2;

  void add_pool(int64_t pages);

  [[nodiscard]] int64_t available(size_t pool) const;
  /// One of those, for a first user.
  int64_t take(size_t pool);
  /// Gives a block's page one more user, or any page one less.
  void hold(size_t pool, int64_t page);
  void drop(size_t pool, int64_t page);

  /// Null when there is none.
  [[nodiscard]] const Block* find(uint64_t before, Tokens tokens) const;
  /// Notes that these pages, one of each pool, have those tokens. Returns the block's id.
  uint64_t remember(uint64_t before, Tokens tokens, std::span<const int64_t> pages);

 private:
  using Blocks = std::map<std::pair<uint64_t, std::array<TokenId, page_rows>>, Block>;
  struct Page {
    int64_t users = 0;
    /// When the last of them left.
    uint64_t left_at = 0;
    std::optional<Blocks::iterator> block;
  };
  struct Pages {
    std::vector<Page> all;
    /// The lowest go first, so that memory which is not needed is never touched.
    std::set<int64_t> free;
    /// Those of blocks, by when their last user left.
    std::map<uint64_t, int64_t> unused;
  };

  static Blocks::key_type key_of(uint64_t before, Tokens tokens);

  std::vector<Pages> pools_;
  Blocks blocks_;
  uint64_t clock_ = first_id;
};

}  // namespace burnish
