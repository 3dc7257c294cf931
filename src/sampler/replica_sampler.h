#pragma once

#include <map>
#include <memory>

#include "engine/policy.h"
#include "sampler/decoding_graphs.h"
#include "sampler/generation.h"
#include "sampler/sampler_memory.h"
#include "store/gathered.h"

namespace burnish {

/// One replica's part of a Sampler: its KV cache, and the rounds in which it runs its own sequences. Its stages all run
/// the same scheduler, and learn each token from the last. All ranks must make one at the same time.
class ReplicaSampler {
 public:
  /// See SamplerSettings for `is_batch_invariant`.
  ReplicaSampler(Policy& policy, const SamplerMemory& room, bool is_batch_invariant);

  /// Starts a sequence, or the next turn of one that it has. It writes into the generation, which must stay where it
  /// is.
  void start(size_t ticket, Generation& generation);
  void remove(size_t ticket);

  /// Runs up to this many rounds, and fewer when nothing is left. Returns false when memory ran out, after which it is
  /// of no use. All ranks must call it.
  [[nodiscard]] bool run(int64_t rounds);

  /// Writes to all of the cache that has been made so far, so that the system provides its memory now. No sequence may
  /// have run a whole page.
  void commit_cache();
  [[nodiscard]] int64_t tokens_run() const { return tokens_run_; }

 private:
  using Piece = Scheduler::Piece;
  struct Slot {
    Generation* generation = nullptr;
    std::shared_ptr<Prefix> prefix;
    Sequence sequence;
  };

  [[nodiscard]] std::optional<bool> is_long(const Generation& generation) const;
  /// Queues it from its first token.
  void enter(Slot& slot, bool goes_first);
  [[nodiscard]] const Generation& generation_of(const Piece& piece) const;
  /// How many rows of logits a piece has, and how many Choices are made of them.
  [[nodiscard]] static int64_t logits_of(const Piece& piece);
  [[nodiscard]] int64_t choices_of(std::span<const Piece> pieces) const;

  void lay_out(const Piece& piece, LayoutBuilder& builder) const;
  /// These two give none when memory ran out.
  std::optional<std::vector<Choice>> run_round(std::span<const Piece> round);
  std::optional<std::vector<Choice>> decode(std::span<const Piece> round);
  [[nodiscard]] std::vector<Choice> choose(std::span<const Piece> pieces, const Tensor& logits_NV) const;
  [[nodiscard]] std::vector<Choice> draw(std::span<const Piece> alike, const Tensor& logits_SV) const;
  void take(std::span<const Piece> round, std::span<const Choice> choices);

  Policy& policy_;
  const Ranks& ranks_;
  bool is_batch_invariant_;
  std::optional<Gathered> gathered_;
  /// Where each lease takes all peers, or tokens go to their experts, one that is done still takes part.
  bool in_lockstep_ = false;
  KvCache cache_;
  std::optional<DecodingGraphs> graphs_;
  std::optional<Scheduler> scheduler_;
  std::map<size_t, Slot> slots_;
  /// The samples of a prompt come one after another, and share it.
  std::weak_ptr<Prefix> last_prefix_;
  int64_t tokens_run_ = 0;
};

}  // namespace burnish
