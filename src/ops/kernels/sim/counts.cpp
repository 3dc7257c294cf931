#include "ops/kernels/sim/counts.h"

#include <algorithm>
#include <map>
#include <utility>

namespace burnish::sim {
namespace {

struct Tally {
  Counts counts;
  int depth = 0;
  /// The bytes at each address that the next launch uses.
  std::map<const void*, int64_t> used;
};

thread_local Tally tally;

}  // namespace

Counts take_counts() { return std::exchange(tally.counts, {}); }

Launch::Launch() { ++tally.depth; }

Launch::~Launch() {
  if (--tally.depth > 0) return;
  ++tally.counts.launches;
  for (const auto& [address, bytes] : tally.used) tally.counts.device_bytes += bytes;
  tally.used.clear();
}

void count_use(const Tensor& x) {
  int64_t& bytes = tally.used[x.const_data_ptr()];
  // An expanded tensor has more elements than memory.
  bytes = std::max(bytes, static_cast<int64_t>(std::min(x.nbytes(), x.storage().nbytes())));
}

void count_synchronisation() { tally.counts.synchronisations += tally.depth == 0 ? 1 : 0; }

void count_transfer(const Tensor& x) {
  tally.counts.bus_bytes += tally.depth == 0 ? static_cast<int64_t>(x.nbytes()) : 0;
}

}  // namespace burnish::sim
