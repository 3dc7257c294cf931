#include "store/adafactor.h"

#include <algorithm>
#include <cmath>

namespace burnish::adafactor {
namespace {

/// Added to each squared gradient.
constexpr double epsilon = 1e-30;
constexpr double forgetting_exponent = -0.8;

/// The moving average of squared gradients, which forgets more slowly as steps pass.
class Average {
 public:
  explicit Average(const Update& update)
      : rate_(std::pow(update.number, forgetting_exponent)), scale_(update.gradient_scale) {}

  /// Takes this step's fp64 squares of the unclipped gradient into `state`, and returns the new state in fp64.
  [[nodiscard]] Tensor take(const Tensor& state, const Tensor& squares) const {
    return state.copy_(state.to(at::kDouble) * (1 - rate_) + (squares * (scale_ * scale_) + epsilon) * rate_)
        .to(at::kDouble);
  }

 private:
  double rate_;
  double scale_;
};

Tensor squares_of(const Tensor& x) { return x.to(at::kDouble).square_(); }

Tensor wide_zeros(at::IntArrayRef shape, const Tensor& beside) {
  return at::zeros(shape, beside.options().dtype(at::kDouble));
}

/// Divides some rows of a matrix that has `height` in all by the root of its factored mean square.
void normalize_rows(const Tensor& gradient_OI, const Tensor& rows_O, const Tensor& columns_I, int64_t height,
                    const Average& average, const std::function<void(const Tensor&)>& sum_over_rows) {
  const int64_t width = columns_I.numel();
  const int64_t tile_rows = std::max<int64_t>(1, optimizer_tile / width);

  const Tensor row_squares_O = wide_zeros(rows_O.sizes(), rows_O);
  // One exchange carries both the sum of each column and that of the rows' averages.
  const Tensor sums = wide_zeros(width + 1, rows_O);
  const Tensor column_sums_I = sums.narrow(0, 0, width);
  for (int64_t first = 0; first < rows_O.numel(); first += tile_rows) {
    const Tensor squares_OI = squares_of(gradient_OI.slice(0, first, first + tile_rows));
    row_squares_O.slice(0, first, first + tile_rows).copy_(squares_OI.mean(1));
    column_sums_I.add_(squares_OI.sum(0));
  }
  const Tensor row_averages_O = average.take(rows_O, row_squares_O);
  sums[width].copy_(row_averages_O.sum());
  sum_over_rows(sums);
  sums.div_(height);

  gradient_OI.mul_((row_averages_O / sums[width]).rsqrt().to(at::kFloat).unsqueeze(1));
  gradient_OI.mul_(average.take(columns_I, column_sums_I).rsqrt().to(at::kFloat));
}

/// Divides the gradient, in place, by the root of its mean square.
void normalize(const Shard& shard, const Average& average) {
  const auto& [spec, weight, gradient, state, sum_over_shards, place] = shard;
  if (spec.shape.size() < 2) {
    gradient.mul_(average.take(state[0], squares_of(gradient)).rsqrt().to(at::kFloat));
    return;
  }
  const int64_t height = spec.shape.end()[-2];
  const int64_t width = spec.shape.back();
  const Tensor gradient_OI = gradient.view({state[0].numel(), width});
  if (spec.shape.size() == 2) {
    normalize_rows(gradient_OI, state[0], state[1], height, average, sum_over_shards);
    return;
  }
  for (int64_t i = 0; i < gradient_OI.size(0) / height; ++i) {
    normalize_rows(gradient_OI.narrow(0, i * height, height), state[0].narrow(0, i * height, height),
                   state[1].narrow(0, i * width, width), height, average, [](const Tensor&) {});
  }
}

Tensor root_mean_square(const Shard& shard, const Tensor& x) {
  const Tensor sum = wide_zeros(1, x);
  for (const Tensor& tile : x.split(optimizer_tile)) sum.add_(squares_of(tile).sum());
  shard.sum_over_shards(sum);
  return (sum / c10::multiply_integers(shard.spec.shape)).sqrt();
}

}  // namespace

std::vector<StatePart> state_of(const WeightSpec& spec) {
  const std::vector<int64_t>& shape = spec.shape;
  if (shape.size() < 2) return {{"exp_avg_sq", shape}};
  const std::vector rows(shape.begin(), shape.end() - 1);
  std::vector columns = rows;
  columns.back() = shape.back();
  return {{"exp_avg_sq_row", rows, at::kFloat, shape.back()},
          {"exp_avg_sq_col", columns, at::kFloat, shape.size() == 2 ? 0 : rows.back()}};
}

int64_t granule(const WeightSpec& spec) {
  if (spec.shape.size() < 2) return 1;
  return spec.shape.back() * (spec.shape.size() == 2 ? 1 : spec.shape.end()[-2]);
}

void apply(const Shard& shard, const Update& update, double weight_decay) {
  normalize(shard, Average(update));
  const Tensor& direction = shard.gradient;
  // A step whose root mean square is above 1 is cut down to that.
  const Tensor size = (root_mean_square(shard, direction) * update.gradient_scale).clamp_min(1);
  direction.mul_((update.learning_rate * update.gradient_scale / size).to(at::kFloat));
  if (weight_decay != 0) shard.weight.mul_(1 - update.learning_rate * weight_decay);
  shard.weight.sub_(direction);
}

}  // namespace burnish::adafactor
