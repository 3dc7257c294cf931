#include "ops/parallel/communicator.h"

#include <numeric>

#include "core/memory.h"
#include "ops/transfers.h"

namespace burnish {

Tensor Communicator::all_gather(const Tensor& x, const std::vector<int64_t>& counts) {
  const Tensor own = x.detach().narrow(0, 0, counts[rank_]).contiguous();
  Tensor all = rows_like(own, std::reduce(counts.begin(), counts.end()));
  std::vector<Message> sends(size_);
  for (int peer = 0; peer < size_; ++peer) sends[peer] = {own, peer};
  agree();
  start(sends, by_rank(all, counts))();
  return all;
}

Tensor rows_like(const Tensor& x, int64_t count) {
  std::vector<int64_t> shape = x.sizes().vec();
  shape[0] = count;
  return at::empty(shape, x.options());
}

std::vector<Communicator::Message> by_rank(const Tensor& x, const std::vector<int64_t>& counts) {
  std::vector<Communicator::Message> messages;
  for (const Tensor& part : x.split_with_sizes(counts)) messages.push_back({part, static_cast<int>(messages.size())});
  return messages;
}

void TransferGuard::attempt(const std::function<void()>& work) { has_memory_ = has_memory_ && completes(work); }

void TransferGuard::finish() const {
  if (!has_memory_) throw OutOfMemory("a rank ran out of memory while it exchanged tensors.");
}

}  // namespace burnish
