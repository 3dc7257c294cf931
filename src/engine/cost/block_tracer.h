#pragma once

#include <array>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "engine/cost/batch_shape.h"
#include "engine/model_spec.h"
#include "engine/runtime.h"
#include "ops/kernels/trace.h"
#include "store/footprint.h"

namespace burnish {

namespace gpu {
class Backend;
}

/// What a block is run for. A linear loss has its gradient before the forward pass. A block that is recomputed differs
/// from one that keeps its graph only where it has several tiles.
enum class PassKind { score, sample, sample_folded, train, train_linear, recompute };

/// What one block takes of one rank for one micro-batch. Memory is in bytes on the device, less the weights.
struct BlockCost {
  double input = 0;
  /// What stays between its two passes, with the input.
  double graph = 0;
  /// The most at any moment, with those.
  double peak = 0;
  Work forward;
  Work backward;
};

/// Finds what a model's blocks cost by running them in a Trace. Of blocks that are alike, it runs the first.
class BlockTracer {
 public:
  using Sizes = std::unordered_map<const WeightSpec*, WeightBytes>;

  /// The model's blocks must outlive it. The sizes are those of whole weights, and so many ranks divide its experts.
  BlockTracer(const ModelSpec& model_spec, const RuntimeOptions& runtime, const Sizes& sizes, int expert_ranks);

  /// The costs of all blocks for one micro-batch.
  class Costs {
   public:
    const BlockCost& operator[](size_t block) const { return (*of_kinds_)[(*kind_of_)[block]]; }

   private:
    friend class BlockTracer;
    std::shared_ptr<const std::vector<BlockCost>> of_kinds_;
    const std::vector<size_t>* kind_of_ = nullptr;
  };

  /// It remembers its recent answers.
  [[nodiscard]] Costs operator()(const BatchShape& shape, PassKind pass_kind) const;

  /// Of the block's weights that are quantised or have an adapter.
  [[nodiscard]] double folded_elements(size_t block) const { return kinds_[kind_of_[block]].folded_elements; }

 private:
  struct Kind {
    const Block* block;
    /// What stands in for the value and the gradient of each of its weights.
    std::vector<std::pair<Matrix, Tensor>> weights;
    /// The same once a sampler has folded them.
    std::vector<std::pair<Matrix, Tensor>> folded;
    double folded_elements = 0;
  };
  /// A BatchShape in whole numbers, with the length of a usual sequence, as so many `times` a smaller one.
  struct Counts {
    int64_t tokens, side, scored, keys, length, times, tile;
    int sharers;

    auto operator<=>(const Counts&) const = default;
  };

  [[nodiscard]] Layout layout_of(const Counts& counts, PassKind pass_kind) const;
  [[nodiscard]] std::vector<BlockCost> trace(const Counts& counts, PassKind pass_kind) const;

  std::vector<Kind> kinds_;
  std::vector<size_t> kind_of_;
  at::Device device_;
  DType activations_;
  std::shared_ptr<const gpu::Backend> backend_;
  std::shared_ptr<const Kernels> gpu_kernels_;
  const Kernels* kernels_;
  bool drops_;
  int expert_ranks_;
  std::optional<Lesson> lesson_;
  bool has_side_input_ = false;
  std::optional<bool> is_long_;
  mutable std::map<std::pair<Counts, PassKind>, std::shared_ptr<const std::vector<BlockCost>>> known_;
};

}  // namespace burnish
