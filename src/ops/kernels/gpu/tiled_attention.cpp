// Attention that flash attention cannot do: with a soft cap, our dropout, heads of an odd width, or sinks in fp32.
// Scores exist a few tiles at a time, in the type of the activations, as in transformers' eager attention. The tiles of
// many sequences go through one grouped product and one kernel, and a tile has only the keys that its queries see.

#include <algorithm>

#include "ops/kernels/gpu/support.h"

namespace burnish::gpu {
namespace {

constexpr int64_t most_scores = int64_t{1} << 27;
constexpr int64_t most_tile_queries = 512;

/// Tiles that run together. No two are of one sequence, so they write the gradients of different keys.
struct Wave {
  std::vector<ScoreTile> tiles;
  int64_t scores = 0;
  int32_t rows = 0;
};

std::vector<Wave> waves_of(const AttentionInputs& inputs) {
  const int64_t heads = inputs.q_THK.size(1);
  const Visibility& visibility = inputs.settings.visibility;
  const auto narrow = [](int64_t count) { return static_cast<int32_t>(count); };
  // For each n, the waves of the nth tiles.
  std::vector<std::vector<Wave>> rounds;
  int64_t gathered = 0;
  for (const auto& [queries, runs] : inputs.spans) {
    if (queries.length == 0) continue;
    const int64_t start = runs.front().position;
    const int64_t end = runs.back().position + runs.back().length;
    const int64_t height = std::clamp<int64_t>(most_scores / (heads * (end - start)), 1, most_tile_queries);
    for (int64_t done = 0; done < queries.length; done += height) {
      const int64_t count = std::min(height, queries.length - done);
      const int64_t position = queries.position + done;
      const int64_t first = std::max(start, visibility.first(position));
      const int64_t keys = std::min(end - 1, visibility.last(position + count - 1)) + 1 - first;
      ScoreTile tile{.first_query = narrow(queries.row + done),
                     .queries = narrow(count),
                     .query_position = narrow(position),
                     .first_key = narrow(gathered + first - start),
                     .keys = narrow(keys),
                     .key_position = narrow(first)};
      const int64_t scores = heads * count * tile.pitch();
      rounds.resize(std::max<size_t>(rounds.size(), done / height + 1));
      std::vector<Wave>& waves = rounds[done / height];
      if (waves.empty() || waves.back().scores + scores > most_scores) waves.emplace_back();
      Wave& wave = waves.back();
      tile.start = std::exchange(wave.scores, wave.scores + scores);
      tile.first_row = std::exchange(wave.rows, narrow(wave.rows + heads * count));
      wave.tiles.push_back(tile);
    }
    gathered += end - start;
  }
  std::vector<Wave> all;
  for (const std::vector<Wave>& waves : rounds) all.insert(all.end(), waves.begin(), waves.end());
  return all;
}

/// The queries that share their keys become neighbouring rows of one matrix.
Tensor by_kv_head(const Tensor& x_THK, int64_t kv_heads) {
  return x_THK.unflatten(1, {kv_heads, -1}).transpose(0, 1).clone(at::MemoryFormat::Contiguous).flatten(1, 2);
}

Tensor by_token(const Tensor& x_GMK, const Tensor& like_THK) {
  return x_GMK.unflatten(1, {like_THK.size(0), -1}).transpose(0, 1).reshape(like_THK.sizes()).contiguous();
}

class WaveRunner {
 public:
  WaveRunner(const Backend& backend, const AttentionInputs& inputs, const Wave& wave)
      : backend_(backend),
        inputs_(inputs),
        wave_(wave),
        table_(table_on(inputs.q_THK.device(), std::span(wave.tiles))),
        group_(inputs.q_THK.size(1) / inputs.k_LGK.size(1)) {}

  /// Tensors that are cut into a matrix for each tile and key-value head.
  using Parts = std::function<Tensor(const ScoreTile& tile, int64_t kv_head)>;

  [[nodiscard]] Parts queries(const Tensor& x_GMK) const {
    return [=, this](const ScoreTile& tile, int64_t kv_head) {
      return x_GMK[kv_head].narrow(0, tile.first_query * group_, tile.queries * group_);
    };
  }

  /// `x_LGK` starts with the key `first`.
  static Parts keys(const Tensor& x_LGK, int64_t first = 0) {
    return [=](const ScoreTile& tile, int64_t kv_head) {
      return x_LGK.select(1, kv_head).narrow(0, tile.first_key - first, tile.keys);
    };
  }

  [[nodiscard]] Parts scores(const Tensor& flat) const {
    return [=, this](const ScoreTile& tile, int64_t kv_head) {
      const int64_t rows = tile.queries * group_;
      return flat.as_strided({rows, tile.keys}, {tile.pitch(), 1}, tile.start + kv_head * rows * tile.pitch());
    };
  }

  static Parts transposed(const Parts& parts) {
    return [=](const ScoreTile& tile, int64_t kv_head) { return parts(tile, kv_head).t(); };
  }

  void multiply(const Parts& out, const Parts& left, const Parts& right) const {
    std::vector<Multiplication> all;
    for (const ScoreTile& tile : wave_.tiles) {
      for (int64_t i = 0; i < inputs_.k_LGK.size(1); ++i)
        all.push_back({out(tile, i), {{left(tile, i), right(tile, i)}}});
    }
    multiply_each(backend_, all);
  }

  [[nodiscard]] Tensor dots(const Tensor& x_GMK, const Tensor& y_LGK) const {
    Tensor flat = at::empty({wave_.scores}, x_GMK.options());
    multiply(scores(flat), queries(x_GMK), transposed(keys(y_LGK)));
    return flat;
  }

  /// Adds each key's sum of the queries' rows, so weighted.
  void add_to_keys(const Tensor& sum_LGK, const Tensor& weights, const Tensor& x_GMK) const {
    const int64_t first = wave_.tiles.front().first_key;
    const Tensor part_LGK = sum_LGK.slice(0, first, wave_.tiles.back().first_key + wave_.tiles.back().keys);
    const Tensor terms_LGK = at::zeros_like(part_LGK, x_GMK.dtype());
    multiply(keys(terms_LGK, first), transposed(scores(weights)), queries(x_GMK));
    part_LGK.add_(terms_LGK);
  }

  [[nodiscard]] ScoreRows rows() const {
    const auto& [scale, visibility, dropout, soft_cap] = inputs_.settings;
    return {.tiles = elements<ScoreTile>(table_),
            .count = static_cast<int32_t>(wave_.tiles.size()),
            .heads = static_cast<int32_t>(inputs_.q_THK.size(1)),
            .group = static_cast<int32_t>(group_),
            .visibility = visibility,
            .cap = static_cast<float>(soft_cap),
            .dropout_keys = elements<int64_t>(inputs_.dropout_keys_T),
            .site = dropout.site,
            .threshold = dropout_hash::threshold(dropout.rate),
            .factor = static_cast<float>(1 / (1 - dropout.rate))};
  }

  void launch(const RowKernel& kernel, const Tensor& flat) const {
    const Format format = format_for(full_pack, {flat});
    backend_.for_rows(kernel, format, wave_.rows, static_cast<int>(wave_.scores / wave_.rows / format.pack));
  }

 private:
  const Backend& backend_;
  const AttentionInputs& inputs_;
  const Wave& wave_;
  Tensor table_;
  int64_t group_;
};

}  // namespace

Attended attend_in_tiles(const Backend& backend, const AttentionInputs& inputs) {
  const Tensor& q_THK = inputs.q_THK;
  // A query's rows are read before they are written, so its output takes their place.
  const Tensor q_GMK = by_kv_head(q_THK, inputs.k_LGK.size(1)).mul_(inputs.settings.scale);
  const Tensor log_sums = floats_beside(q_THK, {q_THK.size(0), q_THK.size(1)});
  for (const Wave& wave : waves_of(inputs)) {
    const WaveRunner run(backend, inputs, wave);
    const Tensor weights = run.dots(q_GMK, inputs.k_LGK);
    run.launch(Softmax{run.rows(), elements(weights), elements<float>(log_sums)}, weights);
    run.multiply(run.queries(q_GMK), run.scores(weights), WaveRunner::keys(inputs.v_LGK));
  }
  return {by_token(q_GMK, q_THK), log_sums};
}

AttentionGradients attend_in_tiles_backward(const Backend& backend, const Tensor& grad_THK,
                                            const AttentionInputs& inputs, const Attended& attended) {
  const Tensor q_GMK = by_kv_head(inputs.q_THK, inputs.k_LGK.size(1)).mul_(inputs.settings.scale);
  // The queries' gradient takes the place of the output's.
  const Tensor grad_GMK = by_kv_head(grad_THK, inputs.k_LGK.size(1));
  const Tensor dk_LGK = at::zeros_like(inputs.k_LGK, at::kFloat);
  const Tensor dv_LGK = at::zeros_like(inputs.v_LGK, at::kFloat);
  const Tensor means_TH = inputs.is_partial ? (grad_THK.to(at::kFloat) * attended.out_THK).sum(2) : Tensor();
  for (const Wave& wave : waves_of(inputs)) {
    const WaveRunner run(backend, inputs, wave);
    const Tensor weights = run.dots(q_GMK, inputs.k_LGK);
    const Tensor slopes = run.dots(grad_GMK, inputs.v_LGK);
    run.launch(SoftmaxBackward{run.rows(), elements(weights), elements(slopes), elements<float>(attended.log_sums),
                               elements<float>(means_TH)},
               weights);
    run.add_to_keys(dv_LGK, weights, grad_GMK);
    run.add_to_keys(dk_LGK, slopes, q_GMK);
    run.multiply(run.queries(grad_GMK), run.scores(slopes), WaveRunner::keys(inputs.k_LGK));
  }
  const DType dtype = grad_THK.scalar_type();
  return {by_token(grad_GMK.mul_(inputs.settings.scale), grad_THK), dk_LGK.to(dtype), dv_LGK.to(dtype)};
}

}  // namespace burnish::gpu
