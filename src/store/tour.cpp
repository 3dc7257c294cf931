#include "store/tour.h"

#include <utility>

#include <c10/util/ScopeExit.h>

#include "core/error.h"

namespace burnish {

Tour::Tour(WeightStore& store, std::vector<Lease> leases) : store_(store), leases_(std::move(leases)) {
  for (size_t i = 0; i < leases_.size(); ++i) {
    if (leases_[i].purpose == Purpose::forward) continue;
    for (const Weight& weight : leases_[i].weights) last_use_[&store_.at(weight)] = i;
  }
  ahead_ = fetch(0);
}

Tour::Delivery Tour::fetch(size_t index) const {
  Delivery delivery;
  if (index == leases_.size()) return delivery;
  for (const Weight& weight : leases_[index].weights) {
    StoredWeight& stored = store_.at(weight);
    delivery.loans.push_back({&stored, stored.fetch(store_.placement().device, delivery.transfers)});
  }
  return delivery;
}

void Tour::next(const std::function<void()>& work) {
  require(next_ < leases_.size(), "a tour has the leases that are taken from it");
  auto [loans, transfers] = std::exchange(ahead_, {});
  for (Pending& transfer : transfers) transfer.wait();
  ahead_ = fetch(next_ + 1);
  {
    const auto unbind = c10::make_scope_exit([&] {
      for (const Loan& loan : loans) loan.stored->weight.unbind();
    });
    const at::Device device = store_.placement().device;
    for (auto& [stored, value, gradient] : loans) {
      if (leases_[next_].purpose == Purpose::backward && stored->weight.trained()) {
        const Tensor& sum = stored->gradient.materialize();
        const bool adds_in_place = stored->gradient.whole && sum.device() == device;
        gradient =
            adds_in_place ? sum : at::zeros({stored->gradient.partition.all().size()}, sum.options().device(device));
      }
      stored->weight.bind(value(), gradient.defined() ? gradient.view(stored->weight.spec().shape) : gradient);
    }
    work();
  }

  finish_reductions();
  for (const Loan& loan : loans) {
    if (loan.gradient.defined()) hand_in(loan);
  }
  if (++next_ == leases_.size()) finish_reductions();
}

void Tour::idle(size_t leases) {
  for (; leases > 0; --leases) next([] {});
}

/// A rank that has room for a whole gradient sends it only once, after the weight's last use.
void Tour::hand_in(const Loan& loan) {
  Sharded& sum = loan.stored->gradient;
  const Group& replicas = sum.partition.group();
  if (sum.whole) {
    if (!loan.gradient.is_same(sum.held)) sum.held.add_(loan.gradient.to(sum.options));
    if (replicas.size() == 1 || last_use_.at(loan.stored) != next_) return;
  }
  const Tensor& sent = sum.whole ? sum.held : loan.gradient;
  reductions_.push_back({&sum, sent, replicas.reduce_scatter(sum.partition.split(sent))});
}

void Tour::finish_reductions() {
  for (auto& [sum, sent, transfer] : std::exchange(reductions_, {})) {
    transfer.wait();
    const Range own = sum->partition.own();
    if (sum->whole) {
      // What was sent is now counted elsewhere, so a second tour of the same step can add on.
      sent.slice(0, 0, own.begin).zero_();
      sent.slice(0, own.end).zero_();
    } else {
      sum->held.add_(own.of(sent).to(sum->options));
    }
  }
}

}  // namespace burnish
