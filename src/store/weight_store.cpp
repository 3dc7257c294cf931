#include "store/weight_store.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>

#include "core/error.h"

namespace burnish {
namespace {

/// Gives each holder of a tied weight the sum of their gradients. They add in one order, so their copies stay equal.
void sum_over_stages(const Tensor& gradient, const std::vector<int>& holders, const Ranks& ranks) {
  const int own = ranks.stages.rank();
  std::vector<Tensor> terms;
  std::vector<Pending> transfers;
  for (const int stage : holders) {
    const Tensor& term = terms.emplace_back(stage == own ? gradient : at::empty_like(gradient));
    if (stage == own) continue;
    // Both start with the same direction, since NCCL's first transfer between two ranks blocks until both are in it.
    transfers.push_back(stage > own ? ranks.onward.send(gradient, stage) : ranks.onward.receive(term, stage));
    transfers.push_back(stage > own ? ranks.back.receive(term, stage) : ranks.back.send(gradient, stage));
  }
  for (Pending& transfer : transfers) transfer.wait();
  for (size_t i = 1; i < terms.size(); ++i) terms[0].add_(terms[i]);
  gradient.copy_(terms[0]);
}

/// Starts filling in the other ranks' runs of whole tensors, and then finishes the transfers before. So some are always
/// under way while the next tensors are worked on.
void exchange_runs(const Group& peers, const std::vector<const Sharded*>& tensors, std::vector<Pending>& under_way) {
  std::vector<Pending> before = std::exchange(under_way, {});
  peers.together([&] {
    for (const Sharded* tensor : tensors)
      under_way.push_back(tensor->partition.group().all_gather(tensor->partition.split(tensor->held)));
  });
  for (Pending& transfer : before) transfer.wait();
}

/// Takes from the front of `rest` as many weights as keep a GPU busy for far longer than their launches take. All
/// peers take the same, though their shares of the experts may differ.
std::span<StoredWeight* const> take_batch(std::span<StoredWeight* const>& rest, const Ranks& ranks) {
  constexpr int64_t enough_elements = 1 << 26;
  size_t count = 0;
  for (int64_t elements = 0; count < rest.size() && elements < enough_elements; ++count)
    elements += rest[count]->weight.spec().size() / (rest[count]->is_divided ? ranks.experts.size() : 1);
  return std::exchange(rest, rest.subspan(count)).first(count);
}

}  // namespace

WeightStore::WeightStore(const Kernels& kernels, DType dtype, Optimizer optimizer, Placement placement)
    : kernels_(kernels), dtype_(dtype), optimizer_(optimizer), placement_(std::move(placement)) {}

StoredWeight* WeightStore::add(const Weight& weight, std::vector<int> stages) {
  const auto [entry, is_new] =
      weights_.emplace(weight.spec().name, StoredWeight(weight, std::move(stages), dtype_, optimizer_, placement_));
  require(is_new, "weights have distinct names");
  by_handle_[&weight.spec()] = &entry->second;
  return holds(entry->second) ? &entry->second : nullptr;
}

bool WeightStore::holds(const StoredWeight& stored) const {
  return std::ranges::count(stored.stages, placement_.ranks.stages.rank()) > 0;
}

std::vector<StoredWeight*> WeightStore::trained() {
  std::vector<StoredWeight*> found;
  for (auto& [name, stored] : weights_) {
    if (stored.weight.trained() && holds(stored)) found.push_back(&stored);
  }
  return found;
}

void WeightStore::load(const Weight& weight, const WeightSource& source, const Quantization& quantization,
                       std::vector<int> stages) {
  StoredWeight* stored = add(weight, std::move(stages));
  if (stored == nullptr) return;
  if (source.is_packed(weight.spec(), quantization)) {
    const Group sharers = stored->sharers();
    stored->assign(stored->own_experts
                       ? read_packed_experts(source, weight.spec(), *stored->own_experts, dtype_, quantization, sharers)
                       : read_packed(source, weight.spec(), dtype_, quantization, sharers));
  } else {
    stored->assign([&](Range range) { return read_dense(source, weight.spec(), range); });
  }
}

void WeightStore::create(const Weight& weight, const Tensor& value, std::vector<int> stages) {
  require(value.sizes() == weight.spec().shape, "a weight gets a value of its shape");
  if (StoredWeight* stored = add(weight, std::move(stages))) {
    stored->assign([&](Range range) { return range.of(value.flatten()).clone(); });
  }
}

bool WeightStore::borrow(const Weight& weight, const WeightStore& lender, const std::vector<int>& stages) {
  const StoredWeight& lent = lender.weights_.at(weight.spec().name);
  require(!weight.trained() && !lent.weight.trained(), "only frozen weights are shared");
  if (lent.stages != stages) return false;
  StoredWeight& own = weights_.emplace(weight.spec().name, lent).first->second;
  own.weight = weight;
  by_handle_[&weight.spec()] = &own;
  return true;
}

double WeightStore::settle_gradients() {
  const Ranks& ranks = placement_.ranks;
  std::vector<Tensor> counted;
  std::vector<Pending> sharing;
  const std::vector<StoredWeight*> all = trained();
  for (std::span rest(all); !rest.empty();) {
    std::vector<const Sharded*> shared;
    for (StoredWeight* stored : take_batch(rest, ranks)) {
      Sharded& gradient = stored->gradient;
      gradient.materialize();
      if (stored->stages.size() > 1) sum_over_stages(gradient.own(), stored->stages, ranks);
      if (stored->stages[0] == ranks.stages.rank()) counted.push_back(gradient.own());
      if (stored->master.whole) shared.push_back(&gradient);
    }
    exchange_runs(ranks.peers, shared, sharing);
  }
  exchange_runs(ranks.peers, {}, sharing);
  Tensor sum = at::zeros({1}, at::TensorOptions(placement_.optimizer_home()).dtype(at::kDouble));
  if (!counted.empty()) sum += kernels_.sum_of_squares_of_all(counted);
  ranks.all.all_reduce(sum);
  return std::sqrt(sum.item<double>());
}

void WeightStore::update(const Update& update) {
  const Ranks& ranks = placement_.ranks;
  const std::vector<StoredWeight*> all = trained();
  std::vector<Pending> sharing;
  for (std::span rest(all); !rest.empty();) {
    const std::span<StoredWeight* const> batch = take_batch(rest, ranks);
    std::deque<std::vector<Tensor>> states;
    std::vector<Shard> shards;
    std::vector<Tensor> gradients;
    std::vector<Tensor> values;
    std::vector<Tensor> masters;
    for (StoredWeight* stored : batch) {
      const Sharded& master = stored->master;
      std::vector<Tensor>& state = states.emplace_back();
      for (Sharded& part : stored->state) state.push_back(part.materialize());
      gradients.push_back(stored->gradient.run(master.held_range()));
      const Group* const sharers = placement_.shards_state() ? &ranks.peers
                                   : stored->is_divided      ? &ranks.experts
                                                             : nullptr;
      const auto sum_over_shards = [sharers](const Tensor& x) {
        if (sharers != nullptr) sharers->all_reduce(x);
      };
      shards.push_back({stored->weight.spec(), master.held, gradients.back(), state, sum_over_shards});
      if (sharers != nullptr) shards.back().place = {master.held_range().begin, sharers->rank(), sharers->size()};
      if (master.held.is_alias_of(stored->value.held)) continue;
      values.push_back(stored->value.run(master.held_range()));
      masters.push_back(master.held);
    }
    optimizer_.apply(kernels_, shards, update);
    at::_foreach_zero_(gradients);
    if (!values.empty()) at::_foreach_copy_(values, masters);
    std::vector<const Sharded*> shared;
    for (const StoredWeight* stored : batch) {
      if (stored->value.whole && !stored->master.whole) shared.push_back(&stored->value);
    }
    exchange_runs(placement_.ranks.peers, shared, sharing);
  }
  exchange_runs(placement_.ranks.peers, {}, sharing);
}

void WeightStore::move_towards(const WeightStore& other, double share) {
  std::vector<Pending> sharing;
  for (const StoredWeight* stored : trained()) {
    const Sharded& master = stored->master;
    master.held.lerp_(other.weights_.at(stored->weight.spec().name).master.held, share);
    if (!master.held.is_alias_of(stored->value.held)) stored->value.run(master.held_range()).copy_(master.held);
    if (stored->value.whole && !master.whole) exchange_runs(placement_.ranks.peers, {&stored->value}, sharing);
  }
  exchange_runs(placement_.ranks.peers, {}, sharing);
}

void WeightStore::clear_gradients() {
  for (StoredWeight* stored : trained()) stored->gradient.materialize().zero_();
}

}  // namespace burnish
