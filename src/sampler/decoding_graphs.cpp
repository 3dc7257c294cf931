#include "sampler/decoding_graphs.h"

#include <bit>

#include "engine/walk.h"
#include "ops/transfers.h"

namespace burnish {

bool DecodingGraphs::suit(const Policy& policy) {
  const ModelCost& model = policy.cost();
  const Kernels& kernels = policy.kernels();
  if (policy.placement().device.is_cpu() || policy.placement().ranks.stages.size() > 1 ||
      std::ranges::any_of(model.kv_kinds, &KvKind::of_side_input))
    return false;
  // A kernel that failed its self-check has a twin in its place, which the trace does not know of.
  const BlockTracer::Costs costs = model.traced({.tokens = 1}, PassKind::sample);
  for (size_t i = 0; i < model.blocks.size(); ++i) {
    const Work& work = costs[i].forward;
    if (work.waits || (work.has_groups && kernels.for_groups(model.activations) == nullptr)) return false;
    for (const Work::Attention& attention : work.attention) {
      if (!kernels.decodes_from_index(attention.head_width)) return false;
    }
  }
  return true;
}

size_t DecodingGraphs::padded(size_t sequences) {
  const size_t granule = std::max<size_t>(std::bit_floor(sequences) / 2, 1);
  return (sequences + granule - 1) / granule * granule;
}

Tensor DecodingGraphs::logits_of(const LayoutBuilder& step) {
  const at::Device device = policy_.placement().device;
  const Layout given = step.build();
  std::map<KvKind, Tensor> tables;
  for (const auto& [kind, keys] : given.keys) {
    const Tensor pages_SP3 = SpanIndex(keys.spans, at::kCPU).pages_SP3;
    int64_t& room = pages_[kind];
    if (pages_SP3.size(1) > room) {
      graphs_.clear();
      room = pages_SP3.size(1) + std::max<int64_t>(4, pages_SP3.size(1) / 4);
    }
    tables[kind] = at::constant_pad_nd(pages_SP3, {0, 0, 0, room - pages_SP3.size(1)});
  }

  const auto found = graphs_.find(given.segments.size());
  if (found == graphs_.end()) {
    Pass pass{.kernels = policy_.kernels().for_sampling(),
              .layout = step.build(device),
              .dtype = policy_.cost().activations,
              .cache = &cache_};
    for (auto& [kind, keys] : pass.layout.keys) {
      auto index = std::make_shared<SpanIndex>(*keys.index);
      index->pages_SP3 = upload(tables.at(kind), device);
      keys.index = std::move(index);
    }
    // This first run also does all that happens only once, and so may not be in a graph.
    Graph& graph = graphs_.emplace(given.segments.size(), Graph{std::move(pass)}).first->second;
    run(graph);
    return graph.logits_SV;
  }

  Graph& graph = found->second;
  const Layout& kept = graph.pass.layout;
  for (const auto input : {&Layout::tokens_T, &Layout::positions_T, &Layout::is_long_T}) {
    if ((given.*input).defined()) (kept.*input).copy_(given.*input, /*non_blocking=*/true);
  }
  for (const auto input : {&Recurrence::from_S, &Recurrence::to_S}) {
    if (given.recurrence.to_S.defined()) (kept.recurrence.*input).copy_(given.recurrence.*input, /*non_blocking=*/true);
  }
  for (const auto& [kind, keys] : kept.keys) {
    keys.cache_rows_L.copy_(given.keys.at(kind).cache_rows_L, /*non_blocking=*/true);
    keys.index->pages_SP3.copy_(tables.at(kind), /*non_blocking=*/true);
  }
  if (!graph.replay) {
    graph.replay = policy_.kernels().capture(device, [this, &graph] { run(graph); });
    if (!graph.logits_SV.defined()) return {};
  }
  graph.replay();
  return graph.logits_SV;
}

void DecodingGraphs::run(Graph& graph) {
  graph.logits_SV.reset();
  // Without memory, there is no output to take.
  std::ignore = walk_forward(policy_, {1, [&](size_t) { return graph.pass; }},
                             [&](size_t, const Activations& output) { graph.logits_SV = output.logits_NV; });
}

}  // namespace burnish
