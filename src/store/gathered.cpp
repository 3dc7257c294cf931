#include "store/gathered.h"

namespace burnish {

Gathered::Gathered(WeightStore& store, std::span<const Weight> weights) {
  std::vector<Pending> transfers;
  std::vector<std::function<Matrix()>> values;
  for (const Weight& weight : weights) {
    weights_.push_back(&store.at(weight));
    values.push_back(weights_.back()->fetch(store.placement().device, transfers));
  }
  for (Pending& transfer : transfers) transfer.wait();
  for (size_t i = 0; i < values.size(); ++i) weights_[i]->gathered = values[i]();
}

Gathered::~Gathered() {
  for (StoredWeight* stored : weights_) stored->gathered = {};
}

int64_t Gathered::bytes(WeightStore& store, std::span<const Weight> weights) {
  const Placement& placement = store.placement();
  const bool copies = placement.shards_values() || placement.value_home() != placement.device;
  int64_t total = 0;
  for (const Weight& weight : weights) {
    const StoredWeight& stored = store.at(weight);
    if (copies)
      total += stored.value.partition.all().size() * static_cast<int64_t>(stored.value.options.dtype().itemsize());
    // Scales that are quantised in turn are expanded even where nothing is copied.
    if (stored.packed && (copies || stored.packed->nested)) {
      total += stored.scales.partition.all().size() * static_cast<int64_t>(sizeof(float));
    }
  }
  return total;
}

}  // namespace burnish
