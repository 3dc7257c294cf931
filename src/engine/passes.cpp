#include "engine/passes.h"

namespace burnish {
namespace {

Segment filler_for(const Policy& policy, std::optional<RandomKey> dropout_key) {
  static constexpr TokenId token = 0;
  return {.tokens = {&token, 1},
          .dropout_key = dropout_key,
          .is_long = policy.cost().workload.short_context ? std::optional(false) : std::nullopt};
}

}  // namespace

Passes passes_of(const Policy& policy, const Batch& batch, const ReplicaBatch& own,
                 std::optional<RandomKey> dropout_key) {
  std::vector<BatchShape> shapes(own.size());
  for (size_t i = 0; i < own.size(); ++i) shapes[i] = own.shape(batch, i, policy.divides_experts());
  const auto make = [&, shapes, dropout_key](size_t index) -> std::optional<Pass> {
    if (own[index].empty() && !policy.divides_experts()) return std::nullopt;
    const TokenTiles tiles = shapes[index].tiles();
    const int sharers = own.sharers();
    LayoutBuilder builder = SegmentTree(batch, own[index], dropout_key).builder();
    builder.fill_up(tiles.count * sharers, sharers, filler_for(policy, batch.drops ? dropout_key : std::nullopt));
    const Placement& placement = policy.placement();
    return Pass{.kernels = policy.kernels(),
                .layout = builder.build_shard(placement.ranks.peers.rank() % sharers, sharers, placement.device),
                .dtype = policy.cost().activations,
                .temperature = batch.temperature,
                .label_smoothing = batch.label_smoothing,
                .tiles = tiles};
  };
  return {own.size(), make, own.sharers() > 1, shapes};
}

Pass filler_pass(const Policy& policy, const Kernels& kernels) {
  LayoutBuilder builder;
  builder.fill_up(1, 0, filler_for(policy, std::nullopt));
  return {.kernels = kernels, .layout = builder.build(policy.placement().device), .dtype = policy.cost().activations};
}

}  // namespace burnish
