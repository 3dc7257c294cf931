#pragma once

#include <algorithm>
#include <deque>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "ops/spans.h"
#include "sampler/page_table.h"

namespace burnish {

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
  /// The most that run in one round.
  int64_t most_at_once = std::numeric_limits<int32_t>::max();

  /// Appends the pages that have any position from `from` on, given the position of its first token.
  void add_rows(size_t pool, int64_t position, int64_t from, std::vector<Run>& rows) const;
};

/// What the samples of one prompt share: all of it but its last token, and its side input.
struct Prefix : CachedTokens {
  CachedTokens side_input = {.is_side_input = true};
  /// The sequences that need its pages.
  int64_t users = 0;
  /// See Segment. It holds for those sequences too.
  std::optional<bool> is_long;
  /// Whether the logits of all its tokens are wanted, so that it takes none from the pages of another prompt.
  bool is_scored = false;
  /// How many of its first pages the page table knows, and the block of the last.
  int64_t blocks = 0;
  uint64_t last_block = 0;
};

/// One sample. Its own tokens start with the last of its prompt, whose logits give the first of the completion.
struct Sequence : CachedTokens {
  Prefix* prefix = nullptr;
  size_t index = 0;
  /// How many tokens of its own it can come to hold in the cache.
  int64_t most_tokens = std::numeric_limits<int32_t>::max();
};

/// Decides what runs next, and who holds which pages. Sequences start in their order as room comes free. When the
/// pages run out, those that are paused and then the youngest give up their own, and later run their tokens again.
/// A prompt takes over the pages of any earlier one that starts alike, unless the model has a recurrent state or a side
/// input.
class Scheduler {
 public:
  struct Limits {
    /// Each with enough pages for any one sequence.
    std::vector<Pool> pools;
    int64_t running = 0;
    /// Of the prompts that start in one round. A longer one starts alone, and takes several rounds.
    int64_t new_tokens = 0;

    /// The most tokens of one prompt in a round. With whole pages, a prompt is cut alike whatever it takes over.
    [[nodiscard]] int64_t chunk() const { return std::max<int64_t>(new_tokens / page_rows, 1) * page_rows; }
  };

  /// The last tokens of what now counts as cached of `owner`: a sequence, its prefix, or that one's side input.
  struct Piece {
    Sequence* sequence;
    const CachedTokens* owner;
    std::span<const TokenId> tokens;
    /// Whether they end the sequence, which then draws its next token.
    bool draws;
  };

  explicit Scheduler(Limits limits);

  /// Queues a sequence, which must stay where it is until it is removed.
  void add(Sequence& sequence, bool goes_first = false);
  /// Stops a running sequence, which keeps its pages for as long as no other needs them.
  void pause(Sequence& sequence);
  /// Queues that again with other tokens, of which the first `kept` are as they were.
  void resume(Sequence& sequence, int64_t kept);
  /// Forgets a sequence, wherever it is.
  void remove(Sequence& sequence);

  /// The next round, with each piece after those that it reads; empty when no sequence is left to run.
  std::vector<Piece> next_round();

 private:
  [[nodiscard]] int64_t next_end(const CachedTokens& owner) const;
  [[nodiscard]] int64_t first_page_seen(size_t pool, int64_t cached) const;
  [[nodiscard]] int64_t missing_pages(const CachedTokens& owner, size_t pool) const;
  /// Whether all that the sequence needs for the next round fits, beside these spare pages of each pool.
  [[nodiscard]] bool has_room_for(Sequence& sequence, std::span<const int64_t> spare = {}) const;
  void grow(Sequence& sequence);
  /// Gives a prefix without pages those that have its first tokens already.
  void take_over(Prefix& prefix);
  /// Offers later prompts the pages that the next round fills.
  void offer(Prefix& prefix);
  /// Gives back the pages that no later token sees.
  void slide(CachedTokens& owner);
  void keep_first(CachedTokens& owner, int64_t tokens);
  void release(Sequence& sequence);
  /// Takes the pages of the last sequence to pause, other than this one. Returns false when there is none.
  bool evict_paused(const Sequence* spared = nullptr);
  /// Returns whether every running sequence found room.
  bool extend_running();
  void start_waiting();

  Limits limits_;
  bool shares_pages_ = false;
  PageTable table_;
  std::deque<Sequence*> waiting_;
  /// The oldest first.
  std::vector<Sequence*> running_;
  /// Those that hold pages and do not run. Some are waiting to.
  std::vector<Sequence*> paused_;
};

}  // namespace burnish
