#include "ops/kernels/sim/memory.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <mutex>
#include <utility>

#include <c10/core/CPUAllocator.h>
#include <fmt/format.h>

#include "core/memory.h"
#include "core/strings.h"
#include "ops/kernels/sim/device.h"
#include "ops/kernels/sim/streams.h"

namespace burnish::sim {
namespace {

struct Ledger {
  std::mutex mutex;
  int64_t capacity = std::numeric_limits<int64_t>::max();
  int64_t in_use = 0;
  int64_t peak = 0;
};

/// Never destroyed, because tensors may be freed during exit.
Ledger& ledger() {
  static auto* const instance = new Ledger;
  return *instance;
}

/// Bytes that are in use while it lives.
class Block {
 public:
  explicit Block(size_t bytes) : bytes_(static_cast<int64_t>(bytes)) {
    auto& [mutex, capacity, in_use, peak] = ledger();
    const std::scoped_lock lock(mutex);
    if (bytes_ > 0 && bytes_ > capacity - in_use) {
      throw OutOfMemory(
          fmt::format("the sim device is out of memory: {} asked for, with {} in use and device_memory at {}.",
                      counted(bytes_, "byte"), with_commas(in_use), with_commas(capacity)),
          "Raise --zero_stage, pass --offload_optimizer, --offload_params or --gradient_checkpointing, or "
          "lower --micro_batch_tokens.");
    }
    in_use += bytes_;
    peak = std::max(peak, in_use);
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() {
    if (host) forget_memory(host.data(), bytes_);
    const std::scoped_lock lock(ledger().mutex);
    ledger().in_use -= bytes_;
  }

  c10::Storage host;

 private:
  int64_t bytes_;
};

c10::DataPtr hand_out(std::unique_ptr<Block> block, c10::Storage host) {
  void* const data = host.mutable_data();
  block->host = std::move(host);
  return {data, block.release(), [](void* freed) { delete static_cast<Block*>(freed); }, label};
}

class Allocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    // Counted first, so that the host is never asked for what the device refuses.
    auto block = std::make_unique<Block>(bytes);
    return hand_out(std::move(block),
                    {c10::Storage::use_byte_size_t(), static_cast<int64_t>(bytes), c10::GetCPUAllocator()});
  }

  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
};

}  // namespace

c10::Allocator* allocator() {
  static auto* const instance = new Allocator;
  return instance;
}

c10::DataPtr adopt(c10::Storage host) {
  auto block = std::make_unique<Block>(host.nbytes());
  return hand_out(std::move(block), std::move(host));
}

void set_capacity(std::optional<int64_t> bytes) {
  const std::scoped_lock lock(ledger().mutex);
  ledger().capacity = bytes.value_or(INT64_MAX);
}

int64_t bytes_in_use() {
  const std::scoped_lock lock(ledger().mutex);
  return ledger().in_use;
}

int64_t peak_bytes() {
  const std::scoped_lock lock(ledger().mutex);
  return ledger().peak;
}

void reset_peak() {
  const std::scoped_lock lock(ledger().mutex);
  ledger().peak = ledger().in_use;
}

}  // namespace burnish::sim
