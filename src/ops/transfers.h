#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include <c10/core/Event.h>

#include "ops/tensor.h"

// Moving tensors between the host and a device without making either wait. On the CPU, all of it is done at once.

namespace burnish {

/// A small host tensor on the device.
Tensor upload(const Tensor& x, at::Device device);

/// Flat host memory that stays for a whole job, and that `device` can copy to and from in the background.
Tensor pinned_for(at::Device device, int64_t count, DType dtype);

/// Runs `work`, and returns false if memory ran out in it.
bool completes(const std::function<void()>& work);

/// A queue of copies beside the device's queue of kernels. Make their tensors before, and hold them until the queue has
/// been joined: the allocator knows only of the main queue.
class SideStream {
 public:
  /// The end of some work in the queue.
  class Mark {
   public:
    /// Kernels that are launched from now on wait for it.
    void join() const;
    /// The host waits for it.
    void wait() const;

   private:
    friend class SideStream;
    std::shared_ptr<c10::Event> event_;
  };

  explicit SideStream(at::Device device);
  SideStream(const SideStream&) = delete;
  SideStream& operator=(const SideStream&) = delete;
  /// Joins all its work, since an exception may have freed the tensors of some.
  ~SideStream();

  /// What `work` starts goes into this queue, after all kernels that have been launched so far.
  Mark run(const std::function<void()>& work) const;

  /// Starts copying `x` to the host. The result may be read after waiting for the mark.
  [[nodiscard]] std::pair<Tensor, Mark> download(const Tensor& x) const;

 private:
  std::optional<c10::Stream> stream_;
  mutable bool has_run_ = false;
};

}  // namespace burnish
