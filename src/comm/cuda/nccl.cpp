#include "comm/nccl.h"

#include <atomic>

#include <ATen/cuda/CUDAEvent.h>
#include <c10/cuda/CUDAStream.h>
#include <fmt/format.h>
#include <nccl.h>

#include "core/error.h"

namespace burnish {
namespace {

void check(ncclResult_t result) {
  if (result != ncclSuccess) throw Error(fmt::format("NCCL failed: {}.", ncclGetErrorString(result)), nccl_remedy);
}

class Library final : public Nccl {
 public:
  Library() = default;
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() override {
    if (communicator_ != nullptr) ncclCommAbort(communicator_);
  }

  std::string unique_id() override {
    ncclUniqueId id{};
    check(ncclGetUniqueId(&id));
    return {id.internal, sizeof id.internal};
  }

  void init_rank(const std::string& id, int size, int rank) override {
    ncclUniqueId own{};
    id.copy(own.internal, sizeof own.internal);
    ncclComm_t started = nullptr;
    check(ncclCommInitRank(&started, size, own, rank));
    communicator_ = started;
  }

  std::string async_error() override {
    // A new thread is on GPU 0, and would make a context there.
    std::ignore = cudaSetDevice(stream_.device_index());
    ncclResult_t result = ncclSuccess;
    if (communicator_ != nullptr) ncclCommGetAsyncError(communicator_, &result);
    return result == ncclSuccess ? "" : ncclGetErrorString(result);
  }

  void follow() override {
    at::cuda::CUDAEvent ready;
    ready.record();
    ready.block(stream_);
  }

  Mark mark() override {
    auto done = std::make_shared<at::cuda::CUDAEvent>();
    done->record(stream_);
    // A failed GPU is not NCCL's stall, and this rank's own thread meets that error.
    return {[done] { return cudaEventQuery(done->event()) != cudaErrorNotReady; },
            [done] { done->block(c10::cuda::getCurrentCUDAStream()); }};
  }

  void group_start() override { check(ncclGroupStart()); }
  void group_end() override { check(ncclGroupEnd()); }

  void all_gather(const void* own, void* all, size_t bytes_each) override {
    check(ncclAllGather(own, all, bytes_each, ncclUint8, communicator_, stream_));
  }
  void broadcast(void* data, size_t bytes, int root) override {
    check(ncclBcast(data, bytes, ncclUint8, root, communicator_, stream_));
  }
  void reduce_scatter(const float* all, float* own, size_t count_each) override {
    check(ncclReduceScatter(all, own, count_each, ncclFloat, ncclSum, communicator_, stream_));
  }
  void reduce(float* data, size_t count, int root) override {
    check(ncclReduce(data, data, count, ncclFloat, ncclSum, root, communicator_, stream_));
  }
  void send(const void* data, size_t bytes, int peer) override {
    check(ncclSend(data, bytes, ncclUint8, peer, communicator_, stream_));
  }
  void receive(void* data, size_t bytes, int peer) override {
    check(ncclRecv(data, bytes, ncclUint8, peer, communicator_, stream_));
  }

 private:
  std::atomic<ncclComm_t> communicator_ = nullptr;
  c10::cuda::CUDAStream stream_ = c10::cuda::getStreamFromPool(/*isHighPriority=*/true);
};

}  // namespace

std::unique_ptr<Nccl> load_nccl() { return std::make_unique<Library>(); }

}  // namespace burnish
