#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/batch.h"
#include "engine/cost/batch_shape.h"
#include "ops/layout.h"

namespace burnish {

/// The segments that some groups of a batch run as. The examples of a group share their common start, and groups share
/// theirs, such as a system prompt, unless the batch has dropout: each group draws masks of its own.
class SegmentTree {
 public:
  /// The batch must outlive it. A group's dropout follows from the key and its index in the batch, and so not from
  /// how it was dealt.
  SegmentTree(const Batch& batch, std::span<const size_t> groups, std::optional<RandomKey> dropout_key = std::nullopt);

  [[nodiscard]] BatchShape shape() const;
  /// Its scored positions are in the order of their examples.
  [[nodiscard]] LayoutBuilder builder() const;
  [[nodiscard]] Layout lay_out(at::Device device = at::kCPU) const { return builder().build(device); }

  /// How many first tokens any of these groups share when they run together.
  static int64_t shared_by_all(const Batch& batch, std::span<const size_t> groups);

 private:
  struct Group;

  void share_starts(std::span<Group*> sorted, std::optional<size_t> parent);
  void add(const Group& group, std::optional<RandomKey> key);
  size_t append(const Segment& segment);
  [[nodiscard]] int64_t end_of(std::optional<size_t> segment) const { return segment ? ends_[*segment] : 0; }

  const Batch& batch_;
  std::vector<Segment> segments_;
  /// The position after each segment's last.
  std::vector<int64_t> ends_;
  std::vector<Segment> side_inputs_;
  /// Each example that runs, with the segment in which it ends.
  std::vector<std::pair<const Example*, size_t>> leaves_;
};

}  // namespace burnish
