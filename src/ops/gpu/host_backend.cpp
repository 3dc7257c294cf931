#include <ATen/Parallel.h>

#include "core/error.h"
#include "ops/gpu/backend.h"
#include "ops/plain/attention.h"

namespace burnish::gpu {
namespace {

struct Alone {
  using Sum = double;

  [[nodiscard]] static int64_t member() { return 0; }
  [[nodiscard]] static int64_t size() { return 1; }
  [[nodiscard]] static float sum(double x) { return static_cast<float>(x); }
  [[nodiscard]] static float max(float x) { return x; }
};

constexpr int64_t grain = 1 << 14;

template <class Work>
void for_indices(int64_t count, int64_t least, const Work& work) {
  at::parallel_for(0, count, least, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) work(i);
  });
}

/// The same memory as a host tensor, so that a stand-in's own scratch space is not counted as the device's.
Tensor on_host(const Tensor& x) { return at::from_blob(x.data_ptr(), x.sizes(), x.strides(), x.dtype()); }

/// Read from its address, as BLAS would.
Tensor matrix_of(const Gemm::Operand& operand, int64_t rows, int64_t columns) {
  if (operand.transposed) std::swap(rows, columns);
  require(operand.leading >= std::max<int64_t>(rows, 1), "a leading dimension is at least the rows");
  const Tensor x =
      at::from_blob(operand.tensor.data_ptr(), {rows, columns}, {1, operand.leading}, operand.tensor.dtype());
  return operand.transposed ? x.t() : x;
}

/// A call as the plain formula takes it.
struct Stretches {
  explicit Stretches(const Flash& call) {
    const auto* queries = call.query_starts.const_data_ptr<int32_t>();
    const auto* keys = call.key_starts.const_data_ptr<int32_t>();
    for (int64_t i = 0; i + 1 < call.query_starts.numel(); ++i) {
      const int64_t query_count = queries[i + 1] - queries[i];
      const int64_t key_count = keys[i + 1] - keys[i];
      require(query_count <= call.most_queries && key_count <= call.most_keys, "no stretch is longer than announced");
      spans.push_back({{queries[i], query_count, key_count - query_count}, {{keys[i], key_count, 0}}});
    }
    inputs = {on_host(call.q_THK), on_host(call.k_LGK), on_host(call.v_LGK), spans, {call.scale, {call.causal}}};
    if (call.reach) inputs.settings.visibility.window = *call.reach + 1;
  }

  std::vector<AttentionSpan> spans;
  AttentionInputs inputs;
};

class HostBackend final : public Backend {
 public:
  void for_each(const ElementKernel& kernel, int64_t count) const override {
    std::visit([&](const auto& one) { for_indices(count, grain, one); }, kernel);
  }

  void for_rows(const RowKernel& kernel, int64_t rows, int64_t width) const override {
    std::visit([&](const auto& one) { for_indices(rows, 1 + grain / width, [&](int64_t row) { one(Alone(), row); }); },
               kernel);
  }

  void multiply(std::span<const Gemm> gemms) const override {
    for (const auto& [m, n, k, a, b, c, adds] : gemms) {
      const DType type = a.tensor.scalar_type();
      require(b.tensor.dtype() == type && (c.tensor.dtype() == type || c.tensor.dtype() == at::kFloat) && !c.transposed,
              "cuBLAS takes this product");
      const Tensor product = matrix_of(a, m, k).to(at::kFloat).mm(matrix_of(b, k, n).to(at::kFloat));
      matrix_of(c, m, n).copy_(adds ? product.add_(matrix_of(c, m, n)) : product);
    }
  }

  [[nodiscard]] bool has_flash(DType dtype, int64_t /*head_width*/) const override { return dtype != at::kFloat; }

  [[nodiscard]] std::pair<Tensor, Tensor> flash(const Flash& call) const override {
    const Attended attended = plain::attend(Stretches(call).inputs);
    return {attended.out_THK.to(call.q_THK.device()), attended.log_sum_TH.t().contiguous().to(call.q_THK.device())};
  }

  [[nodiscard]] std::array<Tensor, 3> flash_backward(const Flash& call, const Tensor& grad_THK, const Tensor& out_THK,
                                                     const Tensor& log_sum_HT) const override {
    const auto [dq, dk, dv] =
        plain::attend_backward(on_host(grad_THK), Stretches(call).inputs, {on_host(out_THK), on_host(log_sum_HT).t()});
    const at::Device device = grad_THK.device();
    return {dq.to(device), dk.to(device), dv.to(device)};
  }
};

}  // namespace

const Backend& host_backend() {
  static const HostBackend backend;
  return backend;
}

}  // namespace burnish::gpu
