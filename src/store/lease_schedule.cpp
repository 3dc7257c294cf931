#include "store/lease_schedule.h"

#include <utility>

#include <c10/util/ScopeExit.h>

#include "core/error.h"

namespace burnish {

LeaseSchedule::LeaseSchedule(WeightStore& store, std::vector<Lease> leases, std::function<void()> make_room)
    : store_(store),
      leases_(std::move(leases)),
      make_room_(std::move(make_room)),
      uploads_(store.placement().device),
      downloads_(store.placement().device) {
  for (size_t i = 0; i < leases_.size(); ++i) {
    if (leases_[i].purpose == Purpose::forward) continue;
    for (const Weight& weight : leases_[i].weights) {
      if (!weight.trained()) continue;
      StoredWeight& stored = store_.at(weight);
      stored.gradient.materialize();
      last_use_[&stored] = i;
    }
  }
  ahead_ = fetch(0);
}

void LeaseSchedule::insist_on(const std::function<void()>& allocation) const {
  if (completes(allocation)) return;
  make_room_();
  allocation();
}

LeaseSchedule::Delivery LeaseSchedule::fetch(size_t index) const {
  Delivery delivery;
  if (index == leases_.size()) return delivery;
  for (const Weight& weight : leases_[index].weights) {
    StoredWeight& stored = store_.at(weight);
    insist_on([&] { delivery.loans.push_back({&stored, stored.make_parcel()}); });
  }
  if (!store_.placement().copies_values()) return delivery;
  delivery.copied = uploads_.run([&] {
    store_.placement().ranks.peers.together([&] {
      for (const Loan& loan : delivery.loans) loan.stored->send(loan.value, delivery.transfers);
    });
  });
  return delivery;
}

void LeaseSchedule::bind(Loan& loan) const {
  auto& [stored, value, gradient] = loan;
  if (leases_[next_].purpose == Purpose::backward && stored->weight.trained() && !gradient.defined()) {
    const Sharded& sum = stored->gradient;
    gradient = stored->copies_gradient() ? at::empty({sum.partition.all().size()}, sum.options.device(stored->device))
                                         : sum.held;
  }
  stored->weight.bind(stored->open(value), gradient.defined() ? stored->as_leased(gradient) : gradient);
}

void LeaseSchedule::next(const std::function<void()>& work) {
  require(next_ < leases_.size(), "a schedule has the leases that are taken from it");
  Delivery now = std::exchange(ahead_, {});
  for (Pending& transfer : now.transfers) transfer.wait();
  now.copied.join();
  ahead_ = fetch(next_ + 1);
  {
    const auto unbind = c10::make_scope_exit([&] {
      for (const Loan& loan : now.loans) loan.stored->weight.unbind();
    });
    for (Loan& loan : now.loans) insist_on([&] { bind(loan); });
    std::vector<Tensor> fresh;
    for (const Loan& loan : now.loans) {
      if (loan.gradient.defined() && loan.stored->copies_gradient()) fresh.push_back(loan.gradient);
    }
    if (!fresh.empty()) at::_foreach_zero_(fresh);
    work();
  }

  advance_gradients();
  store_.placement().ranks.peers.together([&] {
    for (const Loan& loan : now.loans) {
      if (loan.gradient.defined()) hand_in(loan);
    }
  });
  if (++next_ < leases_.size()) return;
  while (!reducing_.empty() || !downloading_.empty()) advance_gradients();
}

void LeaseSchedule::idle(size_t leases) {
  for (; leases > 0; --leases) next([] {});
}

/// A rank that has room for a whole gradient sends it only once, after the weight's last use.
void LeaseSchedule::hand_in(const Loan& loan) {
  Sharded& sum = loan.stored->gradient;
  const bool is_last = last_use_.at(loan.stored) == next_;
  if (sum.whole && !loan.gradient.is_same(sum.held)) return download(sum, loan.gradient, is_last);
  if (!sum.whole || is_last) reduce(sum, loan.gradient);
}

void LeaseSchedule::reduce(Sharded& sum, const Tensor& gradient) {
  const Group& peers = sum.partition.group();
  if (peers.size() > 1) reducing_.push_back({&sum, gradient, peers.reduce_scatter(sum.partition.split(gradient))});
}

void LeaseSchedule::download(Sharded& sum, const Tensor& gradient, bool completes_sum) {
  const auto [landing, landed] = downloads_.download(gradient);
  downloading_.push_back({&sum, gradient, landing, landed, completes_sum});
}

void LeaseSchedule::advance_gradients() {
  std::vector<Reduction> reductions = std::exchange(reducing_, {});
  for (const auto& [sum, sent, landing, landed, completes_sum] : std::exchange(downloading_, {})) {
    landed.wait();
    sum->held.add_(landing);
    if (completes_sum) reduce(*sum, sum->held);
  }
  std::vector<Tensor> sums;
  std::vector<Tensor> terms;
  std::vector<Tensor> spent;
  for (Reduction& reduction : reductions) {
    reduction.transfer.wait();
    Sharded& sum = *reduction.sum;
    const Tensor sent = std::move(reduction.sent);
    const Range own = sum.partition.own().counted_from(sum.partition.all().begin);
    if (sum.whole) {
      // What was sent is now counted elsewhere, so a second schedule of the same step can add on.
      spent.insert(spent.end(), {sent.slice(0, 0, own.begin), sent.slice(0, own.end)});
    } else if (sum.held.device() == sent.device()) {
      sums.push_back(sum.held);
      terms.push_back(own.of(sent));
    } else {
      // A view would hold the other ranks' runs too.
      insist_on([&] { download(sum, own.of(sent).clone(), false); });
    }
  }
  if (!sums.empty()) at::_foreach_add_(sums, terms);
  if (!spent.empty()) at::_foreach_zero_(spent);
}

}  // namespace burnish
