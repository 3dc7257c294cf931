#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "ops/transfers.h"
#include "store/weight_store.h"

namespace burnish {

enum class Purpose { forward, backward };

/// The weights of one block, for one of its passes.
struct Lease {
  std::span<const Weight> weights;
  Purpose purpose = Purpose::forward;
};

/// Leases that are known ahead. While one is in use, the next one's values arrive and the last one's gradients leave.
/// All peers must follow the same schedule, whether or not they have rows to run.
class LeaseSchedule {
 public:
  /// The other ranks need this one's leases even when it has no memory left. It then calls `make_room`, between one
  /// `work` and the next, and tries once more.
  LeaseSchedule(WeightStore& store, std::vector<Lease> leases, std::function<void()> make_room = [] {});

  /// Runs `work` under the next lease: only during it do those weights' handles have values. After the last, each
  /// rank's run of every gradient holds the sum over the peers.
  void next(const std::function<void()>& work);
  /// Takes that many leases with nothing to run.
  void idle(size_t leases);

 private:
  struct Loan {
    StoredWeight* stored;
    StoredWeight::Parcel value;
    /// Flat, and only for a backward pass.
    Tensor gradient;
  };
  struct Delivery {
    std::vector<Loan> loans;
    std::vector<Pending> transfers;
    SideStream::Mark copied;
  };
  struct Reduction {
    Sharded* sum;
    Tensor sent;
    Pending transfer;
  };

  /// A gradient on its way to a sum on the host.
  struct Download {
    Sharded* sum;
    Tensor sent;
    Tensor landing;
    SideStream::Mark landed;
    /// Whether the sum is then whole, and ready for the peers.
    bool completes_sum;
  };

  void insist_on(const std::function<void()>& allocation) const;
  [[nodiscard]] Delivery fetch(size_t index) const;
  void bind(Loan& loan) const;
  void hand_in(const Loan& loan);
  void reduce(Sharded& sum, const Tensor& gradient);
  void download(Sharded& sum, const Tensor& gradient, bool completes_sum);
  /// Takes each gradient that is under way one stretch further.
  void advance_gradients();

  WeightStore& store_;
  std::vector<Lease> leases_;
  std::function<void()> make_room_;
  SideStream uploads_;
  SideStream downloads_;
  size_t next_ = 0;
  /// The index of each weight's last backward lease.
  std::map<const StoredWeight*, size_t> last_use_;
  Delivery ahead_;
  std::vector<Reduction> reducing_;
  std::vector<Download> downloading_;
};

}  // namespace burnish
