// NCCL is called directly, since c10d's collectives on parts of unequal size would copy them.

#include <algorithm>

#include <ATen/cuda/CUDAEvent.h>
#include <c10/cuda/CUDAStream.h>
#include <fmt/format.h>
#include <nccl.h>

#include "comm/device_link.h"
#include "core/error.h"

namespace burnish {
namespace {

void check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  throw Error(fmt::format("NCCL failed: {}.", ncclGetErrorString(result)),
              "Set NCCL_DEBUG=WARN to see why, or pass --ddp_backend gloo to go through the host.");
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
  explicit NcclLink(const Group& group) : rank_(group.rank()) {
    ncclUniqueId id{};
    if (rank_ == 0) check(ncclGetUniqueId(&id));
    group.all_gather_text({id.internal, sizeof id.internal})[0].copy(id.internal, sizeof id.internal);
    check(ncclCommInitRank(&communicator_, group.size(), id, rank_));
  }
  NcclLink(const NcclLink&) = delete;
  NcclLink& operator=(const NcclLink&) = delete;

  /// An orderly end would wait for ranks that may be gone.
  ~NcclLink() override { ncclCommAbort(communicator_); }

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
    return [done, parts] { done->block(c10::cuda::getCurrentCUDAStream()); };
  }

  int rank_;
  ncclComm_t communicator_ = nullptr;
  c10::cuda::CUDAStream stream_ = c10::cuda::getStreamFromPool(/*isHighPriority=*/true);
};

}  // namespace

std::shared_ptr<DeviceLink> connect_nccl(const Group& group) { return std::make_shared<NcclLink>(group); }

}  // namespace burnish
