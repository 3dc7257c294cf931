#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/example.h"
#include "core/random.h"
#include "ops/parallel/context_shard.h"
#include "ops/recurrence.h"
#include "ops/span_index.h"

namespace burnish {

/// The keys that each segment's queries read.
struct KeyMap {
  KeyMap(std::vector<AttentionSpan> all, at::Device device);

  std::vector<AttentionSpan> spans;
  /// Of the spans. The CPU has none.
  std::shared_ptr<const SpanIndex> index;
  /// Where the pass's new keys and values go in the cache, to which the spans' keys then refer. Undefined without one.
  Tensor cache_rows_L;
};

/// The shape of a micro-batch: flat tokens, cut into segments that form trees. A sequence is a path from a root to a
/// leaf, so what several have in common runs once. There is no padding, and no mask comes from a token's id.
struct Layout {
  Tensor tokens_T;
  Tensor positions_T;
  /// In the order of their rows. A parent comes before its children.
  std::vector<SegmentNode> segments;
  /// The rows whose hidden states the head reads.
  Tensor scored_N;
  /// The token that each of them should predict. Undefined when sampling: the head then gives their logits.
  Tensor targets_N;
  /// 32 random bits for each token, from which all its dropout masks follow. Undefined when dropout is off.
  Tensor dropout_keys_T;
  /// Under LongRoPE, 1 for the tokens of a sequence that is longer than the original context. Otherwise undefined.
  Tensor is_long_T;
  /// The layout of the side inputs, for a model that takes them. It is empty once a sampler has them cached.
  std::shared_ptr<const Layout> side;
  /// With a cache, for each kind that it has. Without one, all windows share the map of the kind that has none.
  std::map<KvKind, KeyMap> keys;
  Recurrence recurrence;
  /// How many of the last segments are filler: see LayoutBuilder::fill_up.
  size_t fillers = 0;
  /// Under context parallelism. The tensors above are then this rank's share, and only this knows how tokens connect.
  std::shared_ptr<const ContextShard> shard;

  /// Those of the whole micro-batch, and the parts of them that this rank has.
  [[nodiscard]] const std::vector<SegmentNode>& all_segments() const { return shard ? shard->segments : segments; }
  [[nodiscard]] std::vector<ContextShard::Piece> own_pieces() const;

  [[nodiscard]] const KeyMap& keys_for(KvKind kind) const;
};

/// Tokens that follow each other in a sequence.
struct Segment {
  std::span<const TokenId> tokens;
  /// The earlier segment that this one continues.
  std::optional<size_t> parent;
  /// Turns dropout on. Either all segments of a layout have a key, or none.
  std::optional<RandomKey> dropout_key;
  /// See Layout. This too is set for all segments or none.
  std::optional<bool> is_long;
  /// The segment of the side layout that it reads.
  std::optional<size_t> side_input;
  /// For a segment without a parent: how many tokens before it are in a cache.
  int64_t cached = 0;
};

class LayoutBuilder {
 public:
  /// Appends a segment, and returns its index.
  size_t add(const Segment& segment);

  /// The builder of the side inputs.
  LayoutBuilder& side();

  /// Has the head score `target` as the token after the one at `position`, in that segment or an ancestor.
  void score(size_t segment, int64_t position, TokenId target);
  /// Has the head give the logits after each of the segment's last `count` tokens.
  void sample_after(size_t segment, int64_t count = 1);

  /// In a sampler's pass, says where the keys that a segment reads are in the cache. Call it for each segment in turn.
  void read_cache(KvKind kind, size_t segment, std::vector<Run> rows);
  /// Says where the next new keys go: in these rows, from `position` on.
  void write_cache(KvKind kind, std::span<const Run> rows, int64_t position);
  /// Says which row of the recurrent pool the next segment starts from, if any, and in which its state ends up.
  void continue_state(std::optional<int64_t> from, int64_t to);

  /// A rank that runs a block together with others needs some tokens, even if it has no rows. This adds the `filler`,
  /// which is one token that nothing reads, until there are so many, and so many in the side inputs. If nothing else
  /// is scored, the first token is, so that a gradient of zero goes back through all blocks.
  void fill_up(int64_t tokens, int64_t side_tokens, Segment filler);

  [[nodiscard]] Layout build(at::Device device = at::kCPU) const;
  /// One rank's share, for a pass without a cache. Each rank must have a token. One without a scored position scores
  /// its first.
  [[nodiscard]] Layout build_shard(int rank, int ranks, at::Device device) const;

 private:
  struct CacheUse {
    std::vector<AttentionSpan> spans;
    std::vector<int64_t> written;
  };

  [[nodiscard]] std::vector<AttentionSpan> own_spans() const;
  [[nodiscard]] std::map<KvKind, KeyMap> key_maps(at::Device device) const;

  std::vector<SegmentNode> segments_;
  std::vector<int64_t> tokens_;
  std::vector<int64_t> positions_;
  std::vector<int64_t> scored_;
  std::vector<int64_t> targets_;
  std::vector<int64_t> dropout_keys_;
  std::vector<int64_t> is_long_;
  std::unique_ptr<LayoutBuilder> side_;
  std::vector<AttentionSpan> side_spans_;
  std::map<KvKind, CacheUse> cache_;
  std::vector<int64_t> states_from_;
  std::vector<int64_t> states_to_;
  size_t fillers_ = 0;
};

}  // namespace burnish
