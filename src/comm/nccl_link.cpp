// NCCL is called directly, since c10d's collectives on parts of unequal size would copy them.

#include <algorithm>
#include <atomic>

#include <ATen/cuda/CUDAEvent.h>
#include <c10/cuda/CUDAStream.h>
#include <fmt/format.h>
#include <nccl.h>

#include "comm/device_link.h"
#include "comm/watchdog.h"
#include "core/error.h"

namespace burnish {
namespace {

constexpr const char* remedy = "Set NCCL_DEBUG=WARN to see why, or pass --ddp_backend gloo to go through the host.";

void check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  throw Error(fmt::format("NCCL failed: {}.", ncclGetErrorString(result)), remedy);
}

/// Whether they are equal runs of one tensor, as NCCL's fastest collectives need.
bool are_even(const std::vector<at::Tensor>& parts) {
  const auto* const start = static_cast<const char*>(parts[0].const_data_ptr());
  const size_t bytes = parts[0].nbytes();
  for (size_t i = 0; i < parts.size(); ++i) {
    if (bytes == 0 || parts[i].nbytes() != bytes || parts[i].const_data_ptr() != start + i * bytes) return false;
  }
  return true;
}

class NcclLink final : public DeviceLink {
 public:
  NcclLink(const Group& group, const Patience& patience) : rank_(group.rank()) {
    const auto give_up = [rank = rank_, patience](const std::string& failure) {
      patience.give_up(
          fmt::format("NCCL has failed on replica {}: {}.\n{} If a rank is only slow, raise --ddp_timeout.", rank,
                      failure, remedy));
    };
    const auto find_error = [this, device = stream_.device_index()] {
      // A new thread is on GPU 0, and would make a context there.
      std::ignore = cudaSetDevice(device);
      return error();
    };
    watchdog_.emplace(patience.timeout, find_error, give_up);

    // Rank 0's failure is sent with its id, so that the others do not wait for it.
    ncclUniqueId id{};
    const ncclResult_t made = rank_ == 0 ? ncclGetUniqueId(&id) : ncclSuccess;
    group.all_gather_text({id.internal, sizeof id.internal})[0].copy(id.internal, sizeof id.internal);
    check(static_cast<ncclResult_t>(-group.least(-made)));

    watchdog_->watch([this] { return has_started_.load(); });
    const ncclResult_t started = ncclCommInitRank(&communicator_, group.size(), id, rank_);
    if (started != ncclSuccess) watchdog_.reset();
    check(started);
    has_started_ = true;
  }
  NcclLink(const NcclLink&) = delete;
  NcclLink& operator=(const NcclLink&) = delete;

  /// An orderly end would wait for ranks that may be gone.
  ~NcclLink() override {
    watchdog_.reset();
    ncclCommAbort(communicator_);
  }

  std::function<void()> all_gather(const std::vector<at::Tensor>& parts) override {
    return post(parts, [&] {
      if (are_even(parts)) {
        return check(ncclAllGather(parts[rank_].const_data_ptr(), parts[0].data_ptr(), parts[0].nbytes(), ncclUint8,
                                   communicator_, stream_));
      }
      for (int root = 0; root < std::ssize(parts); ++root) {
        if (parts[root].numel() == 0) continue;
        check(ncclBcast(parts[root].data_ptr(), parts[root].nbytes(), ncclUint8, root, communicator_, stream_));
      }
    });
  }

  std::function<void()> reduce_scatter(const std::vector<at::Tensor>& parts) override {
    require(parts[0].dtype() == at::kFloat, "sums over devices are in fp32");
    return post(parts, [&] {
      if (are_even(parts)) {
        return check(ncclReduceScatter(parts[0].const_data_ptr(), parts[rank_].data_ptr(), parts[0].numel(), ncclFloat,
                                       ncclSum, communicator_, stream_));
      }
      for (int root = 0; root < std::ssize(parts); ++root) {
        if (parts[root].numel() == 0) continue;
        void* const part = parts[root].data_ptr();
        check(ncclReduce(part, part, parts[root].numel(), ncclFloat, ncclSum, root, communicator_, stream_));
      }
    });
  }

 private:
  /// The result holds the tensors, so the allocator need not know of this stream.
  std::function<void()> post(const std::vector<at::Tensor>& parts, const std::function<void()>& calls) {
    at::cuda::CUDAEvent ready;
    ready.record();
    ready.block(stream_);
    check(ncclGroupStart());
    calls();
    check(ncclGroupEnd());
    auto done = std::make_shared<at::cuda::CUDAEvent>();
    done->record(stream_);
    // A failed GPU is not NCCL's stall, and this rank's own thread meets that error.
    watchdog_->watch([done] { return cudaEventQuery(done->event()) != cudaErrorNotReady; });
    return [done, parts] { done->block(c10::cuda::getCurrentCUDAStream()); };
  }

  /// One that NCCL has met in the background, such as a broken connection.
  [[nodiscard]] std::string error() const {
    ncclResult_t result = ncclSuccess;
    if (has_started_) ncclCommGetAsyncError(communicator_, &result);
    return result == ncclSuccess ? "" : ncclGetErrorString(result);
  }

  int rank_;
  std::atomic<bool> has_started_ = false;
  ncclComm_t communicator_ = nullptr;
  c10::cuda::CUDAStream stream_ = c10::cuda::getStreamFromPool(/*isHighPriority=*/true);
  std::optional<Watchdog> watchdog_;
};

}  // namespace

std::shared_ptr<DeviceLink> connect_nccl(const Group& group, const Patience& patience) {
  return std::make_shared<NcclLink>(group, patience);
}

}  // namespace burnish
