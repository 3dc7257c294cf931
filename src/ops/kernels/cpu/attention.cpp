// Shares attention out among the threads.

#include "ops/kernels/cpu/attention.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>

#include "ops/kernels/cpu/simd_attention.h"
#include "ops/kernels/cpu/support.h"

namespace burnish::cpu {
namespace {

using simd::tile_queries;

/// Of a tensor of shape (rows, heads, ...).
simd::Head head_of(const Tensor& x, int64_t head) {
  const int64_t width = x.dim() == 2 ? 1 : x.size(2);
  return {floats(x) + head * width, x.size(1) * width};
}

simd::KeyHead key_head_of(const Tensor& x_LGK, int64_t head) {
  require(x_LGK.is_contiguous(), "keys and values are contiguous");
  return {static_cast<const char*>(x_LGK.const_data_ptr()) + head * x_LGK.size(2) * x_LGK.element_size(),
          x_LGK.size(1) * x_LGK.size(2), x_LGK.dtype() == at::kFloat ? simd::Element::f32 : simd::Element::bf16};
}

/// Few enough queries for a tile, and the keys of their span.
struct Piece {
  Run queries;
  std::span<const Run> keys;
  /// See simd::QueryTile.
  Run whole;
};

void append_pieces(std::vector<Piece>& pieces, const AttentionInputs& inputs, size_t index) {
  static_assert(tile_queries <= SpanOrigin::margin + 1);
  const auto& [queries, keys] = inputs.spans[index];
  const Run& segment = inputs.origins.empty() ? queries : inputs.origins[index].segment;
  const int64_t end = queries.position + queries.length;
  for (int64_t start = queries.position - (queries.position - segment.position) % tile_queries; start < end;
       start += tile_queries) {
    const int64_t first = std::max(start, queries.position);
    pieces.push_back({{queries.row + first - queries.position, std::min(start + tile_queries, end) - first, first},
                      keys,
                      {0, std::min(tile_queries, segment.position + segment.length - start), start}});
  }
}

/// It holds until this thread asks for the next.
simd::QueryTile tile_of(const Piece& piece, int64_t head, const AttentionInputs& inputs, const Attended& attended,
                        bool in_bf16) {
  thread_local std::array<simd::RowDropout, tile_queries> dropouts;
  const size_t dropping = inputs.dropout_keys_T.defined() ? piece.queries.length : 0;
  for (size_t i = 0; i < dropping; ++i) {
    const int64_t token_key = inputs.dropout_keys_T.const_data_ptr<int64_t>()[piece.queries.row + i];
    dropouts[i] = row_dropout(inputs.settings.dropout, token_key, head);
  }
  const int64_t group = head * inputs.k_LGK.size(1) / inputs.q_THK.size(1);
  return {.queries = piece.queries,
          .keys = piece.keys,
          .width = inputs.q_THK.size(2),
          .scale = static_cast<float>(inputs.settings.scale),
          .cap = static_cast<float>(inputs.settings.soft_cap / inputs.settings.scale),
          .visibility = inputs.settings.visibility,
          .q = head_of(inputs.q_THK, head),
          .k = key_head_of(inputs.k_LGK, group),
          .v = key_head_of(inputs.v_LGK, group),
          .out = head_of(attended.out_THK, head),
          .log_sums = head_of(attended.log_sums, head),
          .dropouts = std::span(dropouts).first(dropping),
          .in_bf16 = in_bf16,
          .whole = piece.whole};
}

/// Spans that add to the gradients of the same keys, and so form one task for each head.
struct SpanGroup {
  std::vector<Piece> pieces;
  /// The first run of keys, and the row at which this group has gradients of its own for them, if it has.
  Run root;
  std::optional<int64_t> own_root_row;
};

/// The largest first. Their own rows come after `rows`, which grows by them.
std::vector<SpanGroup> span_groups_of(const AttentionInputs& inputs, int64_t& rows) {
  std::map<int64_t, SpanGroup> by_first_row;
  for (size_t i = 0; i < inputs.spans.size(); ++i) {
    if (!inputs.origins.empty()) {
      append_pieces(by_first_row[inputs.origins[i].tree].pieces, inputs, i);
      continue;
    }
    const AttentionSpan& span = inputs.spans[i];
    // A short start, such as a system prompt, would make one group of all rows, and leave work only for few threads.
    const Run& root = span.keys.front();
    const bool stands_apart = span.keys.size() > 1 && 4 * root.length <= span.keys[1].length;
    SpanGroup& group = by_first_row[span.keys[stands_apart ? 1 : 0].row];
    append_pieces(group.pieces, inputs, i);
    group.root = root;
    if (stands_apart && !group.own_root_row) group.own_root_row = std::exchange(rows, rows + root.length);
  }
  std::vector<SpanGroup> span_groups;
  span_groups.reserve(by_first_row.size());
  for (auto& [row, group] : by_first_row) span_groups.push_back(std::move(group));
  std::ranges::stable_sort(span_groups, std::greater(), [](const SpanGroup& group) { return group.pieces.size(); });
  return span_groups;
}

}  // namespace

Attended attend(const AttentionInputs& inputs, bool in_bf16) {
  const int64_t heads = inputs.q_THK.size(1);
  Attended result{at::empty_like(inputs.q_THK), at::empty({inputs.q_THK.size(0), heads}, inputs.q_THK.options())};
  std::vector<Piece> pieces;
  for (size_t i = 0; i < inputs.spans.size(); ++i) append_pieces(pieces, inputs, i);

  // Decoding waits for memory, which gives a cache's whole rows the fastest. So with enough sequences, one thread takes
  // all heads of each.
  const int64_t groups = inputs.k_LGK.size(1);
  // A lone query's weights are not rounded, so in bf16 only a sampler's, which read its cache, are taken alone.
  const bool takes_alone =
      !inputs.dropout_keys_T.defined() && inputs.origins.empty() && (!in_bf16 || inputs.k_LGK.dtype() == at::kBFloat16);
  const bool decodes = std::ssize(pieces) == inputs.q_THK.size(0) && takes_alone;
  const int64_t enough = int64_t{4} * at::get_num_threads();
  const int64_t parts = !decodes || std::ssize(pieces) * groups < enough ? heads
                        : std::ssize(pieces) < enough                    ? groups
                                                                         : 1;
  run_tasks(std::ssize(pieces) * parts, [&](int64_t task) {
    const simd::QueryTile tile = tile_of(pieces[task / parts], task % parts * (heads / parts), inputs, result, in_bf16);
    if (tile.queries.length > 1 || !takes_alone) return simd::attention().forward(tile);
    simd::attend_alone(tile, std::max<int64_t>(groups / parts, 1), std::min(heads / groups, heads / parts));
  });
  return result;
}

AttentionGradients attend_backward(const Tensor& grad_THK, const AttentionInputs& inputs, const Attended& attended,
                                   bool in_bf16) {
  // Each head has gradients of its own for its keys, which are summed afterwards: that needs no lock, and fixes the
  // order of the sum.
  int64_t rows = inputs.k_LGK.size(0);
  const std::vector<SpanGroup> span_groups = span_groups_of(inputs, rows);
  const int64_t heads = inputs.q_THK.size(1);
  const Tensor dq_THK = at::empty_like(inputs.q_THK);
  const Tensor dk_LHK = at::zeros({rows, heads, inputs.k_LGK.size(2)}, grad_THK.options());
  const Tensor dv_LHK = at::zeros_like(dk_LHK);
  run_tasks(std::ssize(span_groups) * heads, [&](int64_t task) {
    const auto& [pieces, root, own_root_row] = span_groups[task / heads];
    const int64_t head = task % heads;
    const simd::HeadGradients gradients{head_of(grad_THK, head), head_of(dq_THK, head), head_of(dk_LHK, head),
                                        head_of(dv_LHK, head), own_root_row.value_or(root.row) - root.row};
    for (const Piece& piece : pieces)
      simd::attention().backward(tile_of(piece, head, inputs, attended, in_bf16), gradients);
  });

  const int64_t groups = inputs.k_LGK.size(1);
  const auto per_group = [&](const Tensor& x_LHK) {
    const Tensor x_LGK = groups == heads ? x_LHK : x_LHK.unflatten(1, {groups, heads / groups}).sum(2);
    for (const auto& [pieces, root, own_root_row] : span_groups) {
      if (own_root_row) x_LGK.narrow(0, root.row, root.length).add_(x_LGK.narrow(0, *own_root_row, root.length));
    }
    return x_LGK.narrow(0, 0, inputs.k_LGK.size(0));
  };
  return {dq_THK, per_group(dk_LHK), per_group(dv_LHK)};
}

}  // namespace burnish::cpu
