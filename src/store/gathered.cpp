#include "store/gathered.h"

#include "ops/transfers.h"

namespace burnish {

Gathered::Gathered(WeightStore& store, std::span<const Weight> weights) {
  const Group& peers = store.placement().ranks.peers;
  std::vector<StoredWeight::Parcel> parcels;
  const auto make_room = [&] {
    for (const Weight& weight : weights) parcels.push_back(store.at(weight).make_parcel());
  };
  if (!peers.all_agree(completes(make_room))) return;

  std::vector<Pending> transfers;
  peers.together([&] {
    for (size_t i = 0; i < weights.size(); ++i) store.at(weights[i]).send(parcels[i], transfers);
  });
  for (Pending& transfer : transfers) transfer.wait();

  std::vector<Matrix> values;
  const auto open = [&] {
    for (size_t i = 0; i < weights.size(); ++i) values.push_back(store.at(weights[i]).open(parcels[i]));
  };
  if (!peers.all_agree(completes(open))) return;
  for (size_t i = 0; i < weights.size(); ++i) weights_.emplace_back(&store.at(weights[i]))->gathered = values[i];
}

Gathered::~Gathered() {
  for (StoredWeight* stored : weights_) stored->gathered = {};
}

}  // namespace burnish
