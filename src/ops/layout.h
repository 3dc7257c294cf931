#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/example.h"
#include "core/random.h"
#include "ops/span_index.h"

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
  /// Under LongRoPE, 1 for the tokens of a sequence that is longer than the original context. Otherwise undefined.
  Tensor is_long_T;
  /// Where each token's keys and values go in the cache, to which the spans' keys then refer. Undefined without one.
  Tensor cache_rows_T;
  /// For an encoder-decoder: what the encoder reads, which may be nothing while sampling; and for each segment here,
  /// its queries with the keys of its source.
  std::shared_ptr<const Layout> source;
  std::vector<AttentionSpan> source_spans;
  /// Of `spans` and of `source_spans`. The CPU has none.
  std::shared_ptr<const SpanIndex> index;
  std::shared_ptr<const SpanIndex> source_index;
};

/// Tokens that follow each other in one sequence.
struct Segment {
  std::span<const TokenId> tokens;
  /// The earlier segment that this one continues. Several segments may continue the same one.
  std::optional<size_t> prefix;
  /// Turns dropout on. Either all segments of a layout have a key, or none.
  std::optional<RandomKey> dropout_key;
  /// See Layout. This too is set for all segments or none.
  std::optional<bool> is_long;
};

class LayoutBuilder {
 public:
  /// Appends a segment, and returns its index.
  size_t add(const Segment& segment);

  /// Appends the last tokens of a sequence whose positions are in these rows of the cache, theirs included.
  /// A layout has only segments of this kind, or none.
  size_t add_cached(std::span<const TokenId> tokens, std::vector<Run> rows, std::optional<bool> is_long = std::nullopt);

  /// The same for a whole sequence that attends to itself without the cache, as an encoder's does.
  size_t add_stored(std::span<const TokenId> tokens, const std::vector<Run>& rows);

  /// The builder of what an encoder reads.
  LayoutBuilder& source();
  [[nodiscard]] const std::vector<Run>& keys_of(size_t segment) const { return spans_.at(segment).keys; }
  /// Has the segment attend to these rows of the source, or of the cache.
  void read_source(size_t segment, std::vector<Run> keys);

  /// Has the head score `target` as the token after the one at `offset` in that segment.
  void score(size_t segment, int64_t offset, TokenId target);

  /// Has the head give the logits after the segment's last token.
  void sample_after(size_t segment);

  [[nodiscard]] Layout build(at::Device device = at::kCPU) const;

 private:
  Run append(std::span<const TokenId> tokens, int64_t position, std::optional<bool> is_long);

  std::vector<AttentionSpan> spans_;
  std::vector<int64_t> tokens_;
  std::vector<int64_t> positions_;
  std::vector<int64_t> scored_;
  std::vector<int64_t> targets_;
  std::vector<int64_t> dropout_keys_;
  std::vector<int64_t> is_long_;
  std::vector<int64_t> cache_rows_;
  std::unique_ptr<LayoutBuilder> source_;
  std::vector<AttentionSpan> source_spans_;
};

}  // namespace burnish
