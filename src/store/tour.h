#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "store/weight_store.h"

namespace burnish {

enum class Purpose { forward, backward };

/// The weights of one block, for one of its passes.
struct Lease {
  std::span<const Weight> weights;
  Purpose purpose = Purpose::forward;
};

/// Leases that are known ahead. While one is in use, the next one's values arrive and the last one's gradients leave.
/// All replicas must make the same tour, whether or not they have rows to run.
class Tour {
 public:
  Tour(WeightStore& store, std::vector<Lease> leases);

  /// Runs `work` under the next lease: only during it do those weights' handles have values. After the last, each
  /// rank's run of every gradient holds the sum over the replicas.
  void next(const std::function<void()>& work);
  /// Takes that many leases with nothing to run.
  void idle(size_t leases);

 private:
  struct Loan {
    StoredWeight* stored;
    std::function<Matrix()> value;
    /// Flat, and only for a backward pass.
    Tensor gradient;
  };
  struct Delivery {
    std::vector<Loan> loans;
    std::vector<Pending> transfers;
  };
  struct Reduction {
    Sharded* sum;
    Tensor sent;
    Pending transfer;
  };

  [[nodiscard]] Delivery fetch(size_t index) const;
  void hand_in(const Loan& loan);
  void finish_reductions();

  WeightStore& store_;
  std::vector<Lease> leases_;
  size_t next_ = 0;
  /// The index of each weight's last backward lease.
  std::map<const StoredWeight*, size_t> last_use_;
  Delivery ahead_;
  std::vector<Reduction> reductions_;
};

}  // namespace burnish
