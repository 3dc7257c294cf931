#pragma once

#include <deque>
#include <limits>
#include <set>
#include <span>
#include <vector>

#include "core/example.h"
#include "ops/spans.h"

namespace burnish {

/// The cache is handed out in pages of this many tokens (Kwon et al., 2023).
constexpr int64_t page_rows = 64;

inline int64_t pages_for(int64_t tokens) { return (tokens + page_rows - 1) / page_rows; }

/// Tokens whose keys and values belong in the cache.
struct CachedTokens {
  std::vector<TokenId> tokens;
  std::vector<int64_t> pages;
  /// How many of the tokens the cache has.
  int64_t cached = 0;

  /// Appends where they all are, given the position of the first.
  void add_rows(int64_t position, std::vector<Run>& rows) const;
};

/// What the samples of one prompt share: all of it but its last token, or an encoder's input.
struct Prefix : CachedTokens {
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
    /// Enough for any one sequence.
    int64_t pages = 0;
    int64_t running = 0;
    /// Of the prompts that start in one round; a longer one starts alone.
    int64_t new_tokens = 0;
  };

  /// Tokens that the cache lacks: a prefix's, or those of a sequence that then draws its next.
  struct Piece {
    const Prefix* prefix;
    Sequence* sequence;
    std::span<const TokenId> tokens;
  };

  Scheduler(std::span<Sequence> sequences, const Limits& limits);

  /// The next round, with each prefix before its sequences; empty when all are done. Its tokens count as cached.
  std::vector<Piece> next_round();

  /// Drops what the cache has of a running sequence. It is the next to start, after this prefix.
  void restart(Sequence& sequence, Prefix& prefix);

 private:
  [[nodiscard]] static int64_t missing_pages(const CachedTokens& cached_tokens);
  void grow(CachedTokens& cached_tokens);
  void clear(CachedTokens& cached_tokens);
  void release(Sequence& sequence);
  /// Returns whether every running sequence found room.
  bool extend_running();
  void start_waiting();

  Limits limits_;
  std::deque<Sequence*> waiting_;
  /// The oldest first.
  std::vector<Sequence*> running_;
  /// The lowest go first, so that memory which is not needed is never touched.
  std::set<int64_t> free_pages_;
};

}  // namespace burnish
