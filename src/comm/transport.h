#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "comm/group.h"

namespace c10d {
class Backend;
class Store;
}  // namespace c10d

namespace burnish {

/// Moves tensors between pairs of ranks. This is the one place that chooses a c10d backend: Gloo.
///
/// Only its sends and receives are used. They are several times faster than its collectives, take parts of unequal
/// size, and leave the order of a sum to us.
class Transport {
 public:
  /// Blocks until one transfer is complete, and holds its tensor. Throws PeerLost.
  using Wait = std::function<void()>;

  /// Collective. Connects to all other ranks, and listens on `address` alone.
  Transport(const c10::intrusive_ptr<c10d::Store>& store, int rank, int size, const std::string& address,
            WaitPolicy wait_policy);
  ~Transport();

  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;

  [[nodiscard]] const WaitPolicy& wait_policy() const { return wait_policy_; }

  /// Whether a tensor there can be sent and received as it is.
  [[nodiscard]] static bool reaches(at::Device device) { return device.is_cpu(); }

  /// Messages match only within a channel. Channel 0 exists from the start, and all ranks make the others together.
  int new_channel() { return ++last_channel_; }

  Wait send(const at::Tensor& x, int to, int channel);
  Wait receive(const at::Tensor& into, int from, int channel);

  [[nodiscard]] int64_t sent_bytes() const { return sent_bytes_; }

  /// Holds transfers that nobody will wait for. They cannot be withdrawn, so their memory must stay.
  void keep(std::vector<Wait> transfers);

 private:
  c10::intrusive_ptr<c10d::Backend> backend_;
  WaitPolicy wait_policy_;
  int last_channel_ = 0;
  std::atomic<int64_t> sent_bytes_ = 0;
  std::mutex kept_mutex_;
  std::vector<std::vector<Wait>> kept_;
};

}  // namespace burnish
