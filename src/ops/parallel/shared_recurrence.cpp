#include "ops/parallel/shared_recurrence.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "ops/kernels/trace.h"
#include "ops/parallel/shared_rows.h"

namespace burnish {

struct Halo {
  RowRoute route;
  /// Of the fetched rows, and then the rank's own.
  Recurrence recurrence;
};

/// A *cut* is a token after which a sequence goes on in another block. Its state follows from that of the cut at which
/// its sequence entered its own block.
struct StateChain {
  /// Consecutive tokens of this rank, with the cut at which they entered their block.
  struct Stretch {
    int64_t length = 0;
    std::optional<size_t> entry;
  };

  /// Of K tokens that write the identity into the state, the rank's own tokens, and K that read the state at each of
  /// its own cuts.
  Recurrence recurrence;
  int64_t own_cuts = 0;
  /// Brings what is read at the cuts that this rank's tokens follow. Those are numbered in the order of their rows.
  RowRoute route;
  std::vector<std::optional<size_t>> entries;
  std::vector<Stretch> stretches;
};

namespace {

using Piece = ContextShard::Piece;
using Wanted = std::vector<std::vector<TokenBlocks::Place>>;

/// The rows that a convolution reads before a piece, the nearest last.
std::vector<int64_t> rows_before(const ContextShard& shard, const Piece& piece) {
  std::vector<int64_t> rows;
  for (auto row = piece.before; row && std::ssize(rows) < convolution_reach; row = shard.before(*row))
    rows.insert(rows.begin(), *row);
  return rows;
}

/// Appends a segment, and returns its index.
size_t append_segment(std::vector<SegmentNode>& segments, int64_t length, std::optional<size_t> parent) {
  segments.push_back({{segments.empty() ? 0 : segments.back().run.row + segments.back().run.length, length}, parent});
  return segments.size() - 1;
}

Halo halo_of(const ContextShard& shard) {
  Wanted wanted(shard.blocks.ranks());
  std::vector<SegmentNode> segments;
  for (int rank = 0; rank < shard.blocks.ranks(); ++rank) {
    for (const Piece& piece : shard.pieces_of(rank)) {
      if (!piece.is_cut()) continue;
      const std::vector<int64_t> rows = rows_before(shard, piece);
      for (const int64_t row : rows) wanted[rank].push_back(shard.blocks.find(row));
      if (rank == shard.rank) append_segment(segments, std::ssize(rows), std::nullopt);
    }
  }
  const size_t first_piece = segments.size();
  for (size_t next_halo = 0; const Piece& piece : shard.pieces_of(shard.rank)) {
    const std::optional<size_t> parent = piece.parent ? std::optional(first_piece + *piece.parent) : std::nullopt;
    append_segment(segments, piece.run.length, piece.is_cut() ? next_halo++ : parent);
  }
  return {{wanted, shard.rank, shard.device}, {segments, {}, {}, shard.device}};
}

/// The row of the cut at which each piece's sequence entered its block.
std::vector<std::optional<int64_t>> entries_of(const std::vector<Piece>& pieces) {
  std::vector<std::optional<int64_t>> entries;
  entries.reserve(pieces.size());
  for (const Piece& piece : pieces) entries.push_back(piece.parent ? entries[*piece.parent] : piece.before);
  return entries;
}

class ChainPlanner {
 public:
  ChainPlanner(const ContextShard& shard, int64_t key_width)
      : shard_(shard), key_width_(key_width), ending_(shard.blocks.ranks()) {
    for (int rank = 0; rank < shard.blocks.ranks(); ++rank) {
      entries_.push_back(entries_of(pieces_.emplace_back(shard.pieces_of(rank))));
      for (const std::optional<int64_t>& row : entries_.back()) {
        if (row) cuts_[*row];
      }
    }
    for (auto& [row, cut] : cuts_) {
      const auto [rank, local] = shard.blocks.find(row);
      const auto end_of = [](const Piece& piece) { return piece.run.row + piece.run.length; };
      const size_t piece = std::ranges::upper_bound(pieces_[rank], local, {}, end_of) - pieces_[rank].begin();
      cut = {{rank, shard.blocks.rows_of(rank) + key_width * (1 + std::ssize(ending_[rank]))}, entries_[rank][piece]};
      ending_[rank].push_back(piece);
    }
  }

  [[nodiscard]] StateChain chain() const {
    Wanted wanted(shard_.blocks.ranks());
    for (int rank = 0; rank < shard_.blocks.ranks(); ++rank) {
      for (const int64_t row : cuts_before(rank)) {
        const auto [owner, first] = cuts_.at(row).readers;
        for (int64_t i = 0; i < key_width_; ++i) wanted[rank].push_back({owner, first + i});
      }
    }
    StateChain chain{
        {segments(), {}, {}, shard_.device}, std::ssize(ending_[shard_.rank]), {wanted, shard_.rank, shard_.device}};
    const std::vector<int64_t> rows = cuts_before(shard_.rank);
    const auto number_of = [&](std::optional<int64_t> row) {
      return row ? std::optional<size_t>(std::ranges::lower_bound(rows, *row) - rows.begin()) : std::nullopt;
    };
    for (const int64_t row : rows) chain.entries.push_back(number_of(cuts_.at(row).entry));
    for (size_t i = 0; const Piece& piece : pieces_[shard_.rank]) {
      const std::optional<size_t> entry = number_of(entries_[shard_.rank][i++]);
      if (chain.stretches.empty() || chain.stretches.back().entry != entry) chain.stretches.push_back({0, entry});
      chain.stretches.back().length += piece.run.length;
    }
    return chain;
  }

 private:
  struct Cut {
    /// The first of the tokens that read its state.
    TokenBlocks::Place readers;
    std::optional<int64_t> entry;
  };

  /// The rows of all cuts that a rank's tokens follow, ascending.
  [[nodiscard]] std::vector<int64_t> cuts_before(int rank) const {
    std::set<int64_t> rows;
    for (std::optional<int64_t> row : entries_[rank]) {
      while (row && rows.insert(*row).second) row = cuts_.at(*row).entry;
    }
    return {rows.begin(), rows.end()};
  }

  [[nodiscard]] std::vector<SegmentNode> segments() const {
    std::vector<SegmentNode> all;
    const size_t identity = append_segment(all, key_width_, std::nullopt);
    for (const Piece& piece : pieces_[shard_.rank]) {
      const std::optional<size_t> parent = piece.parent ? std::optional(1 + *piece.parent) : std::nullopt;
      append_segment(all, piece.run.length, piece.is_cut() ? identity : parent);
    }
    for (const size_t piece : ending_[shard_.rank]) append_segment(all, key_width_, 1 + piece);
    return all;
  }

  const ContextShard& shard_;
  int64_t key_width_;
  /// For each rank: its pieces, their entries, and those of them that end at a cut.
  std::vector<std::vector<Piece>> pieces_;
  std::vector<std::vector<std::optional<int64_t>>> entries_;
  std::vector<std::vector<size_t>> ending_;
  std::map<int64_t, Cut> cuts_;
};

template <class Plan, class Make>
const Plan& made_once(std::shared_ptr<const Plan>& known, const Make& make) {
  const Trace::Shared shared;
  if (!known) known = std::make_shared<const Plan>(make());
  return *known;
}

/// Values get K more channels, of zeros. A state that starts as (0 | I) is then (B | M) at a cut, and each output has
/// beside it the factor by which it depends on the true start. In fp32, since states are read as outputs.
DeltaRule with_transitions(const DeltaRule& inputs, const StateChain& chain) {
  const auto [key_heads, width, heads, value_width] = inputs.shape;
  const int64_t keys = inputs.shape.keys();
  const at::TensorOptions floats = inputs.g_TH.options();
  const auto qk_and_v = inputs.qkv_TC.to(at::kFloat).split_with_sizes({2 * keys, inputs.shape.values()}, 1);
  const Tensor v_THU = at::constant_pad_nd(qk_and_v[1].unflatten(1, {heads, value_width}), {0, width});

  const Tensor places_K = at::arange(width, floats);
  const Tensor identity_KK = places_K.unsqueeze(1).eq(places_K).to(at::kFloat);
  // So long that the norm's epsilon does not shorten them.
  const Tensor axes = identity_KK.repeat({1, key_heads}) * 1024;
  const Tensor written = at::constant_pad_nd(identity_KK, {value_width, 0}).repeat({1, heads});
  const Tensor writers = at::cat({at::zeros_like(axes), axes, written}, 1);
  const Tensor readers = at::constant_pad_nd(axes, {0, writers.size(1) - keys}).repeat({chain.own_cuts, 1});
  const auto padded = [&](const Tensor& x_TH, double for_writers) {
    const int64_t columns = x_TH.size(1);
    return at::cat({at::full({inputs.shape.key_width, columns}, for_writers, floats), x_TH,
                    at::zeros({readers.size(0), columns}, floats)});
  };
  return {{key_heads, width, heads, value_width + width},
          at::cat({writers, at::cat({qk_and_v[0], v_THU.flatten(1)}, 1), readers}),
          padded(inputs.g_TH, 0),
          padded(inputs.beta_TH, 1),
          &chain.recurrence};
}

}  // namespace

Tensor convolve_shard(const Pass& pass, const Tensor& x_TC,
                      const std::function<Tensor(const Recurrence&, const Tensor&)>& convolve) {
  const ContextShard& shard = *pass.layout.shard;
  const Halo& halo = made_once(shard.halo, [&] { return halo_of(shard); });
  const auto [own_TC, before] = fetch_rows(*pass.context, halo.route, x_TC);
  return convolve(halo.recurrence, at::cat({before, own_TC})).slice(0, before.size(0));
}

Tensor delta_rule_shard(const Pass& pass, const DeltaRule& inputs, const std::function<Tensor(const DeltaRule&)>& run) {
  const ContextShard& shard = *pass.layout.shard;
  const int64_t width = inputs.shape.key_width;
  // All of a model's layers have one shape.
  const StateChain& chain = made_once(shard.chain, [&] { return ChainPlanner(shard, width).chain(); });
  const auto [wide, read] = fetch_rows(*pass.context, chain.route, run(with_transitions(inputs, chain)));

  std::vector<Tensor> states;
  // Rows of outputs, or of a state, given the state that they started from.
  const auto continued = [&](const Tensor& x, std::optional<size_t> entry) {
    const auto parts = x.split_with_sizes({inputs.shape.value_width, width}, 2);
    return entry ? parts[0] + parts[1].transpose(0, 1).bmm(states[*entry]).transpose(0, 1) : parts[0];
  };
  const std::vector<Tensor> maps = (read * std::sqrt(width)).split(width);
  states.reserve(chain.entries.size());
  for (const std::optional<size_t>& entry : chain.entries)
    states.push_back(continued(maps[states.size()], entry).transpose(0, 1));

  std::vector<int64_t> lengths = {width};
  for (const StateChain::Stretch& stretch : chain.stretches) lengths.push_back(stretch.length);
  lengths.push_back(chain.own_cuts * width);
  const std::vector<Tensor> parts = wide.split_with_sizes(lengths);
  std::vector<Tensor> outputs(chain.stretches.size());
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = continued(parts[1 + i], chain.stretches[i].entry);
  return at::cat(outputs).to(inputs.qkv_TC.dtype());
}

}  // namespace burnish
