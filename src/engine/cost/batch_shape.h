#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/pass.h"

namespace burnish {

/// How much a micro-batch runs. A mean of several need not be whole.
struct BatchShape {
  double tokens = 0;
  /// The rows of its side inputs.
  double side = 0;
  /// The positions at which the head is read.
  double scored = 0;
  /// Of a token and one that it attends to, whatever the window.
  double pairs = 0;
  /// The tokens again, with a shared prefix counted for each sequence that reads it.
  double keys = 0;
  /// The most tokens of one sequence.
  double longest = 0;
  /// Each segment's tokens times its keys, seen or not.
  double scores = 0;

  /// How it runs: among how many ranks its tokens are divided, and how many of a rank's go through a feed-forward at
  /// once. What follows keeps those of its left side.
  int sharers = 1;
  int64_t tile = std::numeric_limits<int64_t>::max();

  [[nodiscard]] TokenTiles tiles() const { return TokenTiles::of(std::llround(std::ceil(tokens / sharers)), tile); }

  [[nodiscard]] double size() const { return tokens + side; }

  BatchShape& operator+=(const BatchShape& other) {
    return *this = {tokens + other.tokens, side + other.side, scored + other.scored,
                    pairs + other.pairs,   keys + other.keys, std::max(longest, other.longest),
                    scores + other.scores, sharers,           tile};
  }
  /// The least that neither exceeds.
  [[nodiscard]] BatchShape covering(const BatchShape& other) const {
    return {std::max(tokens, other.tokens),
            std::max(side, other.side),
            std::max(scored, other.scored),
            std::max(pairs, other.pairs),
            std::max(keys, other.keys),
            std::max(longest, other.longest),
            std::max(scores, other.scores),
            sharers,
            tile};
  }
  /// To powers of two.
  [[nodiscard]] BatchShape rounded_up() const {
    const auto up = [](double count) { return std::exp2(std::ceil(std::log2(count))); };
    // Its sequences are no shorter for there being more tokens.
    const auto for_each_token = [&](double count) { return up(tokens) * up(count / std::max(tokens, 1.0)); };
    return {up(tokens), up(side), up(scored), for_each_token(pairs), up(keys), up(longest), for_each_token(scores),
            sharers,    tile};
  }
  [[nodiscard]] BatchShape divided(double parts) const {
    return {tokens / parts, side / parts,   scored / parts, pairs / parts, keys / parts,
            longest,        scores / parts, sharers,        tile};
  }
};

}  // namespace burnish
