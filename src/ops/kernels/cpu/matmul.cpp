#include "ops/kernels/cpu/matmul.h"

#include <algorithm>
#include <cmath>

#include <ATen/native/CPUBlas.h>

#include "ops/kernels/cpu/shares.h"
#include "ops/kernels/cpu/support.h"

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
  if (!quantized) return x.transposed() ? matrix_of(x.tensor()).transposed() : matrix_of(x.tensor());
  const simd::Matrix view{.data = quantized->codes.const_data_ptr(),
                          .row_stride = quantized->columns,
                          .element = quantized->has_four_bits()    ? simd::Element::four_bits
                                     : quantized->levels.defined() ? simd::Element::fp8
                                                                   : simd::Element::int8,
                          .levels = floats(quantized->levels),
                          .scales = quantized->scales.const_data_ptr(),
                          .block = quantized->block,
                          .scale_levels = floats(quantized->scale_levels),
                          .has_zeros = quantized->has_zeros};
  return x.transposed() ? view.transposed() : view;
}

/// libtorch has oneDNN's small product, which uses AMX where there is that.
void library_tile(const simd::Target& out, const float* left, int64_t left_stride, const float* panel,
                  int64_t panel_stride, int64_t depth) {
  at::native::cpublas::brgemm(out.rows, out.columns, 2 * depth, 2 * left_stride, panel_stride, out.row_stride, out.add,
                              reinterpret_cast<const at::BFloat16*>(left), reinterpret_cast<const at::BFloat16*>(panel),
                              out.data);
}

/// A multiplication, cut into units of equal cost. Any run of them can be done by itself.
class Job {
 public:
  Job(const Multiplication& multiplication, Multiplier multiplier, FewRows few_rows, int64_t threads)
      : kernel_(multiplier == Multiplier::fp32 ? simd::matmul() : simd::bf16_matmul()),
        by_library_(multiplier == Multiplier::bf16_library) {
    const auto& [out, products, into] = multiplication;
    require(out.is_cpu() && (out.stride(1) == 1 || out.size(1) == 1), "a product goes into contiguous rows");
    out_ = {out.data_ptr<float>(), out.stride(0), out.size(0), out.size(1), into == Into::add};
    for (const auto& [a, b] : products) {
      require(a.size(0) == out_.rows && a.size(1) == b.size(0) && b.size(1) == out_.columns,
              "the shapes of a product agree");
      if (a.size(1) > 0) terms_.push_back({matrix_of(a), matrix_of(b), a.size(1)});
      depth_ += a.size(1);
    }
    streams_ = few_rows == FewRows::stream && out_.rows <= simd::few_rows &&
               std::ranges::all_of(terms_, [](const simd::Term& term) { return term.b.row_stride == 1; });
    // With many threads the blocks narrow, which keeps each thread's part near square.
    const double side = std::sqrt(static_cast<double>(out_.rows * out_.columns) / static_cast<double>(threads));
    block_tiles_ = std::clamp<int64_t>(std::lround(side) / kernel_.tile_columns, 1, kernel_.block_tiles);
  }

  /// In multiply-adds. Fewer rows than fill a vector are no less work.
  [[nodiscard]] int64_t cost() const { return std::max<int64_t>(out_.rows, 8) * out_.columns * depth_; }

  /// Does the units that lie between these two amounts of its cost.
  void run(int64_t from, int64_t to) const {
    const int64_t units = streams_ ? ceil_div(out_.columns, stream_columns) : tiles_across() * strips();
    const auto unit_at = [&](int64_t done) {
      const double share = static_cast<double>(done) / static_cast<double>(cost());
      return std::llround(std::clamp(share, 0.0, 1.0) * static_cast<double>(units));
    };
    const int64_t first = unit_at(from);
    const int64_t end = unit_at(to);
    if (first == end) return;
    streams_ ? run_part(0, out_.rows, first * stream_columns, end * stream_columns) : run_tiles(first, end);
  }

 private:
  /// With few rows, a unit is this many of the result's columns.
  static constexpr int64_t stream_columns = 16;

  [[nodiscard]] int64_t tiles_across() const { return ceil_div(out_.columns, kernel_.tile_columns); }
  [[nodiscard]] int64_t strips() const { return ceil_div(out_.rows, kernel_.tile_rows); }

  /// The result is cut into blocks of columns, and those into strips of rows. So a run of tiles packs few blocks.
  void run_tiles(int64_t first, int64_t end) const {
    for (int64_t across = first / strips() / block_tiles_ * block_tiles_; across * strips() < end;
         across += block_tiles_) {
      const int64_t width = std::min(block_tiles_, tiles_across() - across);
      const auto row_of = [&](int64_t tile) {
        return std::clamp<int64_t>((tile - across * strips()) / width * kernel_.tile_rows, 0, out_.rows);
      };
      if (row_of(first) == row_of(end)) continue;
      run_part(row_of(first), row_of(end), across * kernel_.tile_columns, (across + width) * kernel_.tile_columns);
    }
  }

  void run_part(int64_t top, int64_t bottom, int64_t left, int64_t right) const {
    std::vector<simd::Term> part = terms_;
    for (simd::Term& term : part) term = {term.a.from(top, 0), term.b.from(0, left), term.depth};
    const simd::Target target{out_.data + top * out_.row_stride + left, out_.row_stride, bottom - top,
                              std::min(right, out_.columns) - left, out_.add};
    if (streams_ || !by_library_) return (streams_ ? kernel_.multiply_few_rows : kernel_.multiply)(target, part);
    simd::multiply_bf16_by(library_tile, target, part);
    at::native::cpublas::brgemm_release();
  }

  const simd::Matmul& kernel_;
  bool by_library_;
  simd::Target out_;
  std::vector<simd::Term> terms_;
  int64_t depth_ = 0;
  bool streams_ = false;
  int64_t block_tiles_ = 1;
};

}  // namespace

Multiplier bf16_multiplier() {
  // That is true just where oneDNN has AMX.
  static const bool has_amx = at::native::cpublas::could_pack(at::kBFloat16);
  return has_amx ? Multiplier::bf16_library : Multiplier::bf16;
}

void multiply(std::span<const Multiplication> all, Multiplier multiplier, FewRows few_rows) {
  if (Trace* const trace = Trace::current()) {
    for (const auto& [out, products, into] : all) {
      for (const auto& [a, b] : products) trace->count_product(out, a, b.bytes(), into == Into::add);
    }
    return;
  }
  const int64_t threads = at::in_parallel_region() ? 1 : at::get_num_threads();
  std::vector<Job> jobs;
  int64_t cost = 0;
  for (const Multiplication& one : all) {
    if (one.out.numel() == 0) continue;
    if (Job job(one, multiplier, few_rows, threads); job.cost() > 0) {
      cost += job.cost();
      jobs.push_back(std::move(job));
    } else if (one.into == Into::overwrite) {
      one.out.zero_();
    }
  }
  // The jobs lie end to end, and each thread takes a stretch of their cost.
  constexpr int64_t least_per_thread = 1 << 17;
  share_out(cost, least_per_thread, [&](int64_t from, int64_t to) {
    for (const Job& job : jobs) {
      job.run(from, to);
      from -= job.cost();
      to -= job.cost();
    }
  });
}

}  // namespace burnish::cpu
