#pragma once

#include <functional>
#include <map>

#include "engine/policy.h"

namespace burnish {

/// Runs decoding steps as CUDA graphs. A step is hundreds of kernels, which take longer to launch one by one than to
/// run. Its inputs are copied into tensors that stay, so one graph serves every step with as many sequences.
///
/// On sim, a replay runs the step again from those tensors. That shows whether it depends on anything else.
class DecodingGraphs {
 public:
  /// The weights must stay where they are, and so must the cache.
  DecodingGraphs(Policy& policy, KvCache& cache) : policy_(policy), cache_(cache) {}

  /// Whether this policy's steps run on the device alone, with no word from the host or another rank.
  static bool suit(const Policy& policy);

  /// The size, at most half as large again, to which a step is filled up by repeating a sequence.
  static size_t padded(size_t sequences);

  /// For a step of one new token for each sequence. They are valid until the next call, and undefined when memory ran
  /// out.
  Tensor logits_of(const LayoutBuilder& step);

 private:
  struct Graph {
    Pass pass;
    Tensor logits_SV;
    /// Empty until a size comes up for the second time.
    std::function<void()> replay;
  };

  void run(Graph& graph);

  Policy& policy_;
  KvCache& cache_;
  /// By their sequences. All have room for `pages_` pages of each, in each pool.
  std::map<size_t, Graph> graphs_;
  std::map<KvKind, int64_t> pages_;
};

}  // namespace burnish
