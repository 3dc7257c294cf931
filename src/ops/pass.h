#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>

#include "ops/kernels/kernels.h"
#include "ops/layout.h"
#include "ops/parallel/communicator.h"
#include "ops/rotation.h"

namespace burnish {

/// What layers keep of the tokens that a sampler has already run, in rows that the sampler assigns.
struct KvCache {
  /// Of each pool.
  std::map<KvKind, int64_t> rows;
  /// A layer's keys and its values, or the tokens before its convolution and its recurrent state. They are made when it
  /// first writes some.
  std::map<std::pair<KvKind, int64_t>, std::pair<Tensor, Tensor>> layers;
};

/// A teacher's distributions, which the head is scored by in place of the targets.
struct Lesson {
  /// Of some of the scored positions, from `begin` to `end`.
  std::function<Tensor(int64_t begin, int64_t end)> logits;
  /// 0 is the divergence KL(teacher, student), and 1 the reverse. Between them it is the generalised Jensen-Shannon
  /// divergence (Agarwal et al., 2024), from a mixture in which the teacher has this share.
  double beta = 1;
};

/// How the tokens of a pass are cut for a layer's feed-forward. Each tile has at least one, and the last takes the
/// rest.
struct TokenTiles {
  /// More would save little beside the residual stream.
  static constexpr int64_t most = 32;

  /// For so many tokens, in tiles of this length or more.
  static TokenTiles of(int64_t tokens, int64_t least_length) {
    const int64_t length = std::max(least_length, (tokens + most - 1) / most);
    return {length, tokens > length ? (tokens + length - 1) / length : 1};
  }

  int64_t length = std::numeric_limits<int64_t>::max();
  int64_t count = 1;
};

/// All that a block knows besides its weights and its input. It must outlive the graphs that are recorded under it.
struct Pass {
  const Kernels& kernels;
  Layout layout;
  /// Of the activations.
  DType dtype = at::kFloat;
  /// Only while sampling.
  KvCache* cache = nullptr;
  /// Whether a token must get the same bits whichever others share the pass.
  bool is_batch_invariant = false;
  /// Divides the logits that targets are scored by.
  double temperature = 1;
  /// With it, a target's score is its log-prob mixed with this share of the mean one of all tokens.
  double label_smoothing = 0;
  /// The gradient of the log-probs, when the loss is linear in them and it is known before they are. The head then
  /// differentiates each tile of logits while it has it, and computes none twice.
  Tensor known_gradient_N;
  /// Whether the loss also depends on the entropies. No gradient is then known beforehand.
  bool differentiates_entropy = false;
  std::optional<Lesson> lesson;
  TokenTiles tiles = {};
  /// What the blocks of a side input run under. They use no cache.
  std::shared_ptr<Pass> side = side_pass();
  mutable RotationMemo rotations = {};

  // The walk sets the rest.

  /// The ranks that have the other tokens of a layout with a shard, and those that hold the other experts.
  Communicator* context = nullptr;
  Communicator* experts = nullptr;
  /// Whether a block runs again only for its graph, so that nothing reads its output.
  bool recomputes = false;

  void connect(Communicator* context_ranks, Communicator* expert_ranks) {
    context = context_ranks;
    experts = expert_ranks;
    if (side) side->connect(context, experts);
  }

  void start_recomputing() {
    recomputes = true;
    if (side) side->start_recomputing();
  }

  /// For ops that treat each token by itself, on some rows that have these dropout keys.
  [[nodiscard]] Pass for_rows(const Tensor& dropout_keys) const {
    return {.kernels = kernels,
            .layout = {.dropout_keys_T = dropout_keys},
            .dtype = dtype,
            .is_batch_invariant = is_batch_invariant,
            .experts = experts};
  }

 private:
  [[nodiscard]] std::shared_ptr<Pass> side_pass() const {
    if (!layout.side) return nullptr;
    return std::make_shared<Pass>(Pass{.kernels = kernels,
                                       .layout = *layout.side,
                                       .dtype = dtype,
                                       .is_batch_invariant = is_batch_invariant,
                                       .tiles = TokenTiles::of(layout.side->tokens_T.size(0), tiles.length)});
  }
};

}  // namespace burnish
