#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <ATen/core/Tensor.h>

namespace burnish {

class Transport;

/// Transfers under way, which keep their tensors alive. A default-constructed one is already done.
///
/// Destroying it neither blocks nor throws, but the tensors of transfers that were not waited for are then held until
/// the job ends.
class Pending {
 public:
  Pending() = default;
  Pending(Pending&& other) noexcept = default;
  Pending& operator=(Pending other) noexcept;
  ~Pending();

  /// Blocks until they are complete. Throws PeerLost. A second call does nothing.
  void wait();

 private:
  friend class Group;

  std::shared_ptr<Transport> transport_;
  std::vector<std::function<void()>> steps_;
};

/// Some ranks of a job, numbered from 0. It is cheap to copy. A default-constructed one is this process alone.
///
/// Messages between two ranks match in the order posted, so all ranks must call collectives in the same order.
/// Nothing blocks before `wait`, and transfers make progress in the background. Tensors are contiguous, of any type
/// and on any device. An empty one is not sent.
class Group {
 public:
  Group() = default;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return static_cast<int>(members_.size()); }

  [[nodiscard]] Pending send(const at::Tensor& x, int to) const;
  [[nodiscard]] Pending receive(const at::Tensor& into, int from) const;

  /// Rank r fills `parts[r]` on every rank. The caller has filled `parts[rank()]`. Sizes may differ by rank.
  [[nodiscard]] Pending all_gather(const std::vector<at::Tensor>& parts) const;

  /// Adds the other ranks' `parts[rank()]` to this rank's, in rank order, at `wait`. Other parts are unchanged.
  [[nodiscard]] Pending reduce_scatter(const std::vector<at::Tensor>& parts) const;

  /// Sums in place, to the same bits on every rank. For small tensors: each rank receives all the others'.
  void all_reduce(const at::Tensor& x) const;

  void broadcast(const at::Tensor& x, int from) const;

  /// Every rank's bytes, by rank.
  [[nodiscard]] std::vector<std::string> all_gather_text(const std::string& mine) const;

 private:
  friend class World;

  void post_send(Pending& pending, const at::Tensor& x, int to) const;
  void post_send_to_all(Pending& pending, const at::Tensor& x) const;
  void post_receive(Pending& pending, const at::Tensor& into, int from) const;
  [[nodiscard]] int peer(int rank) const;

  std::shared_ptr<Transport> transport_;
  /// Their ranks in the world.
  std::vector<int> members_ = {0};
  int rank_ = 0;
  int channel_ = 0;
};

}  // namespace burnish
