#include "engine/replica_batch.h"

#include <utility>

namespace burnish {

ReplicaBatch::ReplicaBatch(const Batch& batch, const Workload& workload, int64_t max_tokens, Ranks ranks)
    : batch_(batch),
      counts_(batch.counts()),
      ranks_(std::move(ranks)),
      batching_(MicroBatching::among(ranks_, batch, max_tokens)),
      hands_(deal(batch, workload, batching_)) {}

BatchShape ReplicaBatch::shape(const Batch& batch, size_t index, bool together) const {
  BatchShape shape = batching_.empty_shape();
  for (const std::vector<MicroBatch>& hand : together ? std::span(hands_) : std::span(&hands_[replica()], 1))
    shape = shape.covering(SegmentTree(batch, hand[index]).shape());
  return shape;
}

Tensor ReplicaBatch::examples_of(const MicroBatch& groups) const {
  std::vector<int64_t> examples;
  for (const size_t group : groups) {
    for (size_t i = batch_.start_of(group); i < batch_.start_of(group + 1); ++i)
      examples.push_back(static_cast<int64_t>(i));
  }
  return at::tensor(examples, at::kLong);
}

int64_t ReplicaBatch::scored_in(const MicroBatch& groups) const {
  return counts_.targets_S.index_select(0, examples_of(groups)).sum().item<int64_t>();
}

Scores ReplicaBatch::scores(size_t index, const Tensor& table_NX) const {
  return {table_NX, counts_, examples_of((*this)[index])};
}

int64_t ReplicaBatch::largest_divisible() const {
  double most = 0;
  for (const std::vector<MicroBatch>& hand : hands_) {
    for (const MicroBatch& groups : hand) {
      const bool has_long_group = batch_.by_prompt && !groups.empty() && batch_.group(groups[0]).size() > 2;
      const BatchShape shape = batching_.empty_shape().covering(SegmentTree(batch_, groups).shape());
      const bool has_long_tiles = shape.tiles().length == shape.tile && shape.tile > MicroBatching::least_tile;
      if (groups.size() > 1 || has_long_group || has_long_tiles) most = std::max(most, shape.size() / sharers());
    }
  }
  return static_cast<int64_t>(most);
}

void ReplicaBatch::keep(size_t index, const Activations& output) {
  // The ranks of a replica all have the same.
  if ((*this)[index].empty() || ranks_.peers.rank() % sharers() > 0) return;
  tables_.push_back(output.scores_NX.detach().cpu());
  if (output.balance_S.defined()) balance_ += output.balance_S.sum(at::kDouble).item<double>();
}

Report ReplicaBatch::gather() const {
  // Only the last stage runs the head.
  const int last = ranks_.stages.size() - 1;
  std::vector<Tensor> tables(ranks_.all.size(), at::empty({0, score_kinds}));
  std::vector<MicroBatch> groups(hands_.size());
  for (int replica = 0; replica < batching_.replicas; ++replica) {
    for (const MicroBatch& some : hands_[replica])
      groups[replica].insert(groups[replica].end(), some.begin(), some.end());
    tables[ranks_.at(last, replica * sharers())] = at::empty({scored_in(groups[replica]), score_kinds});
  }
  if (!tables_.empty()) tables[ranks_.all.rank()] = at::cat(tables_);
  ranks_.all.all_gather(tables).wait();

  const Tensor table_NX = at::empty({counts_.targets(), score_kinds});
  for (int replica = 0; replica < batching_.replicas; ++replica) {
    Scores(tables[ranks_.at(last, replica * sharers())], counts_, examples_of(groups[replica])).copy_into(table_NX);
  }
  const Tensor balance = at::full({1}, balance_, at::kDouble);
  ranks_.all.all_reduce(balance);
  return {{table_NX, counts_}, balance.item<double>() / static_cast<double>(std::max<int64_t>(counts_.examples(), 1))};
}

}  // namespace burnish
