// M counts the choices of a rank's tokens, in the order of their experts. They travel in two waves, so that the second
// arrives and the first returns while experts run.

#include "ops/parallel/expert_dispatch.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "ops/autograd.h"
#include "ops/experts/stacked_experts.h"
#include "ops/kernels/group_kernels.h"
#include "ops/kernels/trace.h"
#include "ops/transfers.h"

namespace burnish {
namespace {

constexpr size_t waves = 2;

/// Where a rank's choices go, and how many come from each other rank.
class Dispatch {
 public:
  /// From the rows that have arrived in a wave, to answers in the shapes of the first of those tensors.
  using Serve = std::function<std::vector<Tensor>(size_t wave, const std::vector<Tensor>& arrived)>;

  Dispatch(Communicator& ranks, const Tensor& chosen_TC, int64_t experts) : ranks_(&ranks) {
    const std::vector<int64_t> counts = sort(chosen_TC, experts);
    const std::vector<int64_t> coming = ranks.exchange_counts(counts);
    // A few rows, as in decoding, are not worth reading the experts twice.
    const auto first_wave = [](int64_t count) { return count < 128 ? count : count / 2; };
    for (int64_t rank = 0, row = 0; rank < ranks.size(); row += counts[rank++]) {
      const int64_t first = first_wave(counts[rank]);
      sent_[0].push_back({row, first});
      sent_[1].push_back({row + first, counts[rank] - first});
      received_[0].push_back(first_wave(coming[rank]));
      received_[1].push_back(coming[rank] - received_[0].back());
    }
  }

  /// A row for each choice, from one for each token or from the choices as the router made them.
  [[nodiscard]] Tensor of_tokens(const Tensor& x_T) const {
    return x_T.index_select(0, places_M_.div(rows_TC_.size(1), "floor"));
  }
  [[nodiscard]] Tensor of_choices(const Tensor& x_TC) const {
    return x_TC.flatten().index_select(0, places_M_).unsqueeze(1);
  }

  /// The reverse of each. A token gets the sum of its rows, by the optional kernels of a stack.
  [[nodiscard]] Tensor to_tokens(const GroupKernels* groups, const Tensor& terms_MD) const {
    if (groups != nullptr) {
      Tensor sum_TD = rows_like(terms_MD, rows_TC_.size(0));
      groups->sum_rows(sum_TD, terms_MD, rows_TC_);
      return sum_TD;
    }
    Tensor sum_TD = terms_MD.index_select(0, rows_TC_.select(1, 0));
    for (int64_t i = 1; i < rows_TC_.size(1); ++i) sum_TD.add_(terms_MD.index_select(0, rows_TC_.select(1, i)));
    return sum_TD;
  }
  [[nodiscard]] Tensor to_choices(const Tensor& x_M1) const {
    return at::empty_like(x_M1).index_copy_(0, places_M_, x_M1).view_as(rows_TC_);
  }

  /// Sends the rows of these tensors to their experts' ranks, and overwrites the first `answers` with what those make
  /// of them.
  void round_trip(const std::vector<Tensor>& rows, size_t answers, const Serve& serve) const {
    std::array<std::vector<Tensor>, waves> theirs;
    for (size_t wave = 0; wave < waves; ++wave) {
      const int64_t count = std::reduce(received_[wave].begin(), received_[wave].end());
      for (const Tensor& x : rows) theirs[wave].push_back(rows_like(x, count));
    }
    ranks_->agree();
    std::array<Communicator::Wait, waves> waits;
    for (size_t wave = 0; wave < waves; ++wave)
      waits[wave] = ranks_->start(own_messages(wave, rows), their_messages(wave, theirs[wave]));
    TransferGuard guard;
    for (size_t wave = 0; wave < waves; ++wave) {
      std::exchange(waits[wave], {})();
      if (theirs[wave][0].size(0) > 0) guard.attempt([&] { theirs[wave] = serve(wave, theirs[wave]); });
      theirs[wave].resize(answers);
      waits[wave] =
          ranks_->start(their_messages(wave, theirs[wave]), own_messages(wave, std::span(rows).first(answers)));
    }
    for (const Communicator::Wait& wait : waits) wait();
    guard.finish();
  }

 private:
  /// Returns how many go to each rank.
  std::vector<int64_t> sort(const Tensor& chosen_TC, int64_t experts) {
    const int size = ranks_->size();
    if (Trace* const trace = Trace::current()) {
      // No choice is known, so all ranks are taken to have the same load.
      trace->work.waits = true;
      places_M_ = chosen_TC.flatten().clone();
      rows_TC_ = at::empty_like(chosen_TC);
      std::vector<int64_t> counts(size, chosen_TC.numel() / size);
      counts[0] += chosen_TC.numel() % size;
      return counts;
    }
    // The host needs the counts to shape the messages, so it may as well do the sorting.
    const auto [experts_M, order_M] = chosen_TC.cpu().flatten().sort(std::optional(true), 0);
    places_M_ = upload(order_M, chosen_TC.device());
    rows_TC_ = upload(std::get<0>(order_M.argsort().view(chosen_TC.sizes()).sort(1)), chosen_TC.device());
    const std::span sorted(experts_M.const_data_ptr<int64_t>(), experts_M.numel());
    std::vector<int64_t> counts(size);
    for (int rank = 0; rank < size; ++rank) {
      const auto [first, count] = ExpertRange::of(rank, size, experts);
      counts[rank] = std::ranges::lower_bound(sorted, first + count) - std::ranges::lower_bound(sorted, first);
    }
    return counts;
  }

  [[nodiscard]] std::vector<Communicator::Message> own_messages(size_t wave, std::span<const Tensor> tensors) const {
    std::vector<Communicator::Message> messages;
    for (const Tensor& x : tensors) {
      for (int peer = 0; const Run& run : sent_[wave]) messages.push_back({x.narrow(0, run.row, run.length), peer++});
    }
    return messages;
  }

  [[nodiscard]] std::vector<Communicator::Message> their_messages(size_t wave, std::span<const Tensor> tensors) const {
    std::vector<Communicator::Message> messages;
    for (const Tensor& x : tensors) std::ranges::move(by_rank(x, received_[wave]), std::back_inserter(messages));
    return messages;
  }

  Communicator* ranks_;
  /// Where each row is in the flattened choices, and each token's rows, ascending.
  Tensor places_M_;
  Tensor rows_TC_;
  /// For each wave and rank.
  std::array<std::vector<Run>, waves> sent_;
  std::array<std::vector<int64_t>, waves> received_;
};

/// This rank's experts on the rows of one wave.
struct ServedWave {
  std::shared_ptr<const Pass> pass;
  InnerGraph graph;
};

}  // namespace

Tensor dispatch_to_experts(const Pass& pass, const Experts& experts, const Tensor& x_TD, const Tensor& chosen_TC,
                           const Tensor& shares_TC, const ExpertGating& gating) {
  const ExpertRange held = ExpertRange::of(pass.experts->rank(), pass.experts->size(), experts.count());
  const Dispatch dispatch(*pass.experts, chosen_TC, experts.count());
  const Tensor shares_M1 = dispatch.of_choices(detached(shares_TC));
  std::vector<Tensor> rows = {dispatch.of_tokens(detached(x_TD)), shares_M1, dispatch.of_choices(chosen_TC)};
  if (const Tensor& keys_T = pass.layout.dropout_keys_T; keys_T.defined()) rows.push_back(dispatch.of_tokens(keys_T));

  std::array<ServedWave, waves> served;
  dispatch.round_trip(rows, 1, [&](size_t wave, const std::vector<Tensor>& arrived) {
    auto& [own_pass, graph] = served[wave];
    own_pass = std::make_shared<const Pass>(pass.for_rows(arrived.size() > 3 ? arrived[3] : Tensor()));
    const std::vector<Tensor> inputs = graph.begin({arrived[0], arrived[1]});
    return std::vector{
        graph.end(mix_held_experts(*own_pass, experts, held, inputs[0], arrived[2] - held.first, inputs[1], gating))};
  });

  // The sums round as those of a single rank do.
  const DType dtype = x_TD.scalar_type();
  const GroupKernels* const stacking = pass.kernels.for_groups(dtype);
  const GroupKernels* const groups = stacking != nullptr && can_stack(experts, held.count, dtype) ? stacking : nullptr;
  const auto backward = [groups, dispatch, served, shares_M1](const Tensor& grad_TD) mutable {
    const std::vector<Tensor> grads = {dispatch.of_tokens(grad_TD), shares_M1};
    dispatch.round_trip(grads, 2, [&](size_t wave, const std::vector<Tensor>& arrived) {
      return served[wave].graph.backward(arrived[0]);
    });
    return std::vector{dispatch.to_tokens(groups, grads[0]), dispatch.to_choices(grads[1])};
  };
  return record(dispatch.to_tokens(groups, rows[0]), {x_TD, shares_TC}, experts.trained(), backward);
}

}  // namespace burnish
