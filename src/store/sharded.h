#pragma once

#include <algorithm>
#include <functional>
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
class Partition {
 public:
  Partition() = default;
  /// The runs are about equal, and start at multiples of `granule`.
  Partition(int64_t count, int64_t granule, Group group);
  /// Not cut at all.
  explicit Partition(int64_t count) : cuts_{0, count} {}

  /// The same cuts, of a tensor that has one element for every `covers` of this one's.
  [[nodiscard]] Partition coarser(int64_t covers) const;

  [[nodiscard]] const Group& group() const { return group_; }
  [[nodiscard]] Range all() const { return {0, cuts_.back()}; }
  [[nodiscard]] Range of(int rank) const { return {cuts_[rank], cuts_[rank + 1]}; }
  [[nodiscard]] Range own() const { return of(group_.rank()); }
  /// Views of each rank's run.
  [[nodiscard]] std::vector<Tensor> split(const Tensor& whole) const;

 private:
  Group group_;
  std::vector<int64_t> cuts_ = {0, 0};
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
