#include "store/sharded.h"

#include <algorithm>
#include <utility>

namespace burnish {

Tensor read_members(Range range, int64_t each, DType dtype, const std::function<Tensor(size_t, Range)>& read) {
  if (range.end <= each) return read(0, range).to(dtype);
  Tensor run = at::empty({range.size()}, dtype);
  for (int64_t i = range.begin / each; i * each < range.end; ++i) {
    const Range part = range.within({i * each, (i + 1) * each});
    part.counted_from(range.begin).of(run).copy_(read(i, part.counted_from(i * each)));
  }
  return run;
}

Partition::Partition(const std::vector<Range>& sections, int section, int64_t granule, Group group)
    : group_(std::move(group)), cuts_{0}, first_(section * group_.size()) {
  for (const Range& range : sections) {
    const int64_t granules = (range.size() + granule - 1) / granule;
    for (int rank = 1; rank <= group_.size(); ++rank)
      cuts_.push_back(std::min(range.end, range.begin + granules * rank / group_.size() * granule));
  }
}

Partition Partition::coarser(int64_t covers, int64_t elements) const {
  Partition result = *this;
  for (int64_t& cut : result.cuts_) cut = (cut + covers - 1) / covers * elements;
  return result;
}

std::vector<Tensor> Partition::split(const Tensor& whole) const {
  std::vector<Tensor> runs(group_.size());
  for (int rank = 0; rank < group_.size(); ++rank) runs[rank] = view(whole, of(rank));
  return runs;
}

std::vector<std::pair<Range, int>> Partition::holders(bool whole) const {
  const int size = group_.size();
  const int sections = static_cast<int>(cuts_.size() - 1) / size;
  const int step = whole ? size : 1;
  std::vector<std::pair<Range, int>> found;
  for (int i = 0; i < sections * size; i += step)
    found.emplace_back(Range{cuts_[i], cuts_[i + step]}, i % size * sections + i / size);
  return found;
}

const Tensor& Sharded::materialize() {
  if (!held.defined()) held = at::zeros({held_range().size()}, options);
  return held;
}

Tensor Sharded::room_on(at::Device device) const {
  return whole && held.device() == device ? held : at::empty({partition.all().size()}, options.device(device));
}

void Sharded::fill(const Tensor& room, std::vector<Pending>& transfers) const {
  if (room.is_same(held)) return;
  partition.view(room, held_range()).copy_(held, /*non_blocking=*/true);
  if (!whole) transfers.push_back(partition.group().all_gather(partition.split(room)));
}

}  // namespace burnish
