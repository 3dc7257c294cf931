#pragma once

#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <vector>

#include "engine/batch.h"
#include "engine/policy.h"
#include "sampler/generation.h"
#include "sampler/sampler_memory.h"

namespace burnish {

class ReplicaSampler;

struct SamplerSettings {
  /// The completions of each prompt.
  size_t samples = 1;
  /// What the first prompt counts as, for its draws.
  size_t first_prompt = 0;
  SamplerLimits limits;
  /// Is told when memory has run out, and the sampler goes on with its limits halved.
  std::function<void()> on_retry;
  /// Whether on a CPU no bit of a sequence may depend on which others run, or have run. That costs some speed.
  bool is_batch_invariant = false;
};

/// Continues sequences by continuous batching over a paged KV cache, and keeps the cache of one between its turns. The
/// weights must not change while it holds memory. Every rank must call it alike, and gets the same.
class Sampler {
 public:
  using Ticket = size_t;

  /// It takes memory as for `settings.samples` completions of each of these prompts, and can run none that needs more
  /// than the longest. They and the sampling must outlive it.
  Sampler(Policy& policy, Examples prompts, const Sampling& sampling, SamplerSettings settings);
  /// One for any sequences of up to `length` tokens, of which each replica is to hold about `count` at a time.
  Sampler(Policy& policy, int64_t length, size_t count, Sampling sampling, SamplerSettings settings);
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;
  ~Sampler();

  /// Queues a sequence on one replica. The sampling must outlive it. Tickets count up from 0.
  Ticket submit(const Example& prompt, const Sampling& sampling, RandomKey key, int replica = 0);
  /// Starts the next turn of one that is done, and whose sampling has turns. What the cache has of `prompt` stays.
  /// Without a key of its own, the turn goes on with the draws of the last.
  void resume(Ticket ticket, std::vector<TokenId> prompt, int64_t most_tokens, std::optional<RandomKey> key = {});
  /// Ends a sequence if it still runs, and forgets it.
  void cancel(Ticket ticket);

  /// Runs up to this many rounds, each with a token for every running sequence. Returns those that have drawn any.
  /// Throws OutOfMemory when not even one sequence at a time fits.
  std::vector<Ticket> step(int64_t rounds = std::numeric_limits<int64_t>::max());

  [[nodiscard]] const Generation& operator[](Ticket ticket) const { return entries_.at(ticket).generation; }
  /// Those that this replica has run, prompts included.
  [[nodiscard]] int64_t tokens_run() const;

  /// Takes all its memory now, rather than as it comes to need it. It must have run nothing yet.
  void commit_memory();
  /// Gives it back. The next step takes it again, and runs the unfinished sequences up to where they were.
  void release_memory();

 private:
  struct Entry {
    Generation generation;
    /// How many of its turn's tokens all ranks know.
    size_t shared = 0;
  };

  void start(Ticket ticket);
  std::vector<Ticket> share_new_tokens();

  Policy& policy_;
  const Ranks& ranks_;
  SamplerSettings settings_;
  Example placeholder_;
  /// The work that it is sized for.
  std::vector<const Example*> prompts_;
  Sampling sampling_;
  std::map<Ticket, Entry> entries_;
  Ticket next_ticket_ = 0;
  std::unique_ptr<ReplicaSampler> replica_;
};

}  // namespace burnish
