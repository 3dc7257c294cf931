#include "store/weight_store.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.h"

namespace burnish {
namespace {

/// Gives each holder of a tied weight the sum of their gradients. They add in one order, so their copies stay equal.
void sum_over_stages(const Tensor& gradient, const std::vector<int>& holders, const Group& stages) {
  std::vector<Tensor> terms;
  std::vector<Pending> transfers;
  for (const int stage : holders) {
    terms.push_back(stage == stages.rank() ? gradient : at::empty_like(gradient));
    if (stage == stages.rank()) continue;
    transfers.push_back(stages.send(gradient, stage));
    transfers.push_back(stages.receive(terms.back(), stage));
  }
  for (Pending& transfer : transfers) transfer.wait();
  for (size_t i = 1; i < terms.size(); ++i) terms[0].add_(terms[i]);
  gradient.copy_(terms[0]);
}

/// Starts filling in the other ranks' runs of a whole tensor, and then finishes the transfer before. So one is always
/// under way while the next tensor is worked on.
void exchange_runs(const Sharded& tensor, Pending& under_way) {
  Pending before = std::exchange(under_way, tensor.partition.group().all_gather(tensor.partition.split(tensor.held)));
  before.wait();
}

}  // namespace

WeightStore::WeightStore(const Kernels& kernels, DType dtype, Optimizer optimizer, Placement placement)
    : kernels_(kernels), dtype_(dtype), optimizer_(optimizer), placement_(std::move(placement)) {}

StoredWeight* WeightStore::add(const Weight& weight, std::vector<int> stages) {
  const auto [entry, is_new] =
      weights_.emplace(weight.spec().name, StoredWeight(weight, std::move(stages), dtype_, optimizer_, placement_));
  require(is_new, "weights have distinct names");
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
    const Group sharers = placement_.shards_values() ? placement_.ranks.replicas : Group();
    stored->assign(read_packed(source, weight.spec(), dtype_, quantization, sharers), placement_);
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
  weights_.emplace(weight.spec().name, lent).first->second.weight = weight;
  return true;
}

double WeightStore::settle_gradients() {
  const Ranks& ranks = placement_.ranks;
  Tensor sum = at::zeros({1}, at::TensorOptions(placement_.optimizer_home()).dtype(at::kDouble));
  Pending sharing;
  for (StoredWeight* stored : trained()) {
    Sharded& gradient = stored->gradient;
    gradient.materialize();
    if (stored->stages.size() > 1) sum_over_stages(gradient.own(), stored->stages, ranks.stages);
    if (stored->stages[0] == ranks.stages.rank()) sum += kernels_.sum_of_squares(gradient.own());
    if (stored->master.whole) exchange_runs(gradient, sharing);
  }
  sharing.wait();
  ranks.all.all_reduce(sum);
  return std::sqrt(sum.item<double>());
}

void WeightStore::update(const Update& update) {
  const auto sum_over_shards = [&](const Tensor& x) {
    if (placement_.shards_state()) placement_.ranks.replicas.all_reduce(x);
  };
  Pending sharing;
  for (StoredWeight* stored : trained()) {
    const Sharded& master = stored->master;
    std::vector<Tensor> state;
    state.reserve(stored->state.size());
    for (Sharded& part : stored->state) state.push_back(part.materialize());

    const Tensor gradient = stored->gradient.run(master.held_range());
    optimizer_.apply(kernels_, {stored->weight.spec(), master.held, gradient, state, sum_over_shards}, update);
    gradient.zero_();
    if (!master.held.is_alias_of(stored->value.held)) stored->value.run(master.held_range()).copy_(master.held);
    if (stored->value.whole && !master.whole) exchange_runs(stored->value, sharing);
  }
  sharing.wait();
}

void WeightStore::clear_gradients() {
  for (StoredWeight* stored : trained()) stored->gradient.materialize().zero_();
}

}  // namespace burnish
