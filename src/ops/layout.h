#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/example.h"
#include "core/random.h"
#include "ops/spans.h"
#include "ops/tensor.h"

namespace burnish {

/// The shape of a micro-batch: flat tokens plus segments. There is no padding, and no mask comes from a token's id.
struct Layout {
  Tensor tokens_T;
  Tensor positions_T;
  std::vector<AttentionSpan> spans;
  /// The rows whose hidden states the head reads.
  Tensor scored_N;
  /// The token that each of them should predict. Undefined when sampling: the head then gives their logits.
  Tensor targets_N;
  /// 32 random bits for each token, from which all its dropout masks follow. Undefined when dropout is off.
  Tensor dropout_keys_T;
  /// Where each token's keys and values go in the cache, to which the spans' keys then refer. Undefined without one.
  Tensor cache_rows_T;
};

/// Tokens that follow each other in one sequence.
struct Segment {
  std::span<const TokenId> tokens;
  /// The earlier segment that this one continues. Several segments may continue the same one.
  std::optional<size_t> prefix;
  /// Turns dropout on. Either all segments of a layout have a key, or none.
  std::optional<RandomKey> dropout_key;
};

class LayoutBuilder {
 public:
  /// Appends a segment, and returns its index.
  size_t add(const Segment& segment);

  /// Appends tokens that continue the `cached` tokens of a sequence whose cache rows start at `first_cache_row`.
  /// A layout has only segments of this kind, or none.
  size_t add_cached(std::span<const TokenId> tokens, int64_t first_cache_row, int64_t cached);

  /// Has the head score `target` as the token after the one at `offset` in that segment.
  void score(size_t segment, int64_t offset, TokenId target);

  /// Has the head give the logits after the segment's last token.
  void sample_after(size_t segment);

  [[nodiscard]] Layout build(at::Device device = at::kCPU) const;

 private:
  Run append(std::span<const TokenId> tokens, int64_t position);

  std::vector<AttentionSpan> spans_;
  std::vector<int64_t> tokens_;
  std::vector<int64_t> positions_;
  std::vector<int64_t> scored_;
  std::vector<int64_t> targets_;
  std::vector<int64_t> dropout_keys_;
  std::vector<int64_t> cache_rows_;
};

}  // namespace burnish
