#pragma once

#include <cstdint>
#include <span>

#include "data/rows.h"

namespace burnish {

enum class PackingStrategy {
  /// Best fit decreasing (Ding et al., 2024). No example may be longer than a row.
  bfd,
  /// The same, after cutting longer examples into pieces.
  bfd_split,
  /// In order, cutting an example wherever a row is full.
  wrapped,
  /// First fit decreasing, as in LLaMA-Factory. No example may be longer than a row.
  ffd,
  /// As LLaMA-Factory pre-trains: each row is one example, cut from the texts in a line. The rest is left out.
  joined,
};

inline bool splits_examples(PackingStrategy strategy) {
  return strategy != PackingStrategy::bfd && strategy != PackingStrategy::ffd;
}

/// Fills rows of at most `capacity` tokens with the examples that the peers would put in them, in the same order. Each
/// of the `examples` is a row of one. Those without a target take up room, as in TRL, and are then left out. `opening`
/// is what the tokenizer puts before a text: `joined` takes it off each.
Rows pack(const Rows& examples, int64_t capacity, PackingStrategy strategy, std::span<const TokenId> opening = {});

/// At most `length` tokens from `begin` on, as an example of their own, whose first token is thus no target.
Example piece_of(const Example& example, int64_t begin, int64_t length);

}  // namespace burnish
