#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ops/tensor.h"

namespace burnish {

/// What an op knows of the ranks that run a block with it. All of them run the same ops in the same order.
///
/// An op that exchanges tensors makes all its buffers, then calls `agree`, and from then on completes its transfers
/// whatever happens: see TransferGuard. So a rank that runs out of memory leaves no other waiting.
class Communicator {
 public:
  struct Message {
    /// Contiguous, and perhaps empty.
    Tensor x;
    int peer = 0;
  };
  /// Ends some transfers. Call it once, before their tensors are read or written again.
  using Wait = std::function<void()>;

  Communicator(int rank, int size) : rank_(rank), size_(size) {}
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  virtual ~Communicator() = default;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  /// Tells each rank a count, and returns those that they told this one. Only the hosts take part. Throws OutOfMemory,
  /// on all ranks, once one of them has run out.
  virtual std::vector<int64_t> exchange_counts(const std::vector<int64_t>& to_each) = 0;
  void agree() { exchange_counts(std::vector<int64_t>(size_)); }

  /// Messages between two ranks match in order. A rank may be its own peer.
  [[nodiscard]] virtual Wait start(const std::vector<Message>& sends, const std::vector<Message>& receives) = 0;

  /// The rows of all ranks, one after another. Rank r has `counts[r]`.
  [[nodiscard]] Tensor all_gather(const Tensor& x, const std::vector<int64_t>& counts);

 private:
  int rank_;
  int size_;
};

/// Room for so many rows like those of `x`.
Tensor rows_like(const Tensor& x, int64_t count);

/// A message for each rank in turn, with that many of the rows of `x`.
std::vector<Communicator::Message> by_rank(const Tensor& x, const std::vector<int64_t>& counts);

/// Runs the work between an op's transfers, and puts off a lack of memory until those have ended.
class TransferGuard {
 public:
  /// Does nothing once memory has run out. What is then sent in place of a result is never used.
  void attempt(const std::function<void()>& work);
  /// Throws OutOfMemory if it has.
  void finish() const;

 private:
  bool has_memory_ = true;
};

}  // namespace burnish
