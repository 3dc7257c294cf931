// NCCL is called directly, since c10d's collectives on parts of unequal size would copy them.

#include <algorithm>
#include <atomic>
#include <optional>

#include <c10/util/ScopeExit.h>
#include <fmt/format.h>

#include "comm/nccl.h"
#include "comm/watchdog.h"
#include "core/error.h"

namespace burnish {
namespace {

/// Whether they are equal runs of one tensor, as NCCL's fastest collectives need.
bool are_even(const std::vector<at::Tensor>& parts) {
  const auto* const start = static_cast<const char*>(parts[0].const_data_ptr());
  const size_t bytes = parts[0].nbytes();
  for (size_t i = 0; i < parts.size(); ++i) {
    if (bytes == 0 || parts[i].nbytes() != bytes || parts[i].const_data_ptr() != start + i * bytes) return false;
  }
  return true;
}

/// Rank 0's failure is sent too, so that the others do not wait for it.
std::string shared_id(Nccl& nccl, const Group& group) {
  std::string id;
  std::string fault;
  try {
    if (group.rank() == 0) id = nccl.unique_id();
  } catch (const Error& error) {
    fault = error.problem();
  }
  if (fault = group.all_gather_text(fault)[0]; !fault.empty()) throw Error(fault, nccl_remedy);
  return group.all_gather_text(id)[0];
}

class NcclLink final : public DeviceLink {
 public:
  NcclLink(std::unique_ptr<Nccl> nccl, const Group& group, const WaitPolicy& wait_policy)
      : rank_(group.rank()), nccl_(std::move(nccl)) {
    const std::string id = shared_id(*nccl_, group);
    const auto give_up = [rank = rank_, wait_policy](const std::string& failure) {
      wait_policy.give_up(
          fmt::format("NCCL has failed on its rank {}: {}.\n{} If a rank is only slow, raise --ddp_timeout.", rank,
                      failure, nccl_remedy));
    };
    watchdog_.emplace(wait_policy.timeout, [this] { return nccl_->async_error(); }, give_up);
    watchdog_->watch([this] { return has_started_.load(); });
    nccl_->init_rank(id, group.size(), rank_);
    has_started_ = true;
  }

  std::function<void()> all_gather(const std::vector<at::Tensor>& parts) override {
    return post(parts, [this, parts] {
      if (are_even(parts))
        return nccl_->all_gather(parts[rank_].const_data_ptr(), parts[0].data_ptr(), parts[0].nbytes());
      for (int root = 0; root < std::ssize(parts); ++root) {
        if (parts[root].numel() > 0) nccl_->broadcast(parts[root].data_ptr(), parts[root].nbytes(), root);
      }
    });
  }

  std::function<void()> reduce_scatter(const std::vector<at::Tensor>& parts) override {
    require(parts[0].dtype() == at::kFloat, "sums over devices are in fp32");
    return post(parts, [this, parts] {
      const auto data = [&](int rank) { return parts[rank].data_ptr<float>(); };
      if (are_even(parts)) return nccl_->reduce_scatter(data(0), data(rank_), parts[0].numel());
      for (int root = 0; root < std::ssize(parts); ++root) {
        if (parts[root].numel() > 0) nccl_->reduce(data(root), parts[root].numel(), root);
      }
    });
  }

  std::function<void()> send(const at::Tensor& x, int to) override {
    return post({x}, [this, x, to] { nccl_->send(x.const_data_ptr(), x.nbytes(), to); });
  }

  std::function<void()> receive(const at::Tensor& into, int from) override {
    return post({into}, [this, into, from] { nccl_->receive(into.data_ptr(), into.nbytes(), from); });
  }

  void together(const std::function<void()>& work) override {
    if (batch_) return work();
    batch_ = std::make_shared<Batch>();
    const auto close = c10::make_scope_exit([&] { batch_.reset(); });
    work();
    if (batch_->calls.empty()) return;
    nccl_->follow();
    nccl_->group_start();
    for (const auto& call : std::exchange(batch_->calls, {})) call();
    nccl_->group_end();
    Nccl::Mark done = nccl_->mark();
    watchdog_->watch(std::move(done.has_ended));
    batch_->join = std::move(done.join);
  }

 private:
  /// The calls of one launch.
  struct Batch {
    std::vector<std::function<void()>> calls;
    std::function<void()> join;
  };

  /// The result holds the tensors, so the allocator need not know of NCCL's stream.
  std::function<void()> post(const std::vector<at::Tensor>& parts, std::function<void()> calls) {
    std::shared_ptr<Batch> own;
    together([&] { (own = batch_)->calls.push_back(std::move(calls)); });
    return [own, parts] {
      require(own->calls.empty(), "a transfer is launched before it is waited for");
      if (const auto join = std::exchange(own->join, {})) join();
    };
  }

  std::shared_ptr<Batch> batch_;
  int rank_;
  std::atomic<bool> has_started_ = false;
  std::unique_ptr<Nccl> nccl_;
  /// Last, since its thread uses the others.
  std::optional<Watchdog> watchdog_;
};

}  // namespace

std::shared_ptr<DeviceLink> connect_nccl(std::unique_ptr<Nccl> nccl, const Group& group,
                                         const WaitPolicy& wait_policy) {
  return std::make_shared<NcclLink>(std::move(nccl), group, wait_policy);
}

}  // namespace burnish
