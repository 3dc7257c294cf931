#pragma once

#include <cstdint>
#include <vector>

#include "ops/spans.h"

namespace burnish {

/// Flat tokens cut into blocks, which are dealt to ranks in zigzag order (Brandon et al., 2023): forth, back, and so
/// on. Each rank then has as many early tokens as late ones, and so as much causal attention to do.
class TokenBlocks {
 public:
  /// It may be empty.
  struct Block {
    /// Its first row among all tokens, and among those of its rank.
    int64_t first = 0;
    int64_t local = 0;
    int64_t length = 0;
    int rank = 0;

    [[nodiscard]] int64_t end() const { return first + length; }
  };
  /// Where a token is.
  struct Place {
    int rank = 0;
    int64_t row = 0;
  };

  /// The ranks' shares differ by at most one token. Each has 2 to 8 blocks, and more than 2 only if they then have
  /// `least_length`.
  TokenBlocks(int64_t tokens, int ranks, int64_t least_length);

  [[nodiscard]] int ranks() const { return ranks_; }
  /// How many blocks each has.
  [[nodiscard]] int slots() const { return static_cast<int>(blocks_.size()) / ranks_; }
  [[nodiscard]] const Block& at(int rank, int slot) const { return blocks_[slot * ranks_ + in_turn(rank, slot)]; }
  [[nodiscard]] int64_t rows_of(int rank) const { return at(rank, slots() - 1).local + at(rank, slots() - 1).length; }
  [[nodiscard]] Place find(int64_t row) const;

  /// One rank's elements of something that has one for each token, or else none at all.
  [[nodiscard]] std::vector<int64_t> share_of(int rank, const std::vector<int64_t>& all) const;

 private:
  [[nodiscard]] int in_turn(int rank, int slot) const { return slot % 2 == 0 ? rank : ranks_ - 1 - rank; }

  int ranks_;
  /// In the order of their rows.
  std::vector<Block> blocks_;
};

/// What a run has of the rows from `begin` to `end`. Its length is 0 if that is nothing.
Run clipped(const Run& run, int64_t begin, int64_t end);

}  // namespace burnish
