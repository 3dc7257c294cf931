#include "ops/parallel/ring_schedule.h"

#include <algorithm>
#include <utility>

#include "ops/kernels/trace.h"
#include "ops/transfers.h"

namespace burnish {
namespace {

class RingPlanner {
 public:
  using Block = TokenBlocks::Block;

  RingPlanner(const ContextShard& shard, KvKind kind, Visibility visibility)
      : shard_(shard),
        spans_(kind.of_side_input ? shard.side_spans : shard.spans),
        key_blocks_(kind.of_side_input ? *shard.side_blocks : shard.blocks),
        visibility_(visibility) {}

  [[nodiscard]] RingSchedule schedule() const {
    RingSchedule ring;
    const int rank = shard_.rank;
    const int ranks = key_blocks_.ranks();
    for (int distance = 0; distance < ranks; ++distance) {
      for (int slot = 0; slot < key_blocks_.slots(); ++slot) {
        RingSchedule::Step step{.from = (rank + ranks - distance) % ranks, .to = (rank + distance) % ranks};
        const Block& own = key_blocks_.at(rank, slot);
        step.sent = needed_by(step.to, own);
        step.sent.row += own.local - own.first;
        const Run keys = needed_by(rank, key_blocks_.at(step.from, slot));
        step.received = keys.length;
        for (int i = 0; i < shard_.blocks.slots(); ++i) add_call(shard_.blocks.at(rank, i), keys, step.calls);
        if (distance > 0) {
          ring.most_sent = std::max(ring.most_sent, step.sent.length);
          ring.most_received = std::max(ring.most_received, step.received);
        }
        ring.steps.push_back(std::move(step));
      }
    }
    return ring;
  }

 private:
  /// The spans of a block's queries that see any of these rows of keys, with just those. A sequence's rows ascend, so
  /// what it has of consecutive rows has consecutive positions.
  [[nodiscard]] std::vector<AttentionSpan> meeting(const Block& block, const Run& rows) const {
    std::vector<AttentionSpan> found;
    const auto end_of = [](const AttentionSpan& span) { return span.queries.row + span.queries.length; };
    for (auto span = std::ranges::upper_bound(spans_, block.first, {}, end_of);
         span != spans_.end() && span->queries.row < block.end(); ++span) {
      AttentionSpan part{clipped(span->queries, block.first, block.end())};
      for (const Run& run : span->keys) {
        if (const Run keys = clipped(run, rows.row, rows.row + rows.length); keys.length > 0) part.keys.push_back(keys);
      }
      if (part.keys.empty()) continue;
      if (visibility_.causal) {
        const int64_t shift = part.queries.row - part.queries.position;
        const int64_t last_key = part.keys.back().position + part.keys.back().length - 1;
        part.queries = clipped(part.queries, part.keys.front().position + shift, last_key + visibility_.window + shift);
      }
      if (part.queries.length > 0) found.push_back(std::move(part));
    }
    return found;
  }

  /// The rows of a block of keys, from the first that a rank's queries see to the last.
  [[nodiscard]] Run needed_by(int rank, const Block& keys) const {
    int64_t begin = keys.end();
    int64_t end = keys.first;
    for (int slot = 0; slot < shard_.blocks.slots(); ++slot) {
      for (const auto& [queries, runs] : meeting(shard_.blocks.at(rank, slot), {keys.first, keys.length})) {
        for (const Run& run : runs) {
          const int64_t unseen = std::max<int64_t>(visibility_.first(queries.position) - run.position, 0);
          if (unseen < run.length) begin = std::min(begin, run.row + unseen);
          end = std::max(end, run.row + run.length);
        }
      }
    }
    return begin < end ? Run{begin, end - begin} : Run{keys.first};
  }

  void add_call(const Block& block, const Run& keys, std::vector<RingSchedule::Call>& calls) const {
    std::vector<AttentionSpan> spans = meeting(block, keys);
    if (spans.empty()) return;
    std::vector<Run> local;
    bool sees_all = true;
    for (int64_t row = 0; auto& [queries, runs] : spans) {
      local.push_back({block.local + queries.row - block.first, queries.length});
      queries.row = std::exchange(row, row + queries.length);
      for (Run& run : runs) run.row -= keys.row;
      sees_all = sees_all && visibility_.first(queries.position + queries.length - 1) <= runs.front().position &&
                 visibility_.last(queries.position) >= runs.back().position + runs.back().length - 1;
    }
    calls.push_back({{local, shard_.device}, {std::move(spans), shard_.device}, sees_all});
  }

  const ContextShard& shard_;
  const std::vector<AttentionSpan>& spans_;
  const TokenBlocks& key_blocks_;
  Visibility visibility_;
};

}  // namespace

RowSet::RowSet(const std::vector<Run>& runs, at::Device device) : run_{runs.front().row} {
  for (const Run& run : runs) run_.length += run.length;
  if (run_.row + run_.length == runs.back().row + runs.back().length) return;
  std::vector<int64_t> rows;
  for (const Run& run : runs) {
    for (int64_t i = 0; i < run.length; ++i) rows.push_back(run.row + i);
  }
  rows_ = upload(at::tensor(rows, at::kLong), device);
}

Tensor RowSet::of(const Tensor& x) const {
  if (!x.defined()) return x;
  return rows_.defined() ? x.index_select(0, rows_) : x.narrow(0, run_.row, run_.length);
}

void RowSet::update(const Tensor& x, const Tensor& rows) const {
  if (rows_.defined()) x.index_copy_(0, rows_, rows);
}

void RowSet::add(const Tensor& x, const Tensor& terms) const {
  rows_.defined() ? x.index_add_(0, rows_, terms.to(x.dtype())) : of(x).add_(terms);
}

const RingSchedule& RingSchedule::of(const ContextShard& shard, KvKind kind, Visibility visibility) {
  const Trace::Shared shared;
  auto& known = shard.rings[{kind.of_side_input, visibility.causal, visibility.window}];
  if (!known) known = std::make_shared<const RingSchedule>(RingPlanner(shard, kind, visibility).schedule());
  return *known;
}

}  // namespace burnish
