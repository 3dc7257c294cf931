#pragma once

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "comm/group.h"
#include "ops/tensor.h"

namespace burnish {

/// Consecutive elements of a flat tensor.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  [[nodiscard]] int64_t size() const { return end - begin; }
  [[nodiscard]] Tensor of(const Tensor& flat) const { return flat.narrow(0, begin, size()); }
  /// What it has of `other`, which may be nothing.
  [[nodiscard]] Range within(Range other) const {
    return {std::clamp(begin, other.begin, other.end), std::clamp(end, other.begin, other.end)};
  }
  [[nodiscard]] Range counted_from(int64_t start) const { return {begin - start, end - start}; }
};

/// Gives those elements of a tensor, flat and on the host. They are the caller's to keep.
using ReadRun = std::function<Tensor(Range)>;

/// A run of a tensor that is made of members with this many elements each, of which `read` gives runs.
Tensor read_members(Range range, int64_t each, DType dtype, const std::function<Tensor(size_t, Range)>& read);

/// A flat tensor cut into one run for each rank of a group. Runs may be empty.
///
/// Under expert parallelism it is first cut into sections, of which a rank knows only one. Ranges still count from the
/// start of the whole.
class Partition {
 public:
  Partition() = default;
  /// The runs are about equal, and start at multiples of `granule`.
  Partition(int64_t count, int64_t granule, Group group) : Partition({{0, count}}, 0, granule, std::move(group)) {}
  /// The same within each of some sections that follow each other. The group shares the one of that index.
  Partition(const std::vector<Range>& sections, int section, int64_t granule, Group group);
  /// Not cut at all.
  explicit Partition(int64_t count) : cuts_{0, count} {}

  /// The same cuts, of a tensor that has so many `elements` for every `covers` of this one's.
  [[nodiscard]] Partition coarser(int64_t covers, int64_t elements = 1) const;

  [[nodiscard]] const Group& group() const { return group_; }
  /// The group's section.
  [[nodiscard]] Range all() const { return {cuts_[first_], cuts_[first_ + group_.size()]}; }
  [[nodiscard]] Range of(int rank) const { return {cuts_[first_ + rank], cuts_[first_ + rank + 1]}; }
  [[nodiscard]] Range own() const { return of(group_.rank()); }
  /// Views of a tensor that has the group's section: of some of its elements, and of each rank's run.
  [[nodiscard]] Tensor view(const Tensor& whole, Range range) const {
    return range.counted_from(all().begin).of(whole);
  }
  [[nodiscard]] std::vector<Tensor> split(const Tensor& whole) const;
  /// Ranges that cover all sections, each with a peer that has it, where ranks hold a `whole` section or else a run.
  [[nodiscard]] std::vector<std::pair<Range, int>> holders(bool whole) const;

 private:
  Group group_;
  std::vector<int64_t> cuts_ = {0, 0};
  /// The first cut of the group's section.
  int first_ = 0;
};

/// A flat tensor of which a rank holds its own run, or all.
struct Sharded {
  Partition partition;
  bool whole = true;
  /// Its type and its home.
  at::TensorOptions options;
  /// Undefined until it is needed, and on the ranks of other stages.
  Tensor held;

  [[nodiscard]] Range held_range() const { return whole ? partition.all() : partition.own(); }
  /// A view of elements that it holds, counted from the start of the whole.
  [[nodiscard]] Tensor run(Range range) const { return held.narrow(0, range.begin - held_range().begin, range.size()); }
  [[nodiscard]] Tensor own() const { return run(partition.own()); }
  /// Makes it zeros, unless it is there.
  const Tensor& materialize();

  /// Room for all of it on a device, which is `held` itself if that will do.
  [[nodiscard]] Tensor room_on(at::Device device) const;
  /// Starts filling that room, which may be read once the transfers that this adds have ended. The whole group must
  /// call it.
  void fill(const Tensor& room, std::vector<Pending>& transfers) const;
};

}  // namespace burnish
