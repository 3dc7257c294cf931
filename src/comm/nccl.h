#pragma once

#include <functional>
#include <memory>
#include <string>

#include "comm/group.h"

namespace burnish {

/// What the link needs of NCCL and of the stream that it runs on. It is kept thin, so that tests can stand in for it.
/// Each call is NCCL's of the same name, on bytes or on fp32 sums, and throws Error when that fails.
class Nccl {
 public:
  /// The end of the stream's work so far.
  struct Mark {
    /// Any thread may ask.
    std::function<bool()> has_ended;
    /// Makes the device's current stream wait for it.
    std::function<void()> join;
  };

  /// Aborts the communicator, since an orderly end would wait for ranks that may be gone.
  virtual ~Nccl() = default;

  virtual std::string unique_id() = 0;
  virtual void init_rank(const std::string& id, int size, int rank) = 0;
  /// One that NCCL has met in the background, such as a broken connection; or nothing. Any thread may ask.
  virtual std::string async_error() = 0;

  /// Makes the stream wait for the device's current one.
  virtual void follow() = 0;
  virtual Mark mark() = 0;

  virtual void group_start() = 0;
  virtual void group_end() = 0;
  virtual void all_gather(const void* own, void* all, size_t bytes_each) = 0;
  virtual void broadcast(void* data, size_t bytes, int root) = 0;
  virtual void reduce_scatter(const float* all, float* own, size_t count_each) = 0;
  virtual void reduce(float* data, size_t count, int root) = 0;
  virtual void send(const void* data, size_t bytes, int peer) = 0;
  virtual void receive(void* data, size_t bytes, int peer) = 0;
};

constexpr const char* nccl_remedy =
    "Set NCCL_DEBUG=WARN to see why, or pass --ddp_backend gloo to go through the host.";

/// The library itself, on the GPU that this process has selected.
std::unique_ptr<Nccl> load_nccl();

/// Links the devices of the group's ranks. All must call it. Throws Error on a rank where NCCL does not start. Should
/// it stall or fail later, the job is given up.
std::shared_ptr<DeviceLink> connect_nccl(std::unique_ptr<Nccl> nccl, const Group& group, const WaitPolicy& wait_policy);

}  // namespace burnish
