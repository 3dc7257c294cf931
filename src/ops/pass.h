#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "ops/kernels/kernels.h"
#include "ops/layout.h"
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
  /// What the blocks of a side input run under. They use no cache.
  std::shared_ptr<const Pass> side = side_pass();
  mutable RotationMemo rotations = {};

 private:
  [[nodiscard]] std::shared_ptr<const Pass> side_pass() const {
    if (!layout.side) return nullptr;
    return std::make_shared<const Pass>(Pass{kernels, *layout.side, dtype, nullptr, is_batch_invariant});
  }
};

}  // namespace burnish
