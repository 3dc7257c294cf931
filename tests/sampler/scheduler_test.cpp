#include "sampler/scheduler.h"

#include <map>

#include <gtest/gtest.h>

#include "core/random.h"

namespace burnish {
namespace {

/// Plays a model on seeded prompts and lengths, with a cache that remembers whose position each row has.
struct Simulation {
  Simulation(RandomKey key, const Scheduler::Limits& limits) : prefixes(5), sequences(20), caches(limits.pools.size()) {
    for (size_t i = 0; i < prefixes.size(); ++i)
      prefixes[i].tokens.resize(key.with("stem").bits(i) % 200, static_cast<TokenId>(i));
    for (size_t i = 0; i < sequences.size(); ++i) sequences[i] = {{.tokens = {0}}, &prefixes[i / 4], i};
    Scheduler scheduler(limits);
    for (Sequence& sequence : sequences) scheduler.add(sequence);
    for (auto round = scheduler.next_round(); !round.empty(); round = scheduler.next_round()) {
      for (size_t pool = 0; pool < caches.size(); ++pool) {
        // A pass writes all its keys before it reads any.
        for (const Scheduler::Piece& piece : round) write(piece, pool, limits.pools[pool]);
        for (const Scheduler::Piece& piece : round) read(piece, pool, limits.pools[pool]);
      }
      EXPECT_LE(std::ranges::count_if(round, &Scheduler::Piece::draws), limits.running);
      for (const auto& [sequence, owner, tokens, draws] : round) {
        EXPECT_LE(std::ssize(tokens), limits.chunk());
        computed += std::ssize(tokens);
        if (!draws) continue;
        if (sequence->tokens.size() > key.with("length").bits(sequence->index) % 200) {
          scheduler.remove(*sequence);
          ++finished;
        }
        sequence->tokens.push_back(0);
      }
    }
  }

  void write(const Scheduler::Piece& piece, size_t index, const Pool& pool) {
    visit_rows(*piece.owner, index, piece.owner->cached - std::ssize(piece.tokens), [&](int64_t row, int64_t position) {
      EXPECT_LT(row, pool.pages * page_rows);
      caches[index][row] = {piece.owner, position};
    });
  }

  void read(const Scheduler::Piece& piece, size_t index, const Pool& pool) {
    const auto check = [&](const CachedTokens& owner, int64_t from) {
      visit_rows(owner, index, from,
                 [&](int64_t row, int64_t position) { ASSERT_EQ(caches[index][row], std::pair(&owner, position)); });
    };
    const int64_t first_seen = piece.owner->cached - std::ssize(piece.tokens) - pool.kind.window + 1;
    check(*piece.owner, first_seen);
    const Prefix& prefix = *piece.sequence->prefix;
    if (piece.owner != piece.sequence) return;
    ASSERT_EQ(prefix.cached, std::ssize(prefix.tokens));
    check(prefix, prefix.cached + first_seen);
  }

  template <class Visit>
  static void visit_rows(const CachedTokens& owner, size_t pool, int64_t from, const Visit& visit) {
    std::vector<Run> runs;
    owner.add_rows(pool, 0, from, runs);
    int64_t visited = 0;
    for (const Run& run : runs) {
      for (int64_t i = std::max<int64_t>(0, from - run.position); i < run.length; ++i, ++visited)
        visit(run.row + i, run.position + i);
    }
    EXPECT_EQ(visited, owner.cached - std::clamp<int64_t>(from, 0, owner.cached));
  }

  [[nodiscard]] int64_t needed() const {
    int64_t tokens = 0;
    for (const Prefix& prefix : prefixes) tokens += std::ssize(prefix.tokens);
    for (const Sequence& sequence : sequences) tokens += std::ssize(sequence.tokens) - 1;
    EXPECT_EQ(finished, sequences.size());
    return tokens;
  }

  std::vector<Prefix> prefixes;
  std::vector<Sequence> sequences;
  std::vector<std::map<int64_t, std::pair<const CachedTokens*, int64_t>>> caches;
  int64_t computed = 0;
  size_t finished = 0;
};

TEST(Scheduler, WithRoomComputesEachPromptAndEachTokenOnce) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    const Simulation simulation(RandomKey(seed), {.pools = {{.pages = 200}}, .running = 64, .new_tokens = 100});
    EXPECT_EQ(simulation.computed, simulation.needed());
  }
}

TEST(Scheduler, AWindowGivesBackThePagesThatItHasPassed) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    const auto repeats_work = [&](KvKind kind) {
      const Simulation simulation(RandomKey(seed), {.pools = {{kind, 2 + 4 * 2}}, .running = 4, .new_tokens = 1});
      return simulation.computed - simulation.needed();
    };
    EXPECT_LT(repeats_work({.window = 30}), repeats_work({})) << seed;
  }
}

TEST(Scheduler, WithoutRoomTurnsSomeOutAndStillFinishesAll) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    const Simulation simulation(RandomKey(seed),
                                {.pools = {{.pages = 9}, {{.window = 30}, 8}}, .running = 7, .new_tokens = 100});
    EXPECT_GT(simulation.computed, simulation.needed());
  }
}

}  // namespace
}  // namespace burnish
