#include "sampler/scheduler.h"

#include <map>

#include <gtest/gtest.h>

#include "core/random.h"

namespace burnish {
namespace {

/// Plays a model on seeded prompts and lengths, with a cache that remembers whose position each row has.
struct Simulation {
  Simulation(RandomKey key, const Scheduler::Limits& limits) : prefixes(5), sequences(20) {
    for (size_t i = 0; i < prefixes.size(); ++i) prefixes[i].tokens.resize(key.with("stem").bits(i) % 200);
    for (size_t i = 0; i < sequences.size(); ++i) sequences[i] = {{.tokens = {0}}, &prefixes[i / 4], i};
    Scheduler scheduler(sequences, limits);
    for (auto round = scheduler.next_round(); !round.empty(); round = scheduler.next_round()) {
      int64_t running = 0;
      for (const auto& [prefix, sequence, tokens] : round) {
        const CachedTokens& cached_tokens = sequence != nullptr ? static_cast<const CachedTokens&>(*sequence) : *prefix;
        visit_rows(cached_tokens, [&](int64_t row, int64_t position) {
          EXPECT_LT(row, limits.pages * page_rows);
          if (position >= std::ssize(cached_tokens.tokens) - std::ssize(tokens))
            cache[row] = {&cached_tokens, position};
        });
        computed += std::ssize(tokens);
        if (sequence == nullptr) continue;
        ++running;
        for (const CachedTokens* read : {static_cast<const CachedTokens*>(prefix), &cached_tokens}) {
          visit_rows(*read, [&](int64_t row, int64_t position) { ASSERT_EQ(cache[row], std::pair(read, position)); });
        }
      }
      EXPECT_LE(running, limits.running);
      for (const auto& [prefix, sequence, tokens] : round) {
        if (sequence == nullptr) continue;
        sequence->done = sequence->tokens.size() > key.with("length").bits(sequence->index) % 200;
        sequence->tokens.push_back(0);
      }
    }
  }

  template <class Visit>
  static void visit_rows(const CachedTokens& cached_tokens, const Visit& visit) {
    std::vector<Run> runs;
    cached_tokens.add_rows(0, runs);
    for (const Run& run : runs) {
      for (int64_t i = 0; i < run.length; ++i) visit(run.row + i, run.position + i);
    }
  }

  [[nodiscard]] int64_t needed() const {
    int64_t tokens = 0;
    for (const Prefix& prefix : prefixes) tokens += std::ssize(prefix.tokens);
    for (const Sequence& sequence : sequences) {
      EXPECT_TRUE(sequence.done);
      tokens += std::ssize(sequence.tokens) - 1;
    }
    return tokens;
  }

  std::vector<Prefix> prefixes;
  std::vector<Sequence> sequences;
  std::map<int64_t, std::pair<const CachedTokens*, int64_t>> cache;
  int64_t computed = 0;
};

TEST(Scheduler, WithRoomComputesEachPromptAndEachTokenOnce) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    const Simulation simulation(RandomKey(seed), {.pages = 200, .running = 64, .new_tokens = 100});
    EXPECT_EQ(simulation.computed, simulation.needed());
  }
}

TEST(Scheduler, WithoutRoomTurnsSomeOutAndStillFinishesAll) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    const Simulation simulation(RandomKey(seed), {.pages = 9, .running = 7, .new_tokens = 100});
    EXPECT_GT(simulation.computed, simulation.needed());
  }
}

}  // namespace
}  // namespace burnish
