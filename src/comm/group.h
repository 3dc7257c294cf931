#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include <ATen/core/Tensor.h>

namespace burnish {

class DeviceLink;
class Transport;

/// How long a rank waits for another, and what it does when that wait cannot throw.
struct WaitPolicy {
  std::chrono::seconds timeout{1800};
  /// Ends the whole job with this message. Any thread may call it.
  std::function<void(const std::string&)> give_up;
};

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
  /// The first of some ranks that do not exist, to plan for. It can send nothing.
  static Group assumed(int size);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return static_cast<int>(members_.size()); }

  /// For a group of several.
  [[nodiscard]] const WaitPolicy& wait_policy() const;
  /// All that this process has sent so far, in any group, but for what took a device's link.
  [[nodiscard]] int64_t sent_bytes() const;

  [[nodiscard]] Pending send(const at::Tensor& x, int to) const;
  [[nodiscard]] Pending receive(const at::Tensor& into, int from) const;

  /// Rank r fills `parts[r]` on every rank. The caller has filled `parts[rank()]`. Sizes may differ by rank.
  [[nodiscard]] Pending all_gather(const std::vector<at::Tensor>& parts) const;

  /// Adds the other ranks' `parts[rank()]` to this rank's, in a fixed order, by `wait`. Other parts are unchanged.
  [[nodiscard]] Pending reduce_scatter(const std::vector<at::Tensor>& parts) const;

  /// The transfers that `work` starts are one launch on a device's link. It may wait for none of them.
  void together(const std::function<void()>& work) const;

  /// Sums in place, to the same bits on every rank. For small tensors: each rank receives all the others'.
  void all_reduce(const at::Tensor& x) const;

  void broadcast(const at::Tensor& x, int from) const;

  /// Every rank's bytes, by rank.
  [[nodiscard]] std::vector<std::string> all_gather_text(const std::string& mine) const;

  /// Whether it is true on every rank.
  [[nodiscard]] bool all_agree(bool mine) const;
  /// Returns once every rank has come this far.
  void barrier() const { std::ignore = all_agree(true); }
  [[nodiscard]] int64_t least(int64_t mine) const;

  /// Gathers and reduces about this many numbers on a device, and returns whether every rank got the right ones.
  [[nodiscard]] bool round_trip(at::Device device, int64_t count) const;

  /// From now on, gathers and reductions of tensors on that device take the link, unless a round trip through it goes
  /// wrong. Returns whether they do. All ranks must call it.
  bool adopt(std::shared_ptr<DeviceLink> link, at::Device device);
  /// The same for a group that only sends from each rank to those on one side of it. `step` is 1 or -1.
  bool adopt_one_way(std::shared_ptr<DeviceLink> link, at::Device device, int step);
  /// Where a tensor of that device must be to be sent without a copy.
  [[nodiscard]] at::Device carries_on(at::Device device) const {
    return link_ && device == linked_device_ ? device : at::kCPU;
  }

 private:
  friend class World;

  void post_send(Pending& pending, const at::Tensor& x, int to) const;
  void post_send_to_all(Pending& pending, const at::Tensor& x) const;
  void post_receive(Pending& pending, const at::Tensor& into, int from) const;
  [[nodiscard]] int peer(int rank) const;
  [[nodiscard]] Pending pending_on(std::function<void()> wait) const;
  [[nodiscard]] bool is_linked(const at::Tensor& x) const { return link_ && x.device() == linked_device_; }

  std::shared_ptr<Transport> transport_;
  /// Their ranks in the world.
  std::vector<int> members_ = {0};
  int rank_ = 0;
  int channel_ = 0;
  std::shared_ptr<DeviceLink> link_;
  at::Device linked_device_ = at::kCPU;
};

/// Whether every rank sees what the first writes into its folder, which must exist. All ranks must call it.
bool is_shared(const std::filesystem::path& folder, const Group& ranks);

/// Moves a group's tensors from device to device, without the host. Each call is as in Group, starts after the work in
/// the device's current queue, and returns what makes later work wait for it.
class DeviceLink {
 public:
  virtual ~DeviceLink() = default;

  virtual std::function<void()> all_gather(const std::vector<at::Tensor>& parts) = 0;
  virtual std::function<void()> reduce_scatter(const std::vector<at::Tensor>& parts) = 0;
  virtual std::function<void()> send(const at::Tensor& x, int to) = 0;
  virtual std::function<void()> receive(const at::Tensor& into, int from) = 0;
  virtual void together(const std::function<void()>& work) = 0;
};

}  // namespace burnish
