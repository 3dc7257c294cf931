#pragma once

#include <algorithm>
#include <deque>
#include <limits>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "core/example.h"
#include "ops/spans.h"

namespace burnish {

/// The cache is handed out in pages of this many tokens (Kwon et al., 2023).
constexpr int64_t page_rows = 64;

inline int64_t pages_for(int64_t tokens) { return (tokens + page_rows - 1) / page_rows; }

/// The pages of the layers that keep one kind of state.
struct Pool {
  KvKind kind;
  int64_t pages = 0;

  /// The most that a stretch of this many tokens holds at once, when `at_once` of them run in a round.
  [[nodiscard]] int64_t most_held(int64_t tokens, int64_t at_once = 1) const {
    if (kind.is_recurrent) return std::min<int64_t>(tokens, 1);
    return std::min(pages_for(tokens), pages_for(kind.window - 1 + at_once - 1) + 1);
  }
  [[nodiscard]] int64_t rows() const { return pages * (kind.is_recurrent ? 1 : page_rows); }
};

/// Tokens whose keys and values belong in the cache.
struct CachedTokens {
  /// Its pages in one pool. Those before the `first` have left the window, and were given back.
  struct Pages {
    int64_t first = 0;
    std::deque<int64_t> held;
  };

  std::vector<TokenId> tokens;
  bool is_side_input = false;
  /// How many of the tokens the cache has.
  int64_t cached = 0;
  /// For each pool.
  std::vector<Pages> pages;

  /// Appends the pages that have any position from `from` on, given the position of its first token.
  void add_rows(size_t pool, int64_t position, int64_t from, std::vector<Run>& rows) const;
};

/// What the samples of one prompt share: all of it but its last token, and its side input.
struct Prefix : CachedTokens {
  CachedTokens side_input = {.is_side_input = true};
  /// The running sequences that need it.
  int64_t users = 0;
  /// See Segment. It holds for those sequences too.
  std::optional<bool> is_long;
};

/// One sample. Its own tokens start with the last of its prompt, whose logits give the first of the completion.
struct Sequence : CachedTokens {
  Prefix* prefix = nullptr;
  size_t index = 0;
  /// How many tokens of its own it can come to hold in the cache.
  int64_t most_tokens = std::numeric_limits<int32_t>::max();
  bool done = false;
};

/// Decides what runs next, and who holds which pages. Sequences start in their order as room comes free, and leave when
/// they are done. When the pages run out, the youngest gives up its own, and later runs its tokens again.
class Scheduler {
 public:
  struct Limits {
    /// Each with enough pages for any one sequence.
    std::vector<Pool> pools;
    int64_t running = 0;
    /// Of the prompts that start in one round. A longer one starts alone, and takes several rounds.
    int64_t new_tokens = 0;

    /// The most tokens of one prompt in a round.
    [[nodiscard]] int64_t chunk() const { return std::max(new_tokens, page_rows); }
  };

  /// The last tokens of what now counts as cached of `owner`: a sequence, its prefix, or that one's side input.
  struct Piece {
    Sequence* sequence;
    const CachedTokens* owner;
    std::span<const TokenId> tokens;
    /// Whether they end the sequence, which then draws its next token.
    bool draws;
  };

  Scheduler(std::span<Sequence> sequences, Limits limits);

  /// The next round, with each piece after those that it reads; empty when all are done.
  std::vector<Piece> next_round();

  /// Drops what the cache has of a running sequence. It is the next to start, after this prefix.
  void restart(Sequence& sequence, Prefix& prefix);

 private:
  [[nodiscard]] int64_t next_end(const CachedTokens& owner) const;
  [[nodiscard]] int64_t missing_pages(const CachedTokens& owner, size_t pool) const;
  /// Whether all that the sequence needs for the next round fits, beside these spare pages of each pool.
  [[nodiscard]] bool has_room_for(Sequence& sequence, std::span<const int64_t> spare = {}) const;
  void grow(Sequence& sequence);
  /// Gives back the pages that no later token sees.
  void slide(CachedTokens& owner);
  void clear(CachedTokens& owner);
  void release(Sequence& sequence);
  /// Returns whether every running sequence found room.
  bool extend_running();
  void start_waiting();

  Limits limits_;
  std::deque<Sequence*> waiting_;
  /// The oldest first.
  std::vector<Sequence*> running_;
  /// Of each pool. The lowest go first, so that memory which is not needed is never touched.
  std::vector<std::set<int64_t>> free_pages_;
};

}  // namespace burnish
