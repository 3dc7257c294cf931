#include <algorithm>

#include "ops/kernels/gpu/backend.h"
#include "ops/kernels/trace.h"

namespace burnish::gpu {
namespace {

class TracingBackend final : public Backend {
 public:
  explicit TracingBackend(std::optional<int> capability) : capability_(capability) {}

  void for_each(const ElementKernel& /*kernel*/, Format /*format*/, int64_t /*packs*/) const override {
    count_launch();
  }
  void for_rows(const RowKernel& /*kernel*/, Format /*format*/, int64_t /*rows*/, int /*packs*/) const override {
    count_launch();
  }

  [[nodiscard]] bool has_tiles(DType dtype) const override { return !capability_ || suits_tiles(dtype, *capability_); }

  void for_tiles(const ThinProducts& kernel, Element element) const override {
    count_launch();
    const auto count = [&](const thin::Factor& a, const thin::Factor& b, double passes) {
      const double rows = a.height(), depth = a.width(), columns = b.width();
      const double elements = (rows + columns) * depth + passes * rows * columns;
      Trace::current()->work.products.push_back(
          {rows, columns, depth, elements * (element == Element::f32 ? 4 : 2), a.transposed});
    };
    for (const thin::Contraction& one : std::span(kernel.contractions).first(kernel.contraction_count))
      count(one.wide, one.thin, 0);
    for (const thin::Expansion& one : std::span(kernel.expansions).first(kernel.expansion_count)) {
      for (const auto& term : std::span(one.terms).first(one.count)) count(term.low, term.wide, one.adds ? 2 : 0);
    }
  }

  void multiply(std::span<const Gemm> gemms) const override {
    count_launch();
    for (const auto& [m, n, k, a, b, c, adds] : gemms) {
      const int64_t bytes = (m + n) * k * a.tensor.element_size() + (adds ? 2 * m * n * c.tensor.element_size() : 0);
      Trace::current()->work.products.push_back({static_cast<double>(n), static_cast<double>(m), static_cast<double>(k),
                                                 static_cast<double>(bytes), b.transposed});
    }
  }

  [[nodiscard]] bool has_groups(DType dtype) const override {
    return !capability_ || suits_groups(dtype, *capability_);
  }

  [[nodiscard]] Tensor multiply_groups(const Tensor& a, const Tensor& b, const Tensor& ends_E) const override {
    count_launch();
    Trace& trace = *Trace::current();
    trace.work.has_groups = true;
    if (b.dim() == 2) {
      Tensor out = at::empty({ends_E.size(0), a.size(0), b.size(1)}, a.options());
      trace.count_product(out[0], a, static_cast<double>(b.nbytes()), /*adds=*/false);
      return out;
    }
    Tensor out = at::empty({a.size(0), b.size(2)}, a.options());
    // The matrix of a group without rows is not read.
    trace.count_product(out, a, static_cast<double>(b[0].nbytes() * std::min(a.size(0), b.size(0))), /*adds=*/false);
    return out;
  }

  [[nodiscard]] bool has_flash(DType dtype, int64_t head_width, bool shows_log_sums) const override {
    return (shows_log_sums && capability_ ? suits_flash_2 : suits_flash)(dtype, head_width,
                                                                         capability_.value_or(host_capability));
  }

  [[nodiscard]] std::pair<Tensor, Tensor> flash(const Flash& call) const override {
    count_launch();
    const Tensor& q_THK = call.q_THK;
    return {at::empty_like(q_THK), at::empty({q_THK.size(0), q_THK.size(1)}, q_THK.options().dtype(at::kFloat))};
  }

  [[nodiscard]] std::array<Tensor, 3> flash_backward(const Flash& call, const Tensor& /*grad_THK*/,
                                                     const Tensor& /*out_THK*/,
                                                     const Tensor& /*log_sums*/) const override {
    count_launch();
    std::vector<Tensor> scratch;
    // libtorch sums the queries' gradient in fp32, and has those of the keys and the values for each head.
    if (const Tensor& q_THK = call.q_THK; capability_) {
      scratch = {at::empty_like(q_THK, at::kFloat),
                 at::empty({2, call.k_LGK.size(0), q_THK.size(1), q_THK.size(2)}, q_THK.options())};
    }
    return {at::empty_like(call.q_THK), at::empty_like(call.k_LGK), at::empty_like(call.v_LGK)};
  }

 private:
  static void count_launch() { Trace::current()->work.launches += 1; }

  std::optional<int> capability_;
};

}  // namespace

std::unique_ptr<const Backend> tracing_backend(std::optional<int> capability) {
  return std::make_unique<TracingBackend>(capability);
}

}  // namespace burnish::gpu
