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

Partition::Partition(int64_t count, int64_t granule, Group group) : group_(std::move(group)), cuts_{0} {
  const int64_t granules = (count + granule - 1) / granule;
  for (int rank = 1; rank <= group_.size(); ++rank) {
    cuts_.push_back(std::min(count, granules * rank / group_.size() * granule));
  }
}

Partition Partition::coarser(int64_t covers) const {
  Partition result = *this;
  for (int64_t& cut : result.cuts_) cut = (cut + covers - 1) / covers;
  return result;
}

std::vector<Tensor> Partition::split(const Tensor& whole) const {
  std::vector<Tensor> runs(group_.size());
  for (int rank = 0; rank < group_.size(); ++rank) runs[rank] = of(rank).of(whole);
  return runs;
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
  held_range().of(room).copy_(held, /*non_blocking=*/true);
  if (!whole) transfers.push_back(partition.group().all_gather(partition.split(room)));
}

}  // namespace burnish
