#include "ops/layout.h"

#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "ops/kernels/trace.h"
#include "ops/transfers.h"

namespace burnish {

KeyMap::KeyMap(std::vector<AttentionSpan> all, at::Device device) : spans(std::move(all)) {
  if (!device.is_cpu() && !spans.empty()) index = std::make_shared<const SpanIndex>(spans, device);
}

const KeyMap& Layout::keys_for(KvKind kind) const {
  const auto found = keys.find(kind);
  return found != keys.end() ? found->second : keys.at({.of_side_input = kind.of_side_input});
}

std::vector<ContextShard::Piece> Layout::own_pieces() const {
  if (shard) return shard->pieces_of(shard->rank);
  std::vector<ContextShard::Piece> pieces(segments.size());
  for (size_t i = 0; i < pieces.size(); ++i) pieces[i] = {.run = segments[i].run, .segment = i};
  return pieces;
}

size_t LayoutBuilder::add(const Segment& segment) {
  const Run before = segment.parent ? segments_.at(*segment.parent).run : Run{.length = segment.cached};
  const Run run{std::ssize(tokens_), std::ssize(segment.tokens), before.position + before.length};
  segments_.push_back({run, segment.parent});
  tokens_.insert(tokens_.end(), segment.tokens.begin(), segment.tokens.end());
  for (int64_t position = run.position; position < run.position + run.length; ++position) {
    positions_.push_back(position);
    if (segment.dropout_key) dropout_keys_.push_back(static_cast<uint32_t>(segment.dropout_key->bits(position)));
  }
  if (segment.is_long) is_long_.insert(is_long_.end(), run.length, *segment.is_long ? 1 : 0);
  if (segment.side_input) side_spans_.push_back({run, {side().segments_.at(*segment.side_input).run}});
  return segments_.size() - 1;
}

LayoutBuilder& LayoutBuilder::side() {
  if (!side_) side_ = std::make_unique<LayoutBuilder>();
  return *side_;
}

void LayoutBuilder::score(size_t segment, int64_t position, TokenId target) {
  const SegmentNode* node = &segments_.at(segment);
  while (node->parent && position < node->run.position) node = &segments_[*node->parent];
  const int64_t offset = position - node->run.position;
  require(offset >= 0 && offset < node->run.length, "a scored position lies in its sequence");
  scored_.push_back(node->run.row + offset);
  targets_.push_back(target);
}

void LayoutBuilder::sample_after(size_t segment, int64_t count) {
  const Run& run = segments_.at(segment).run;
  for (int64_t offset = run.length - count; offset < run.length; ++offset) scored_.push_back(run.row + offset);
}

void LayoutBuilder::read_cache(KvKind kind, size_t segment, std::vector<Run> rows) {
  if (kind.of_side_input) side();
  cache_[kind].spans.push_back({segments_.at(segment).run, std::move(rows)});
}

void LayoutBuilder::write_cache(KvKind kind, std::span<const Run> rows, int64_t position) {
  std::vector<int64_t>& written = cache_[kind].written;
  for (const Run& run : rows) {
    for (int64_t i = std::max<int64_t>(0, position - run.position); i < run.length; ++i) written.push_back(run.row + i);
  }
}

void LayoutBuilder::continue_state(std::optional<int64_t> from, int64_t to) {
  states_from_.push_back(from.value_or(-1));
  states_to_.push_back(to);
}

void LayoutBuilder::fill_up(int64_t tokens, int64_t side_tokens, Segment filler) {
  for (; std::ssize(tokens_) < tokens || (side_ && std::ssize(side_->tokens_) < side_tokens); ++fillers_) {
    if (side_) filler.side_input = side_->add({.tokens = filler.tokens, .dropout_key = filler.dropout_key});
    add(filler);
  }
  if (fillers_ > 0 && scored_.empty()) score(0, 0, filler.tokens[0]);
}

std::vector<AttentionSpan> LayoutBuilder::own_spans() const {
  std::vector<AttentionSpan> spans;
  for (const auto& [run, parent] : segments_) {
    spans.push_back({run, parent ? spans[*parent].keys : std::vector<Run>()});
    spans.back().keys.push_back(run);
  }
  return spans;
}

std::map<KvKind, KeyMap> LayoutBuilder::key_maps(at::Device device) const {
  std::map<KvKind, KeyMap> maps;
  for (const auto& [kind, use] : cache_) {
    maps.emplace(kind, KeyMap(use.spans, device)).first->second.cache_rows_L =
        upload(at::tensor(use.written, at::kLong), device);
  }
  if (!maps.empty() || !states_to_.empty()) return maps;
  maps.emplace(KvKind(), KeyMap(own_spans(), device));
  if (side_) maps.emplace(KvKind{.of_side_input = true}, KeyMap(side_spans_, device));
  return maps;
}

Layout LayoutBuilder::build(at::Device device) const {
  const auto as_tensor = [&](const std::vector<int64_t>& values) {
    return upload(at::tensor(values, at::kLong), device);
  };
  const auto if_used = [&](const std::vector<int64_t>& values, const std::vector<int64_t>& beside) {
    require(values.empty() || values.size() == beside.size(), "the segments of a layout are of one kind");
    return values.size() == beside.size() ? as_tensor(values) : Tensor();
  };
  return {.tokens_T = as_tensor(tokens_),
          .positions_T = as_tensor(positions_),
          .segments = segments_,
          .scored_N = as_tensor(scored_),
          .targets_N = cache_.empty() && states_to_.empty() ? if_used(targets_, scored_) : Tensor(),
          .dropout_keys_T = if_used(dropout_keys_, tokens_),
          .is_long_T = if_used(is_long_, tokens_),
          .side = side_ ? std::make_shared<const Layout>(side_->build(device)) : nullptr,
          .keys = key_maps(device),
          .recurrence = {segments_, states_from_, states_to_, device},
          .fillers = fillers_};
}

Layout LayoutBuilder::build_shard(int rank, int ranks, at::Device device) const {
  if (ranks == 1) return build(device);
  const int64_t least_block = Trace::real(device).is_cuda() ? 4096 : 128;
  ContextShard shard{.rank = rank,
                     .device = device,
                     .least_block = least_block,
                     .blocks = {std::ssize(tokens_), ranks, least_block},
                     .segments = segments_,
                     .spans = own_spans(),
                     .side_spans = side_spans_,
                     .scored_counts = std::vector<int64_t>(ranks)};
  std::vector<int64_t> scored, targets, own_places, gathered_places, next(ranks);
  for (const int64_t row : scored_) ++shard.scored_counts[shard.blocks.find(row).rank];
  std::exclusive_scan(shard.scored_counts.begin(), shard.scored_counts.end(), next.begin(), int64_t{0});
  for (int64_t i = 0; i < std::ssize(scored_); ++i) {
    const auto [owner, row] = shard.blocks.find(scored_[i]);
    gathered_places.push_back(next[owner]++);
    if (owner != rank) continue;
    own_places.push_back(i);
    scored.push_back(row);
    targets.push_back(targets_[i]);
  }
  shard.gathered_places_N = at::tensor(gathered_places, at::kLong);
  shard.own_places = at::tensor(own_places, at::kLong);
  if (scored.empty()) scored = targets = {0};

  const auto as_tensor = [&](const std::vector<int64_t>& values) {
    return values.empty() ? Tensor() : upload(at::tensor(values, at::kLong), device);
  };
  Layout layout{.tokens_T = as_tensor(shard.blocks.share_of(rank, tokens_)),
                .positions_T = as_tensor(shard.blocks.share_of(rank, positions_)),
                .scored_N = as_tensor(scored),
                .targets_N = as_tensor(targets),
                .dropout_keys_T = as_tensor(shard.blocks.share_of(rank, dropout_keys_)),
                .is_long_T = as_tensor(shard.blocks.share_of(rank, is_long_)),
                .side = side_ ? std::make_shared<const Layout>(side_->build_shard(rank, ranks, device)) : nullptr,
                .fillers = fillers_};
  if (side_) shard.side_blocks = layout.side->shard->blocks;
  layout.shard = std::make_shared<const ContextShard>(std::move(shard));
  return layout;
}

}  // namespace burnish
