#include "ops/cpu/matmul.h"

#include <algorithm>
#include <cmath>

#include "ops/cpu/support.h"

namespace burnish::cpu {
namespace {

simd::Matrix matrix_of(const Tensor& x) {
  const DType type = x.scalar_type();
  require(x.is_cpu() && (type == at::kFloat || type == at::kBFloat16 || type == at::kHalf), "factors are host floats");
  const auto element = type == at::kFloat  ? simd::Element::f32
                       : type == at::kHalf ? simd::Element::f16
                                           : simd::Element::bf16;
  // ATen leaves any stride on a dimension of size 1.
  if (x.stride(1) == 1 || x.size(1) == 1) return {x.const_data_ptr(), x.stride(0), 1, element};
  require(x.stride(0) == 1 || x.size(0) == 1, "a factor has contiguous rows or columns");
  return {x.const_data_ptr(), 1, x.stride(1), element};
}

simd::Matrix matrix_of(const Matrix& x) {
  const auto& quantized = x.quantized();
  if (!quantized) return matrix_of(x.dense());
  const simd::Matrix view{.data = quantized->codes.const_data_ptr(),
                          .row_stride = quantized->columns,
                          .element = quantized->levels.defined() ? simd::Element::four_bits : simd::Element::int8,
                          .levels = floats(quantized->levels),
                          .scales = floats(quantized->scales),
                          .block = quantized->block};
  return x.transposed() ? view.transposed() : view;
}

constexpr int64_t work_per_thread = 1 << 17;

/// Each thread takes a run of the result's columns.
void multiply_few_rows(const Tensor& out, const std::vector<simd::Term>& terms, int64_t depth, Into into) {
  constexpr int64_t unit = 32;
  const int64_t columns = out.size(1);
  auto* const result = out.data_ptr<float>();
  // Fewer rows than fill a vector are no less work.
  const int64_t grain = ceil_div(work_per_thread, std::max<int64_t>(out.size(0), 8) * unit * depth);
  at::parallel_for(0, ceil_div(columns, unit), grain, [&](int64_t first, int64_t end) {
    std::vector<simd::Term> part = terms;
    for (simd::Term& term : part) term.b = term.b.from(0, first * unit);
    simd::matmul().multiply_few_rows({.data = result + first * unit,
                                      .row_stride = out.stride(0),
                                      .rows = out.size(0),
                                      .columns = std::min(end * unit, columns) - first * unit,
                                      .add = into == Into::add},
                                     part);
  });
}

}  // namespace

void multiply(const Tensor& out, const std::vector<Product>& products, Into into) {
  const int64_t rows = out.size(0);
  const int64_t columns = out.size(1);
  if (out.numel() == 0) return;
  require(out.is_cpu() && (out.stride(1) == 1 || columns == 1), "a product goes into contiguous rows");

  std::vector<simd::Term> terms;
  int64_t depth = 0;
  for (const auto& [a, b] : products) {
    require(a.size(0) == rows && a.size(1) == b.size(0) && b.size(1) == columns, "the shapes of a product agree");
    if (a.size(1) > 0) terms.push_back({matrix_of(a), matrix_of(b), a.size(1)});
    depth += a.size(1);
  }
  if (depth == 0) {
    if (into == Into::overwrite) out.zero_();
    return;
  }

  const auto streams = [](const simd::Term& term) { return term.b.row_stride == 1; };
  if (rows <= simd::few_rows && std::ranges::all_of(terms, streams)) return multiply_few_rows(out, terms, depth, into);

  // The result is cut into blocks of columns, and those into strips of rows. A thread takes a run of consecutive
  // strips, so it packs few blocks. With many threads the blocks narrow, which keeps each thread's part near square.
  const simd::Matmul& kernel = simd::matmul();
  const int threads = at::in_parallel_region() ? 1 : at::get_num_threads();
  const double side = std::sqrt(static_cast<double>(rows * columns) / threads);
  const int64_t block_tiles = std::clamp<int64_t>(std::lround(side) / kernel.tile_columns, 1, kernel.block_tiles);
  const int64_t tiles_across = ceil_div(columns, kernel.tile_columns);
  const int64_t strips = ceil_div(rows, kernel.tile_rows);
  const int64_t grain = ceil_div(work_per_thread, kernel.tile_rows * kernel.tile_columns * depth);
  auto* const result = out.data_ptr<float>();

  at::parallel_for(0, tiles_across * strips, grain, [&](int64_t first_tile, int64_t end_tile) {
    std::vector<simd::Term> part = terms;
    for (int64_t across = first_tile / strips / block_tiles * block_tiles; across * strips < end_tile;
         across += block_tiles) {
      const int64_t width = std::min(block_tiles, tiles_across - across);
      const auto row_of = [&](int64_t tile) {
        return std::clamp<int64_t>((tile - across * strips) / width * kernel.tile_rows, 0, rows);
      };
      const int64_t row = row_of(first_tile);
      const int64_t column = across * kernel.tile_columns;
      if (row == row_of(end_tile)) continue;
      for (size_t i = 0; i < terms.size(); ++i) {
        part[i].a = terms[i].a.from(row, 0);
        part[i].b = terms[i].b.from(0, column);
      }
      kernel.multiply({.data = result + row * out.stride(0) + column,
                       .row_stride = out.stride(0),
                       .rows = row_of(end_tile) - row,
                       .columns = std::min(width * kernel.tile_columns, columns - column),
                       .add = into == Into::add},
                      part);
    }
  });
}

}  // namespace burnish::cpu
