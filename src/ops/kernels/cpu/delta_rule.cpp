// The delta rule in chunks (Yang et al., 2024). One thread takes a head through a tree of segments, and all that a
// chunk needs stays in its cache. With S the state before a chunk, D(i, j) what is kept from token j to token i, e(i)
// the same from the chunk's start and f(i) to its end:
//
//   A = beta D (K K') below the diagonal      M = D (Q K') up to it
//   U = (I + A)^-1 beta (V - e K S)           out = e Q S + M U           next S = e(last) S + (f K)' U

#include <cmath>
#include <initializer_list>
#include <numeric>

#include "ops/kernels/cpu/recurrent.h"
#include "ops/kernels/cpu/simd_recurrent.h"
#include "ops/kernels/cpu/support.h"

namespace burnish::cpu {
namespace {

constexpr int64_t chunk_tokens = 64;

/// A view of a small fp32 matrix.
struct Panel {
  float* data = nullptr;
  int64_t stride = 0;

  float* operator[](int64_t row) const { return data + row * stride; }
  operator simd::Matrix() const { return {data, stride}; }
  [[nodiscard]] simd::Matrix t() const { return {data, 1, stride}; }
};

/// One with memory of its own, and room for a chunk's rows.
struct OwnPanel : Panel {
  explicit OwnPanel(int64_t columns, int64_t rows = chunk_tokens) : memory(rows * columns) {
    static_cast<Panel&>(*this) = {memory.data(), columns};
  }
  OwnPanel(const OwnPanel&) = delete;
  OwnPanel& operator=(const OwnPanel&) = delete;
  ~OwnPanel() = default;

  std::vector<float> memory;
};

using PerToken = std::array<float, chunk_tokens>;

void sum_products(const Panel& out, int64_t rows, int64_t columns, bool add, std::initializer_list<simd::Term> terms) {
  simd::matmul().multiply({out.data, out.stride, rows, columns, add}, terms);
}

/// Denormals would slow every product that reads them.
float flushed(float factor) { return factor < 1e-18F ? 0 : factor; }

/// Where one value head's numbers are, in the inputs or in their gradients.
struct HeadPanels {
  HeadPanels(const DeltaShape& shape, int64_t head, const Tensor& qkv_TC, const Tensor& g_TH, const Tensor& beta_TH)
      : q{floats(qkv_TC) + head * shape.key_heads / shape.value_heads * shape.key_width, qkv_TC.size(1)},
        k{q.data + shape.keys(), q.stride},
        v{floats(qkv_TC) + 2 * shape.keys() + head * shape.value_width, q.stride},
        g{floats(g_TH) + head, shape.value_heads},
        beta{floats(beta_TH) + head, shape.value_heads} {}

  Panel q, k, v, g, beta;
};

/// The forward pass of a chunk, whose results the backward pass reads.
struct ChunkForward {
  explicit ChunkForward(const DeltaShape& shape) : key_width(shape.key_width), value_width(shape.value_width) {}

  void load(const HeadPanels& head, const Run& chunk) {
    rows = chunk.length;
    v = {head.v[chunk.row], head.v.stride};
    const auto to_unit = [&](float* to, const float* x, float length) {
      const float factor =
          length / std::sqrt(vector.dot(x, x, key_width) + static_cast<float>(DeltaRule::norm_epsilon));
      loops.combine(to, factor, x, 0, x, key_width);
      return factor;
    };
    for (int64_t i = 0; i < rows; ++i) {
      q_factors[i] = to_unit(q[i], head.q[chunk.row + i], 1 / std::sqrt(static_cast<float>(key_width)));
      k_factors[i] = to_unit(k[i], head.k[chunk.row + i], 1);
      beta[i] = *head.beta[chunk.row + i];
      const float kept = flushed(std::exp(*head.g[chunk.row + i]));
      from_start[i] = flushed(i > 0 ? from_start[i - 1] * kept : kept);
      for (int64_t j = 0; j < i; ++j) decays[i][j] = flushed(decays[i - 1][j] * kept);
      decays[i][i] = 1;
    }
  }

  void find_updates(const Panel& state) {
    sum_products(key_dots, rows, rows, false, {{k, k.t(), key_width}});
    sum_products(recalled, rows, value_width, false, {{k, state, key_width}});
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < i; ++j) a[i][j] = beta[i] * decays[i][j] * key_dots[i][j];
      loops.combine(updates[i], beta[i], v[i], -beta[i] * from_start[i], recalled[i], value_width);
      loops.subtract_rows(updates[i], a[i], 1, updates.data, i, value_width);
      loops.combine(writers[i], decays[rows - 1][i], k[i], 0, k[i], key_width);
    }
  }

  void find_weights() {
    sum_products(m, rows, rows, false, {{q, k.t(), key_width}});
    for (int64_t i = 0; i < rows; ++i) {
      // Its decays are 0 above the diagonal.
      for (int64_t j = 0; j < rows; ++j) m[i][j] *= decays[i][j];
      loops.combine(readers[i], from_start[i], q[i], 0, q[i], key_width);
    }
  }

  /// The two states may be the same.
  void advance(const Panel& before, const Panel& after) const {
    loops.combine(after.data, from_start[rows - 1], before.data, 0, before.data, key_width * value_width);
    sum_products(after, key_width, value_width, true, {{writers.t(), updates, rows}});
  }

  void run(const Panel& before, const Panel& after, const Panel& out) {
    if (rows == 1) {
      return loops.delta_step(
          {before.data, after.data, q[0], k[0], v[0], from_start[0], beta[0], key_width, value_width, out.data});
    }
    find_updates(before);
    find_weights();
    sum_products(out, rows, value_width, false, {{readers, before, key_width}, {m, updates, rows}});
    advance(before, after);
  }

  const simd::Rows& vector = simd::rows();
  const simd::Recurrent& loops = simd::recurrent();
  int64_t key_width;
  int64_t value_width;
  int64_t rows = 0;
  Panel v;
  PerToken q_factors{}, k_factors{}, beta{}, from_start{};
  /// Queries and keys at their final length; e Q; and f K.
  OwnPanel q{key_width}, k{key_width}, readers{key_width}, writers{key_width};
  OwnPanel decays{chunk_tokens}, key_dots{chunk_tokens}, a{chunk_tokens}, m{chunk_tokens};
  /// K S, and U.
  OwnPanel recalled{value_width}, updates{value_width};
};

class ChunkBackward : public ChunkForward {
 public:
  using ChunkForward::ChunkForward;

  /// Turns `d_state` from the gradient of the next state into that of `state`. Queries and keys are added to.
  void differentiate(const Panel& state, const Panel& d_state, const Panel& d_out, const HeadPanels& sums,
                     int64_t row) {
    find_updates(state);
    find_weights();
    through_updates(d_state, d_out, sums, row);
    through_weights(d_out, sums, row);
    through_queries_and_keys(state, d_state, d_out, sums, row);

    const float kept = from_start[rows - 1];
    d_logs_[rows - 1] += kept * vector.dot(d_state.data, state.data, key_width * value_width);
    double sum = 0;
    for (int64_t i = rows - 1; i >= 0; --i) *sums.g[row + i] = static_cast<float>(sum += d_logs_[i]);
    vector.scale(d_state.data, key_width * value_width, kept);
    sum_products(d_state, key_width, value_width, true, {{readers.t(), d_out, rows}, {k.t(), d_recalled_, rows}});
  }

 private:
  void through_updates(const Panel& d_state, const Panel& d_out, const HeadPanels& sums, int64_t row) {
    sum_products(d_right_, rows, value_width, false, {{m.t(), d_out, rows}, {writers, d_state, key_width}});
    for (int64_t i = rows - 1; i >= 0; --i) {
      float* const d_right = d_right_[i];
      if (i + 1 < rows)
        loops.subtract_rows(d_right, a[i + 1] + i, a.stride, d_right_[i + 1], rows - 1 - i, value_width);
      loops.combine(sums.v[row + i], beta[i], d_right, 0, d_right, value_width);
      loops.combine(d_recalled_[i], -beta[i] * from_start[i], d_right, 0, d_right, value_width);
      const float along_recalled = from_start[i] * vector.dot(d_right, recalled[i], value_width);
      *sums.beta[row + i] = vector.dot(d_right, v[i], value_width) - along_recalled;
      d_logs_[i] = -beta[i] * along_recalled;
    }
  }

  /// Leaves the gradients of Q K' and of K K', the second with both of its halves.
  void through_weights(const Panel& d_out, const HeadPanels& sums, int64_t row) {
    sum_products(d_m_, rows, rows, false, {{d_out, updates.t(), value_width}});
    sum_products(d_a_, rows, rows, false, {{d_right_, updates.t(), value_width}});
    for (int64_t i = 0; i < rows; ++i) {
      PerToken along_decays;
      for (int64_t j = 0; j < i; ++j) along_decays[j] = d_m_[i][j] * m[i][j] - d_a_[i][j] * a[i][j];
      for (int64_t j = 0; j < i; ++j) d_logs_[j] -= along_decays[j];
      d_logs_[i] += std::reduce(along_decays.begin(), along_decays.begin() + i, 0.0);
      for (int64_t j = 0; j < rows; ++j) d_m_[i][j] *= decays[i][j];
      for (int64_t j = 0; j < i; ++j) d_a_[i][j] *= -decays[i][j];
      *sums.beta[row + i] += vector.dot(d_a_[i], key_dots[i], i);
      for (int64_t j = 0; j < i; ++j) d_a_[j][i] = d_a_[i][j] *= beta[i];
      d_a_[i][i] = 0;
    }
  }

  void through_queries_and_keys(const Panel& state, const Panel& d_state, const Panel& d_out, const HeadPanels& sums,
                                int64_t row) {
    sum_products(d_q_, rows, key_width, false, {{d_out, state.t(), value_width}});
    sum_products(d_k_, rows, key_width, false, {{updates, d_state.t(), value_width}});
    for (int64_t i = 0; i < rows; ++i) {
      const float along_writer = vector.dot(d_k_[i], writers[i], key_width);
      d_logs_[i] += vector.dot(d_q_[i], readers[i], key_width);
      d_logs_[i] -= along_writer;
      d_logs_[rows - 1] += along_writer;
      vector.scale(d_q_[i], key_width, from_start[i]);
      vector.scale(d_k_[i], key_width, decays[rows - 1][i]);
    }
    sum_products(d_q_, rows, key_width, true, {{d_m_, k, rows}});
    sum_products(d_k_, rows, key_width, true,
                 {{d_recalled_, state.t(), value_width}, {d_m_.t(), q, rows}, {d_a_, k, rows}});
    const auto through_norm = [&](float* sum, float* grad, const float* unit, float factor, float per_square) {
      loops.combine(grad, 1, grad, -per_square * vector.dot(grad, unit, key_width), unit, key_width);
      loops.combine(sum, 1, sum, factor, grad, key_width);
    };
    for (int64_t i = 0; i < rows; ++i) {
      through_norm(sums.q[row + i], d_q_[i], q[i], q_factors[i], static_cast<float>(key_width));
      through_norm(sums.k[row + i], d_k_[i], k[i], k_factors[i], 1);
    }
  }

  /// Of the logarithm of e. Its terms cancel in the sum that gives the gradient of g.
  std::array<double, chunk_tokens> d_logs_{};
  /// Of the right-hand side of the system for U, and of K S.
  OwnPanel d_right_{value_width}, d_recalled_{value_width};
  OwnPanel d_m_{chunk_tokens}, d_a_{chunk_tokens}, d_q_{key_width}, d_k_{key_width};
};

/// The chunks of one tree of segments, each after the one that it continues.
struct ChunkTree {
  size_t root = 0;
  std::vector<SegmentNode> chunks;
  /// How many continue each.
  std::vector<int> children;
};

/// The largest first.
std::vector<ChunkTree> chunk_trees(std::span<const SegmentNode> segments) {
  std::vector<ChunkTree> trees;
  // Each segment's tree, and its last chunk.
  std::vector<std::pair<size_t, std::optional<size_t>>> ends;
  for (const auto& [run, parent] : segments) {
    if (!parent) trees.push_back({ends.size()});
    auto [index, last] = parent ? ends[*parent] : std::pair(trees.size() - 1, std::optional<size_t>());
    ChunkTree& tree = trees[index];
    const int64_t count = ceil_div(run.length, chunk_tokens);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t begin = i * chunk_tokens;
      if (last) ++tree.children[*last];
      tree.chunks.push_back({{run.row + begin, std::min(chunk_tokens, run.length - begin)}, last});
      tree.children.push_back(0);
      last = tree.chunks.size() - 1;
    }
    ends.emplace_back(index, last);
  }
  std::ranges::stable_sort(trees, std::greater(), [](const ChunkTree& tree) { return tree.chunks.size(); });
  return trees;
}

/// A thread's buffers, which it keeps for as long as the heads have one shape.
ChunkBackward& workspace(const DeltaShape& shape) {
  thread_local std::optional<ChunkBackward> own;
  if (!own || own->key_width != shape.key_width || own->value_width != shape.value_width) own.emplace(shape);
  return *own;
}

/// States of a head, which a thread hands out in turn until it begins anew. The first is all zeros.
class HeadStates {
 public:
  HeadStates(const DeltaShape& shape, size_t most)
      : size_(shape.key_width * shape.value_width), stride_(shape.value_width) {
    memory().resize(std::max<size_t>(memory().size(), (most + 1) * size_));
    std::fill_n(memory().data(), size_, 0.0F);
  }

  [[nodiscard]] Panel zeros() const { return {memory().data(), stride_}; }
  Panel next() { return {memory().data() + ++used_ * size_, stride_}; }

 private:
  static std::vector<float>& memory() {
    thread_local std::vector<float> own;
    return own;
  }

  int64_t size_;
  int64_t stride_;
  int64_t used_ = 0;
};

/// How many chunks cannot take over the state before them, since another needs it too.
size_t forks_in(const ChunkTree& tree) {
  return std::ranges::count_if(
      tree.chunks, [&](const SegmentNode& chunk) { return !chunk.parent || tree.children[*chunk.parent] > 1; });
}

void run_head(const DeltaRule& inputs, const ChunkTree& tree, int64_t head, const Tensor& out_THU) {
  const DeltaShape& shape = inputs.shape;
  const HeadPanels panels(shape, head, inputs.qkv_TC, inputs.g_TH, inputs.beta_TH);
  HeadStates states(shape, forks_in(tree));
  const auto in_cache = [&](const Tensor& rows_S) {
    const int64_t row = rows_S.defined() ? rows_S.const_data_ptr<int64_t>()[tree.root] : -1;
    if (row < 0) return std::optional<Panel>();
    const int64_t start = (row * shape.value_heads + head) * shape.key_width * shape.value_width;
    return std::optional(Panel{floats(inputs.states_LHKU) + start, shape.value_width});
  };
  ChunkForward& chunk = workspace(shape);
  std::vector<Panel> after;
  for (const auto& [run, parent] : tree.chunks) {
    const Panel before = parent ? after[*parent] : in_cache(inputs.recurrence->from_S).value_or(states.zeros());
    const std::optional<Panel> given = !parent                       ? in_cache(inputs.recurrence->to_S)
                                       : tree.children[*parent] == 1 ? std::optional(before)
                                                                     : std::nullopt;
    after.push_back(given ? *given : states.next());
    chunk.load(panels, run);
    chunk.run(before, after.back(),
              {floats(out_THU) + run.row * shape.values() + head * shape.value_width, shape.values()});
  }
}

void differentiate_head(const DeltaRule& inputs, const ChunkTree& tree, int64_t head, const Tensor& grad_THU,
                        const DeltaGradients& result) {
  const DeltaShape& shape = inputs.shape;
  const int64_t size = shape.key_width * shape.value_width;
  const HeadPanels panels(shape, head, inputs.qkv_TC, inputs.g_TH, inputs.beta_TH);
  const HeadPanels sums(shape, head, result.qkv_TC, result.g_TH, result.beta_TH);
  const size_t count = tree.chunks.size();
  HeadStates states(shape, count);
  ChunkBackward& chunk = workspace(shape);
  std::vector<Panel> after(count);
  const auto before = [&](size_t i) { return tree.chunks[i].parent ? after[*tree.chunks[i].parent] : states.zeros(); };
  for (size_t i = 0; i < count; ++i) {
    after[i] = states.next();
    if (tree.children[i] == 0) continue;
    chunk.load(panels, tree.chunks[i].run);
    chunk.find_updates(before(i));
    chunk.advance(before(i), after[i]);
  }

  // A leaf's gradient starts as zeros, in the state that it never needed. Branches add up where they fork.
  std::vector<Panel> d_after(count);
  for (size_t i = count; i-- > 0;) {
    const auto& [run, parent] = tree.chunks[i];
    if (tree.children[i] == 0) std::fill_n((d_after[i] = after[i]).data, size, 0.0F);
    chunk.load(panels, run);
    const Panel d_out{floats(grad_THU) + run.row * shape.values() + head * shape.value_width, shape.values()};
    chunk.differentiate(before(i), d_after[i], d_out, sums, run.row);
    if (!parent) continue;
    Panel& sum = d_after[*parent];
    if (sum.data == nullptr) {
      sum = d_after[i];
    } else {
      chunk.loops.combine(sum.data, 1, sum.data, 1, d_after[i].data, size);
    }
  }
}

}  // namespace

Tensor delta_rule(const DeltaRule& inputs) {
  const int64_t heads = inputs.shape.value_heads;
  Tensor out_THU = at::empty({inputs.qkv_TC.size(0), heads, inputs.shape.value_width}, inputs.qkv_TC.options());
  const std::vector<ChunkTree> trees = chunk_trees(inputs.recurrence->segments());
  run_tasks(std::ssize(trees) * heads,
            [&](int64_t task) { run_head(inputs, trees[task / heads], task % heads, out_THU); });
  return out_THU;
}

DeltaGradients delta_rule_backward(const Tensor& grad_THU, const DeltaRule& inputs) {
  DeltaGradients result{at::zeros_like(inputs.qkv_TC), at::empty_like(inputs.g_TH), at::empty_like(inputs.beta_TH)};
  const std::vector<ChunkTree> trees = chunk_trees(inputs.recurrence->segments());
  // Heads that share their keys add to the same gradients, so they are one task.
  const int64_t groups = inputs.shape.key_heads;
  const int64_t each = inputs.shape.value_heads / groups;
  run_tasks(std::ssize(trees) * groups, [&](int64_t task) {
    for (int64_t i = 0; i < each; ++i)
      differentiate_head(inputs, trees[task / groups], task % groups * each + i, grad_THU, result);
  });
  return result;
}

}  // namespace burnish::cpu
